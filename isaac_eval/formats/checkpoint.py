"""A checkpoint in memory, and how a trainer's files become one."""

from __future__ import annotations

import contextlib
import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Dict, Iterator, NamedTuple

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.settings import Limits

MB = 2**20
StateDicts = Dict[str, Dict[str, np.ndarray]]


class Normaliser(NamedTuple):
    """What flat observations looked like in training."""

    mean: np.ndarray
    std: np.ndarray


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A whole, verified, private copy of one file."""

    name: str
    content: bytes
    groups: StateDicts  # those that can hold an actor; read-only, and only its trainer knows their keys
    epoch: int
    frame: int
    normaliser: Normaliser | None = None
    env_state: object = None  # the curriculum level that training had reached, unchecked and of any size
    warning: str = ""  # why its score may not be that of the policy that was trained


@dataclass(frozen=True)
class CheckpointFormat:
    """How one trainer's checkpoints are found and read.

    `parse` and `peek` raise InvalidCheckpoint, and run nothing from the file.
    """

    suffix: str
    folder: str  # inside a run, where the trainer saves; empty for the run itself
    parse: Callable[[str, bytes, Limits], Checkpoint]  # takes the file's name and content
    peek: Callable[[Path, Limits], tuple[int, int]]  # (frame, epoch), as cheaply as can be
    # Adds to a file's content what its trainer saved in other files, so that a copy of the content is whole.
    gather: Callable[[Path, bytes, Limits], bytes] = lambda path, content, limits: content
    # Puts beside such a copy the files that the trainer's own scripts look for there. May raise OSError.
    unpack: Callable[[Path, Limits], None] = lambda path, limits: None
    # For a folder of checkpoints, a value that changes with the files that `gather` takes from.
    companions: Callable[[Path], object] = lambda folder: None
    # Whether a file with the suffix is no checkpoint of the run in which it lies. It is scored only if it is named.
    passes_over: Callable[[Path], bool] = lambda path: False

    def read(self, path: Path, limits: Limits) -> Checkpoint:
        """The checkpoint in this file.

        Raises InvalidCheckpoint for what the file holds, and OSError if it cannot be read.
        """
        with path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            check_size(size, limits, "checkpoint_mb", "the file")
            file.seek(0)
            with refusing_what_does_not_fit():
                return self.parse(path.name, self.gather(path, file.read(size), limits), limits)


@contextlib.contextmanager
def refusing_what_does_not_fit() -> Iterator[None]:
    """Turns a MemoryError into InvalidCheckpoint."""
    try:
        yield
    except MemoryError:
        raise InvalidCheckpoint(
            "too large: it does not fit into the memory that this process may use. Free some, or raise that limit"
        ) from None


def is_checkpoint_name(name: str, suffix: str) -> bool:
    return name.endswith(suffix) and not name.startswith(".")


def checkpoint_names(folder: Path, suffix: str) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if is_checkpoint_name(name, suffix)]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def check_size(size: int, limits: Limits, limit: str, what: str) -> None:
    allowed = getattr(limits, limit)
    if size > allowed * MB:
        raise InvalidCheckpoint(
            f"too large: {what} is past the limit of {allowed:g} MB. Raise it with eval.limits.{limit}=N"
        )
