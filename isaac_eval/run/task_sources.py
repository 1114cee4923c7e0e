"""Finds what describes a run's task, and the robot to rebuild it on. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import contextlib
import importlib.util
from pathlib import Path
from typing import Iterator

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import checkpoint_names
from isaac_eval.settings import Job
from isaac_eval.store.layout import RunFolder
from isaac_eval.tasks.rebuilt.readers import registry as readers
from isaac_eval.tasks.rebuilt.readers.protocol import Metadata, RunDescription, RunFiles, TaskSource
from isaac_eval.tasks.registry import task_names
from isaac_eval.trainers.protocol import RunConfig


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
    if source := _source_in_config(job, config, preset, RunFiles(run.root, job.eval.limits)):
        return source
    path = readers.file_in(run.root)
    return source_in_file(path, job) if path and not config.task else None


def export_metadata(job: Job, run: RunFolder) -> Iterator[Metadata]:
    """The metadata of each ONNX file among the run's checkpoints, or in its exported/."""
    if not importlib.util.find_spec("onnx"):
        return
    from isaac_eval.trainers.onnx.checkpoints import read_model

    for folder in (run.root, run.root / "exported"):
        for name in sorted(checkpoint_names(folder, ".onnx")):
            with contextlib.suppress(OSError, InvalidCheckpoint):
                if (folder / name).stat().st_size <= job.eval.limits.checkpoint_mb * 2**20:
                    yield {entry.key: entry.value for entry in read_model((folder / name).read_bytes()).metadata_props}
