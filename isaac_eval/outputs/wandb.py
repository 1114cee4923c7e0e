"""Weights & Biases: the trainer's TensorBoard, and beside it scores and videos, in one run.

Only one process may write to a W&B run, and offline there is no server to join two. So the trainer's process holds the
run, and the worker's results reach it through the pipe that also feeds the console.
"""

from __future__ import annotations

import contextlib
import logging
import os
import re
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

from isaac_eval.outputs.tensorboard import ScenarioNames, curves_folder, scalars
from isaac_eval.outputs.video.store import BEST, TIMELAPSE, shown_in
from isaac_eval.progress import doing
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.store.best_record import BestRecord, ScorerStatus
from isaac_eval.store.files import read_json, write_json
from isaac_eval.store.layout import OutFolder, RunFolder
from isaac_eval.store.presence import is_alive, this_process
from isaac_eval.store.records import Result, is_first_score, trainer_step
from isaac_eval.trainers.protocol import Training
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from wandb import Run

log = logging.getLogger(__name__)

# What W&B calls a synced TensorBoard's step. Its own step cannot go back, as a score that is filled in later must.
_AXIS = "global_step"
_RUN_ID = re.compile(r"[0-9a-f]{32}")
_FINISH_SECONDS = 120.0


class WandbScores(Reporter):
    """Sends scores and videos to a W&B run."""

    def __init__(self, run: Run, out: OutFolder, training: Training) -> None:
        self._run = run
        self._out = out
        self._curves: dict[str, tuple[str, ScenarioNames]] = {}  # by settings_id, as `_naming` gives them
        self._training = training
        self._frames_per_step = 1
        self._steps: dict[str, int] = {}  # by weights
        self._sent = self._video_versions()
        for group in ("eval", "eval_scenarios", "eval_cost", "eval_videos"):
            run.define_metric(f"{group}/*", step_metric=_AXIS)

    def result(self, result: Result) -> None:
        if result["status"] != "ok":
            return
        if "task" not in result["scenario_settings"]:  # which may give it other agents than training had
            self._frames_per_step = self._training.frames_per_step(result["settings"]["num_agents"])
        self._steps[result["weights"]] = trainer_step(result["frame"], result["epoch"], self._frames_per_step)
        if is_first_score(result):
            ending, names = self._naming(result["settings_id"])
            values = {tag + ending: value for tag, value in scalars(result, names).items()}
            self._run.log({**values, _AXIS: self._steps[result["weights"]]})

    def _naming(self, settings_id: str) -> tuple[str, ScenarioNames]:
        """The end of each tag, and the scenarios' names. They keep apart the curves that TensorBoard keeps apart."""
        if settings_id not in self._curves:
            folder = curves_folder(self._out, settings_id)
            names = ScenarioNames(read_json(folder / "index.json").get("scenarios", {}))
            self._curves[settings_id] = "" if folder == self._out.summaries else f"@{folder.name}", names
        return self._curves[settings_id]

    def best(self, best: BestRecord) -> None:
        named = {f"best/{key}": best.get(key) for key in ("checkpoint", "epoch", "frame", "confirmed", "caveats")}
        bounds = dict(zip(("best/return_ci95_low", "best/return_ci95_high"), best["return"]["ci95"] or ()))
        self._run.summary.update({**named, "best/return": best["return"]["mean"], **bounds})

    def status(self, status: ScorerStatus) -> None:
        """Videos have no event of their own. The last status, `stopped`, comes after the last of them."""
        import wandb

        for path, version in self._video_versions().items():
            if version != self._sent.get(path):
                self._sent[path] = version
                step = self._steps.get(shown_in(path).subject, max(self._steps.values(), default=0))
                self._run.log({f"eval_videos/{path.stem}": wandb.Video(str(path), format="mp4"), _AXIS: step})

    def _video_versions(self) -> dict[Path, int]:
        versions = {}
        for path in (self._out.root / "videos" / name for name in (BEST, TIMELAPSE)):
            with contextlib.suppress(OSError):
                versions[path] = path.stat().st_mtime_ns
        return versions


