"""Stand-ins for a GPU. Every episode is still played on the CPU."""

import contextlib
import json
from unittest import mock

import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.app.scorer.score import open_scorer
from isaac_eval.plain_data import from_plain
from isaac_eval.run.device_choice import keep_choice
from isaac_eval.run.resolve import resolve
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import Job

QUICK = {"num_envs": 4, "episodes": 4, "retest_episodes": 0, "settle_seconds": 0}


@contextlib.contextmanager
def counting_gpus(count, warp_problem=""):
    """A stand-in for torch's count of devices, and for what Warp has against them."""
    counting = mock.patch.multiple(torch.cuda, is_available=lambda: count > 0, device_count=lambda: count)
    with counting, mock.patch("isaac_eval.run.devices._warp_problem", return_value=warp_problem):
        yield


def plan_for(target, gpus=1, follow=False, training_device="", warp_problem="", **settings):
    job = {"target": str(target), "single": target.is_file(), "follow": follow, "training_device": training_device}
    with counting_gpus(gpus, warp_problem):
        return resolve(from_plain(Job, {**job, "eval": {**QUICK, **settings}}))


def score_as_planned(resolved):
    """Under the resolved run's settings_id, whatever its device. Returns the summary."""
    evaluator = make_evaluator(resolved.on("cpu"))
    with contextlib.closing(evaluator), open_scorer(resolved, evaluator, Reporter()) as (scorer, _):
        scorer.run()
        if not resolved.run.only:
            keep_choice(resolved)
        return scorer.summary()


def relabel_as_the_release(run, epochs=None):
    """Make a folder that was scored on the CPU what the first release would have left after scoring it on a GPU."""
    path = run / "eval" / "results.jsonl"
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    for line in lines:
        if line["status"] == "ok" and (epochs is None or line["epoch"] in epochs):
            line["settings"]["device"] = "cuda:0"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    (run / "eval" / "device.json").unlink(missing_ok=True)
    best = json.loads((run / "eval" / "best.json").read_text())
    best.pop("wiring", None)
    (run / "eval" / "best.json").write_text(json.dumps(best))
