"""Chooses the trainer of a job, and imports its module only then."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from pathlib import Path
from typing import Iterator, Mapping

from isaac_eval.envs.project.recognition import task_map_file, uses_isaacgym
from isaac_eval.errors import UsageError, suggest
from isaac_eval.settings import TRAINERS, Job
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.watching.discovery import find_runs, is_run
from isaac_eval.trainers import recognition
from isaac_eval.trainers.protocol import NoCheckpointYet, NoConfig, RunConfig, Trainer
from isaac_eval.trainers.training_log import TrainersLog
from isaac_eval.trees import Tree

_OWN_FORMAT = (
    "If the project saves its weights in a form of its own, as walk-these-ways does, export the whole policy as one "
    "TorchScript or ONNX file, and play that file with the same source=."
)


def trainer_of(job: Job) -> Trainer:
    return recognised_trainer(job) or _load(TRAINERS[0])


def recognised_trainer(job: Job) -> Trainer | None:
    """The trainer whose files the job is to play. None while nothing tells, as in a folder that is still empty."""
    if job.trainer != "auto":
        return _load(job.trainer)
    for trainer in _all() if job.single else ():
        if recognition.owns_file(trainer, Path(job.target), job.eval.limits):
            return trainer
    owner = _owner(job)
    if owner and not (owner.is_export or job.inline_config or _has_checkpoints(owner, job)):
        # People publish a trainer's config with only the export of its policy.
        return next((trainer for trainer in _all() if trainer.is_export and recognition.owns_run(trainer, job)), owner)
    if owner or job.follow or job.fallback_config:
        return owner
    # Files that are all damaged go by their suffix, so that the user hears what is wrong with them.
    by_suffix = (
        trainer
        for trainer in _all()
        for path in RunFolder.of(job, trainer.checkpoints).checkpoints()
        if path.suffix == trainer.checkpoints.suffix
    )
    return next(by_suffix, None)


def _owner(job: Job) -> Trainer | None:
    """The first trainer that recognises the job's run, by its files or by its config."""
    first = RunFolder.of(job, _load(TRAINERS[0]).checkpoints)
    if (first.root / first.format.folder).is_dir():
        return _load(TRAINERS[0])
    return next((trainer for trainer in _all() if recognition.owns_run(trainer, job)), None)


def _has_checkpoints(trainer: Trainer, job: Job) -> bool:
    """Whether the run has any file that is meant as this trainer's checkpoint, whole or damaged."""
    run, exports = RunFolder.of(job, trainer.checkpoints), [each for each in _all() if each.is_export]
    return any(
        path.is_file() and not any(recognition.owns_file(export, path, job.eval.limits) for export in exports)
        for path in (run.out.best_checkpoint, *run.checkpoints())
    )


def trainer_in_memory(weights: Mapping[str, object], job: Job) -> str:
    """The name of the trainer that these weights are from. The job's target means nothing here."""
    if job.trainer != "auto":
        return job.trainer
    owners = (
        name
        for name in TRAINERS
        if recognition.owns_config(_load(name), job, None) or _load(name).recognises_dict(weights)
    )
    return next(owners, TRAINERS[0])


def runs_in(job: Job, leave_out: Path | None = None) -> list[Path]:
    """The job's folder if it is a run, and else the runs beneath it, which may be of several trainers."""
    root = run_folder(job).root
    first = _load(TRAINERS[0] if job.trainer == "auto" else job.trainer)
    runs = find_runs(root, functools.partial(is_run, format=first.checkpoints), [leave_out])
    if job.trainer != "auto" or runs == [root]:
        return runs
    for exports in (False, True):
        trainers = [trainer for trainer in _all() if trainer is not first and trainer.is_export == exports]
        if trainers and not (exports and runs):
            runs += find_runs(root, functools.partial(_holds_a_run, trainers, job, tuple(runs)), [leave_out, *runs])
    return sorted(runs)


def _holds_a_run(trainers: list[Trainer], job: Job, others: tuple[Path, ...], folder: Path) -> bool:
    """Whether a folder is a run of one of these trainers. A stray file above `others` does not make it one."""
    return any(
        recognition.owns_checkpoints(trainer, (folder / trainer.checkpoints.folder, folder), job.eval.limits)
        for trainer in trainers
    ) and not any(folder in run.parents for run in others)


def checkpoint_suffixes(name: str) -> tuple[str, ...]:
    """The suffixes of this trainer's checkpoints; for `auto`, those of every trainer."""
    return tuple(trainer.checkpoints.suffix for trainer in (_all() if name == "auto" else [_load(name)]))


def run_folder(job: Job) -> RunFolder:
    """Where the job's checkpoints are, and where its results go."""
    trainer = trainer_of(job)
    if trainer.is_export and not job.eval.out:
        run = RunFolder.of(job, trainer.checkpoints)
        out = run.out.root / f"exported_{run.format.suffix[1:]}"
        # The results and the best of another trainer's run are not this export's to replace.
        whole = dataclasses.replace(whole_run(run.root, job), follow=True)  # so that no suffix decides
        if out.is_dir() or recognised_trainer(whole) not in (None, trainer):
            job = dataclasses.replace(job, eval=dataclasses.replace(job.eval, out=str(out)))
    return RunFolder.of(job, trainer.checkpoints, functools.partial(TrainersLog, trainer, job))


def whole_run(run: Path, job: Job) -> Job:
    """The same job, for the run in which its export lies."""
    return dataclasses.replace(job, target=str(run), single=False, trainer="auto")


def owner_of_run(run: Path, job: Job) -> Trainer | None:
    """The trainer that wrote the run in which the job's export lies, even if only its config is left."""
    return _owner(whole_run(run, job))


def is_trainers_config(document: Tree) -> bool:
    return any(trainer.recognises_config(document) for trainer in _all())


def with_export_named(job: Job) -> Job:
    """The job with its export's kind as `trainer`. Pointed at the whole run, `auto` would find the checkpoints."""
    trainer = trainer_of(job)
    if job.trainer != "auto" or not trainer.is_export:
        return job
    return dataclasses.replace(job, trainer=next(name for name in TRAINERS if _load(name) is trainer))


def load_config(job: Job) -> RunConfig:
    """Reads the config of the job's run, and imports nothing of the user's. Raises NoConfig if there is none yet."""
    trainer = trainer_of(job)
    try:
        return trainer.load_config(RunFolder.of(job, trainer.checkpoints).root, job)
    except (NoConfig, NoCheckpointYet) as error:
        if uses_isaacgym(job.source) and not task_map_file(job.source):
            error.args = (f"{error} {_OWN_FORMAT}",)
        raise


def _all() -> Iterator[Trainer]:
    return map(_load, TRAINERS)


def _load(name: str) -> Trainer:
    """Imports the trainer of this name: one of ours, or else any module that has a `TRAINER`."""
    try:
        trainer: Trainer = importlib.import_module(f"{__package__}.{name}" if name in TRAINERS else name).TRAINER
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise UsageError(f"There is no trainer={name} ({error}). {suggest(name, ['auto', *TRAINERS])}") from None
    return trainer
