"""What a reader of tasks is. Importing this, or any reader, loads neither torch nor MuJoCo."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterable, Mapping, NamedTuple

from isaac_eval.settings import Limits
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.contract import Reading
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

Metadata = Mapping[str, str]  # of an ONNX export


class RunFiles(NamedTuple):
    """A run's folder, for a reader that must know how far training got, or find its motion."""

    root: Path
    limits: Limits
    only: Path | None = None  # the one checkpoint that is played, if the job is no more than that


class RunDescription(NamedTuple):
    """What a run's trainer, and the user, say about its task."""

    origin: str  # the tool that saved the config, as `RunConfig.origin` names it
    task_name: str
    task: Tree  # the task's part of that config
    preset: str = ""  # what task= names
    files: RunFiles | None = None


class Saved(NamedTuple):
    """All that a reader reads."""

    document: Tree
    trainer_settings: Tree  # as `RunConfig.env_settings` gives them
    metadata: Metadata
    files: RunFiles | None


@dataclass(frozen=True)
class Reader:
    """One way of describing a task. A module of this package offers it as `READER`."""

    read: Callable[[Draft, Saved], Reading]
    recognises: Callable[[Tree], bool] = lambda document: False
    """Whether a YAML file holds a description of this kind."""
    find: Callable[[RunDescription], TaskSource | None] = lambda run: None
    """The description, if the run's config or its preset is one."""
    files: tuple[str, ...] = ()
    """Where in a run's folder to look for one, if the run has no config."""
    is_own_file: Callable[[Path], bool] = lambda path: True
    """Whether a file that is found there is meant as one, where other tools use the same name."""
    complete: Callable[[Tree, Path, Limits], Tree] = lambda document, path, limits: document
    """The document of the file at that path, with what depends on where it lies."""
    in_metadata: Callable[[Metadata], bool] = lambda metadata: False
    """Whether an export's metadata is such a description. It then is the document, where the run has no other."""
    is_run_config: bool = False
    """Whether trainers read the file too, so that it may describe a task that is not to be rebuilt."""
    is_trainable: bool = False
    can_rebuild: Callable[[Tree], bool] = lambda document: True
    """Whether the task is of a family that can be rebuilt, as far as a glance tells."""
    asset: Callable[[Tree], object] = lambda document: document.get("name")
    """What the description calls its robot."""
    robot_in: Callable[[Tree, Path], str] = lambda document, path: ""
    """The robot's model, if the file at that path names one."""
    choose_metadata: Callable[[Iterable[Metadata]], Metadata] = lambda exports: {}
    """Of the metadata of the run's exports, that which adds to the description."""


class TaskSource(NamedTuple):
    """A description of a task, and the reader that knows it."""

    reader: Reader
    document: Tree
    origin: str  # in words
    robot: str = ""  # if it names a model itself
    files: RunFiles | None = None

    @property
    def asset(self) -> str:
        """What it calls its robot."""
        return str(self.reader.asset(self.document) or "")

    @property
    def can_rebuild(self) -> bool:
        return self.reader.can_rebuild(self.document)


def source_in_config(run: RunDescription, task_name: str, reader: Reader) -> TaskSource | None:
    """The task's part of a config that train.py or IsaacGymEnvs saved, if the task has this name."""
    if run.task_name != task_name or run.origin not in ("isaac_eval", "isaacgym"):
        return None
    return TaskSource(reader, run.task, "the run's config", str(run.task.get("robot") or ""))
