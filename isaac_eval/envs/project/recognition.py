"""Tells from a checkout's text alone whether it is an Isaac Gym project. Importing this loads no torch."""

from __future__ import annotations

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import Iterator, Sequence

from isaac_eval.checkouts import source_files
from isaac_eval.errors import UsageError
from isaac_eval.settings import Job
from isaac_eval.terminal import short_path

ORIGIN = "project"  # of a run whose task only its source describes

_IMPORTS_ISAACGYM = rb"(?m)^\s*(from|import)\s+isaacgym\b"
_HAS_TASK_MAP = rb"(?m)^isaacgym_task_map\s*[:=]"
_LANDMARKS = ("*/utils/task_registry.py", "*/tasks/base/vec_task.py")  # from the folder that holds the package
_MOST_LEVELS = 7  # between a checkout and a file of one of its runs


def files_with(source: Sequence[str], pattern: bytes) -> list[Path]:
    """The Python files of these checkouts in which a regular expression matches."""
    return [path for checkout in source for path in _files_with(checkout, pattern)]


@functools.lru_cache(maxsize=None)
def _files_with(checkout: str, pattern: bytes) -> tuple[Path, ...]:
    found = []
    for path in source_files(checkout):
        with contextlib.suppress(OSError):  # its digest names a file that cannot be read
            if path.suffix == ".py" and re.search(pattern, path.read_bytes().lstrip(b"\xef\xbb\xbf")):
                found.append(path)
    return tuple(found)


def uses_isaacgym(source: Sequence[str]) -> bool:
    return bool(files_with(source, _IMPORTS_ISAACGYM))


def task_map_file(source: Sequence[str]) -> Path | None:
    """The file that lists the tasks of IsaacGymEnvs, or of a fork of it."""
    return min(files_with(source, _HAS_TASK_MAP), key=lambda path: len(path.parts), default=None)


def task_map_configs(source: Sequence[str]) -> Path | None:
    """The cfg/ that goes with that file."""
    file = task_map_file(source)
    return file.parents[1] / "cfg" if file else None


def has_own_task(source: Sequence[str], task: str) -> bool:
    """Whether these checkouts build the env themselves. Those of Isaac Lab and mjlab only lend terms."""
    return bool(source) and (":" in task or uses_isaacgym(source))


def plays_own_task(job: Job) -> bool:
    """Whether the job asks for the task of its source, unless its run turns out to describe one for Isaac Lab."""
    is_open = job.simulator in ("auto", "mujoco", "isaacgym", "rsl_rl") and not (job.robot or job.task_file)
    return is_open and has_own_task(job.source, job.task)


def enclosing_checkout(target: str) -> Path | None:
    """The Isaac Gym project in which a run or a checkpoint lies."""
    path = Path(os.path.abspath(target))
    for folder in (path, *path.parents)[:_MOST_LEVELS]:
        with contextlib.suppress(OSError):
            if any(next(folder.glob(landmark), None) for landmark in _LANDMARKS):
                is_part = not (folder / ".git").exists() and (folder.parent / "rsl_rl").is_dir()
                return folder.parent if is_part else folder
    return None


def source_hint(target: str) -> str:
    """A sentence that offers `source=`, with the checkout's path if the target lies in one."""
    checkout = enclosing_checkout(target)
    if checkout:
        return f"This run lies in an Isaac Gym project. To play it with that code, add source={short_path(checkout)}."
    return "To play it with the code of the Isaac Gym project that trained it, name that checkout with source=."


@contextlib.contextmanager
def suggesting_source(target: str, source: Sequence[str], unless: type | tuple[()] = ()) -> Iterator[None]:
    """Adds that sentence to a refusal, if the target lies in a checkout and none is named."""
    try:
        yield
    except UsageError as error:
        is_apt = not (source or isinstance(error, unless)) and enclosing_checkout(target)
        if is_apt and (hint := source_hint(target)) not in str(error):
            error.args = (f"{error} {hint}",)
        raise
