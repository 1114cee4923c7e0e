"""Finds what describes a run's task, and the robot to rebuild it on. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import contextlib
import importlib.util
import os
from pathlib import Path
from typing import Iterable, Iterator

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import Checkpoint, checkpoint_names
from isaac_eval.settings import Job
from isaac_eval.spaces import head_width
from isaac_eval.store.files import cannot_use, create_new
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.layout import RunFolder
from isaac_eval.tasks.rebuilt.readers import registry as readers
from isaac_eval.tasks.rebuilt.readers.protocol import Metadata, RunDescription, RunFiles, TaskSource
from isaac_eval.tasks.registry import task_names
from isaac_eval.terminal import short_path
from isaac_eval.trainers.protocol import RunConfig

FIRST_TASK = "first_task.yaml"  # in the output folder. It is the user's to edit, so nothing replaces it.
_FILES_ASKED = 3


def source_in_file(path: Path, job: Job) -> TaskSource:
    return readers.source_in(path, job.eval.limits)


def _source_in_config(job: Job, config: RunConfig, preset: str, files: RunFiles | None = None) -> TaskSource | None:
    is_users_own = config.task_name in task_names() and not job.robot
    name = "" if is_users_own else config.task_name
    return readers.source_of(RunDescription(config.origin, name, config.task, preset, files))


def trainable_source(job: Job, config: RunConfig) -> TaskSource | None:
    source = _source_in_config(job, config, "")
    return source if source and source.reader.is_trainable else None


def task_source(job: Job, config: RunConfig, run: RunFolder, preset: str) -> TaskSource | None:
    """What describes the run's task. None if nothing describes one that can be rebuilt."""
    if job.task_file:
        return source_in_file(Path(job.task_file), job)
    if source := _source_in_config(job, config, preset, RunFiles(run.root, job.eval.limits, run.only)):
        return source
    if config.task:
        return None
    if path := readers.file_in(run.root):
        return source_in_file(path, job)
    if config.task_name or job.task or run.format.suffix != ".onnx":
        return None
    exports = _with_metadata([run.only] if run.only else _exports_in(run), job)
    return readers.source_in_exports(exports, RunFiles(run.root, job.eval.limits, run.only))


def export_metadata(job: Job, run: RunFolder) -> Iterator[Metadata]:
    """The metadata of each ONNX file among the run's checkpoints, or in its exported/."""
    return (metadata for _, metadata in _with_metadata(_exports_in(run), job))


def _exports_in(run: RunFolder) -> Iterator[Path]:
    for folder in (run.root, run.root / "exported"):
        yield from (folder / name for name in sorted(checkpoint_names(folder, ".onnx")))


def _with_metadata(exports: Iterable[Path], job: Job) -> Iterator[tuple[Path, Metadata]]:
    if not importlib.util.find_spec("onnx"):
        return
    from isaac_eval.trainers.onnx.checkpoints import read_model

    for path in exports:
        with contextlib.suppress(OSError, InvalidCheckpoint):
            if path.stat().st_size <= job.eval.limits.checkpoint_mb * 2**20:
                yield path, {entry.key: entry.value for entry in read_model(path.read_bytes()).metadata_props}


def newest_checkpoints(job: Job, run: RunFolder) -> list[Checkpoint]:
    """Those of the run's last few files that can be read."""
    checkpoints = []
    for path in run.last_written_first()[:_FILES_ASKED]:
        with contextlib.suppress(InvalidCheckpoint, OSError):
            checkpoints.append(run.format.read(path, job.eval.limits))
    return checkpoints


def network_sizes(config: RunConfig, checkpoints: Iterable[Checkpoint]) -> list[tuple[int | None, int | None]]:
    """The inputs and outputs of these checkpoints' networks."""
    sizes = []
    for checkpoint in checkpoints:
        with contextlib.suppress(InvalidCheckpoint, OSError):
            shape, actions = config.spaces(config.actor_weights(checkpoint))
            sizes.append((shape[0] if isinstance(shape, tuple) else None, head_width(actions) if actions else None))
    return sizes


def offer_first_task(job: Job, config: RunConfig, run: RunFolder) -> str:
    """Writes a first task file for the user to finish, unless one is there. Returns sentences that say so."""
    from isaac_eval.tasks.rebuilt.first_task import first_task
    from isaac_eval.tasks.robots.robot import load_robot

    path = run.out.root / FIRST_TASK
    how = f"Answer its open_questions, as docs/task-file.md shows, and then add task_file={short_path(path)}."
    if os.path.lexists(path):
        return f"A first task file is already in {short_path(path)}. {how} To start it again, delete it."
    sizes = network_sizes(config, newest_checkpoints(job, run))
    content = first_task(load_robot(job.robot), job.robot, *(sizes[0] if sizes else (None, None)))
    try:
        refuse_unsafe(run.out)
        path.parent.mkdir(parents=True, exist_ok=True)
        create_new(path, content)
    except (OSError, UsageError) as error:
        cause = cannot_use(error, path) if isinstance(error, OSError) else error
        return f"A first task file could not be written. {cause}"
    return f"A first task file, guessed from the robot and the network's sizes, is now in {short_path(path)}. {how}"
