"""Finds the reader of a run or a file, and reads the task. Only the reading itself loads MuJoCo."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Iterable, Iterator, Mapping, Sequence

from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.settings import Limits
from isaac_eval.tasks.rebuilt.readers import (
    anymal,
    deploy,
    isaaclab,
    metadata,
    mjlab,
    own_file,
    presets,
    rl_sar,
    velocity,
)
from isaac_eval.tasks.rebuilt.readers.protocol import Metadata, Reader, RunDescription, RunFiles, Saved, TaskSource
from isaac_eval.tasks.rebuilt.readers.tracking import export
from isaac_eval.terminal import short_path
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.contract import Reading
    from isaac_eval.tasks.robots.robot import Robot

# In the order in which they are asked.
READERS = tuple(
    module.READER for module in (own_file, deploy, rl_sar, isaaclab, mjlab, velocity, anymal, presets, export, metadata)
)


def reader_of(document: object) -> Reader | None:
    """The reader that recognises what a YAML file holds."""
    if not isinstance(document, dict):
        return None
    return next((reader for reader in READERS if reader.recognises(document)), None)


def source_in(path: Path, limits: Limits) -> TaskSource:
    """The description in a file. Raises UsageError if it holds none."""
    document = read_yaml(path, limits)
    reader = reader_of(document)
    if not reader:
        raise UsageError(
            f"{path} describes no task. Name a task.yaml, an env.yaml, a deploy.yaml or rl_sar's config.yaml."
        )
    document = reader.complete(document, path, limits)
    files = RunFiles(path.parent.parent if path.parent.name in ("params", "param") else path.parent, limits)
    return TaskSource(reader, document, short_path(path), reader.robot_in(document, path), files)


def source_of(run: RunDescription) -> TaskSource | None:
    """The description that a run's config or its preset is."""
    source = next(filter(None, (reader.find(run) for reader in READERS)), None)
    return source._replace(files=run.files) if source else None


def files_in(root: Path) -> Iterator[Path]:
    """The deployment files in a folder. Each describes a task without the trainer's config."""
    places = ((reader, root / name) for reader in READERS for name in reader.files)
    return (path for reader, path in places if path.is_file() and reader.is_own_file(path))


def file_in(root: Path) -> Path | None:
    """The first of those."""
    return next(files_in(root), None)


def source_in_exports(exports: Iterable[tuple[Path, Metadata]], files: RunFiles) -> TaskSource | None:
    """The description in the metadata of these exports. Raises UsageError if they describe different tasks."""
    first: tuple[Path, Tree] | None = None
    for path, entries in exports:
        if any(reader.in_metadata(entries) for reader in READERS):
            document = {key: value for key, value in entries.items() if key != "run_path"}
            first = first or (path, document)
            if differing := sorted({key for key, _ in document.items() ^ first[1].items()}):
                raise UsageError(
                    f"{first[0].name} and {path.name} in {short_path(files.root)} describe different tasks: their "
                    f"{differing[0]} differs. Name one of the files, or move each to a folder of its own."
                )
    if not first:
        return None
    reader = next(reader for reader in READERS if reader.in_metadata(first[1]))
    return TaskSource(reader, first[1], f"the metadata of {first[0].name}", files=files)


def read_task(
    source: TaskSource,
    name: str,
    trainer_settings: Tree,
    metadata: Metadata,
    changes: Mapping[str, object] | None = None,
    motion: str = "",
    checkouts: Sequence[str] = (),
) -> tuple[Reading, Robot]:
    """The task, on the robot of this name.

    `metadata` is what the reader's `choose_metadata` gave. `changes` are those of eval.task, which a reader may consult
    and does not apply. `motion` is the file that the user has named, and `checkouts` are those in source=.
    """
    from isaac_eval.tasks.rebuilt.readers.draft import Draft, reading_of
    from isaac_eval.tasks.rebuilt.readers.tracking.finding import attach_motion
    from isaac_eval.tasks.robots.robot import load_robot

    robot, saved = load_robot(name), Saved(source.document, trainer_settings, metadata, source.files)
    with reading_of(source.origin):
        reading = source.reader.read(Draft(robot, source.origin, changes, checkouts), saved)
    reading.contract.robot, reading.sources["robot"] = name, "set"
    attach_motion(reading, robot, motion, source.files, is_task_file=source.reader is own_file.READER)
    return reading, robot
