"""A backlog of ONNX files, against the checkpoints that they were exported from and against one at a time."""

from __future__ import annotations

import shutil
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, Callable, Sequence

import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.cores import physics_threads
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import Limits
from tests.support import save_untrained
from tests.trainers.exports.exporting import export_checkpoint
from tools.bench import robot
from tools.bench.setup import BenchSetup, report
from tools.bench.speed import scoring_rollout

_BACKLOG, _GPU_BATCH = 8, 16
_BACKLOG_STEPS = 200  # a fifth of a score, so opening the files counts five times as much as it does in use
_TURNS = 4


def _resolved(bench: BenchSetup, path: Path, settings: dict[str, Any], **more: str) -> RunSpec:
    sizes = {"num_envs": bench.envs, "device": bench.device, **settings}
    return resolve(make_job(path, {"single": True, "imports": bench.imports, "eval": sizes, **more}))


def _scorer(bench: BenchSetup, resolved: RunSpec, paths: Sequence[Path]) -> Callable[[], None]:
    """What reads, checks and scores these files. Its graphs have been built."""
    evaluator = make_evaluator(resolved)

    def score(chosen: Sequence[Path]) -> None:
        rollouts = [scoring_rollout(bench, evaluator, resolved.run.format.read(path, Limits())) for path in chosen]
        evaluator.play_all(rollouts, physics_threads())

    score(paths[: evaluator.simulators.width(physics_threads())])
    return partial(score, paths)


def backlog(bench: BenchSetup) -> None:
    """A robot that does not fall, so that both kinds of file take the same steps."""
    torch.set_num_threads(1)  # as the scorer does
    with tempfile.TemporaryDirectory() as folder:
        name, original, model = robot.subject(Path(folder))
        checkpoint = Path(shutil.copytree(original.parent, Path(folder) / "copy"), original.name)
        resolved = partial(_resolved, bench, settings={"max_steps": _BACKLOG_STEPS}, robot=str(model))
        export = export_checkpoint(resolved(checkpoint), checkpoint)
        scorers = [_scorer(bench, resolved(path), [path] * _BACKLOG) for path in (checkpoint, export)]
        turns = [[bench.seconds(score) for score in scorers] for _ in range(_TURNS)]
    ratios = [checkpoints / exports for checkpoints, exports in turns]
    report(f"Scoring rate of {_BACKLOG} ONNX files, over the same as checkpoints, {name}", ratios, "0.95 or more")


def batched_against_single(bench: BenchSetup) -> None:
    """Untrained Ants that cannot fall, so that all ways take the same steps."""
    torch.set_num_threads(1)
    run, count = bench.fresh_run(), 3 if bench.rehearsal else _GPU_BATCH
    same = {"max_steps": 4 if bench.rehearsal else 1000, "task": {"env": {"terminationHeight": -1.0}}}
    checkpoints = [save_untrained(run, epoch) for epoch in range(count)]
    source = _resolved(bench, checkpoints[0], {**same, "batch": count})
    exports = [export_checkpoint(source, path) for path in checkpoints]
    scorers = [
        _scorer(bench, _resolved(bench, exports[0], {**same, "batch": 1}), exports[:2]),
        _scorer(bench, _resolved(bench, exports[0], {**same, "batch": count}), exports),
        _scorer(bench, source, checkpoints),
    ]
    turns = [[bench.seconds(score) for score in scorers] for _ in range(1 if bench.rehearsal else 3)]
    ratios = [two / 2 * count / batched for two, batched, _ in turns]
    note = f"{turns[-1][1]:.1f} s for all, with opening them"
    report(f"{count} exports batched, times faster than one at a time", ratios, "8 or more", note)
    report("Their scoring rate, over the same as checkpoints", [theirs / ours for _, ours, theirs in turns])