@contextlib.contextmanager
def wandb_run(config: Tree, folder: RunFolder, training: Training | None) -> Iterator[Reporter]:
    """Holds this folder's W&B run, which the config's `wandb_*` flags name. No failure of W&B gets out.

    `training` is given by the process that trains.
    """
    run, reporter, exit_code = None, Reporter(), 1
    try:
        with _only_warning("could not start"):
            run = _start(config, folder, training is not None)
            reporter = WandbScores(run, folder.out, training or Training(counts_env_steps=True))
            if training and config["wandb_logcode_dir"]:
                run.log_code(root=config["wandb_logcode_dir"])
        yield reporter
        exit_code = 0
    except KeyboardInterrupt:
        exit_code = 1 if training else 0  # it is how a follower ends
        raise
    finally:
        if run:
            with _only_warning("could not finish"), doing("Sending the last data to W&B"):
                run.finish(exit_code=exit_code)


@contextlib.contextmanager
def _only_warning(what: str) -> Iterator[None]:
    """Turns any failure into a warning that says that W&B `what`."""
    try:
        yield
    except ImportError as error:
        log.warning("W&B %s, and all else goes on: %s. Install it: pip install wandb.", what, error)
    except Exception as error:
        log.warning("W&B %s, and all else goes on: %s: %s", what, type(error).__name__, error)


def _refuse_settings_in(folder: RunFolder) -> None:
    """W&B takes its server and its entity from a file in the working folder, which may be a stranger's run."""
    here = Path.cwd()
    if {folder.root.resolve(), folder.out.root.resolve()} & {here, *here.parents}:
        for path in filter(Path.exists, (here / name / "settings" for name in ("wandb", ".wandb"))):
            raise RuntimeError(f"the run's own {path} would say where data is sent. Start from another folder.")


def _identity(config: Tree, earlier: Tree, folder: RunFolder) -> dict[str, Any]:
    """The keywords of wandb.init that name the run. Only its id is `earlier`'s: the flags alone say where data goes."""
    named: dict[str, Any] = {key: str(config[f"wandb_{key}"]) or None for key in ("project", "entity", "group", "name")}
    tags, has_id = config["wandb_tags"], _RUN_ID.fullmatch(str(earlier.get("id")))
    named["tags"] = [str(tag) for tag in (tags if isinstance(tags, list) else [tags])] or None
    others = [
        f"wandb_{key}={earlier.get(key) or ''}" for key in ("entity", "project") if earlier.get(key) != named[key]
    ]
    if has_id and others:
        log.warning("This folder was last sent to W&B with %.200r. Now it goes where your flags say.", " ".join(others))
    if others or not has_id:  # a run that is joined keeps its name
        named["name"] = named["name"] or folder.root.name
    return {**named, "id": earlier["id"] if has_id else uuid.uuid4().hex}


@doing("Starting W&B")
def _start(config: Tree, folder: RunFolder, training: bool) -> Run:
    import wandb

    _refuse_settings_in(folder)
    record = folder.out.root / "wandb.json"
    earlier = read_json(record)
    is_held = is_alive(earlier)
    if is_held is None:  # its writer is on another machine
        is_held = read_json(folder.out.trainer).get("state") == "training"
    elif is_held:
        is_held = earlier["pid"] != os.getpid()
    if earlier and is_held and not training:
        raise RuntimeError("another process is writing to this run. With eval_worker=True, train.py sends the scores.")
    arguments = _identity(config, earlier, folder)
    # Wrapping the console would break the live line. Older versions have no limit on the last upload.
    settings = wandb.Settings(console="off")
    if hasattr(settings, "finish_timeout"):
        settings.finish_timeout = _FINISH_SECONDS
    folder.out.root.mkdir(parents=True, exist_ok=True)
    run = wandb.init(
        **arguments,
        config=dict(config) if training else None,
        dir=str(folder.out.root),
        resume="allow",
        sync_tensorboard=training,
        settings=settings,
    )
    with _only_warning("will not find this run again"):
        write_json(record, {**arguments, **this_process()})
    return run
