"""Finds the runs in a folder of runs, such as a sweep."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Callable, Iterable

from isaac_eval.formats.checkpoint import CheckpointFormat, checkpoint_names

_MAX_DEPTH = 6  # Hydra's multirun/<date>/<time>/<job>/runs/<name> is the deepest layout in use


def is_run(folder: Path, format: CheckpointFormat) -> bool:
    return (
        (bool(format.folder) and (folder.name == format.folder or os.path.isdir(folder / format.folder)))
        or os.path.isfile(folder / "eval" / "results.jsonl")
        or bool(checkpoint_names(folder, format.suffix))
    )


def find_runs(folder: Path, is_run: Callable[[Path], bool], leave_out: Iterable[Path | None] = ()) -> list[Path]:
    """The folder itself if it is a run, else the runs beneath it. One that links lead to twice is given once."""
    found: list[Path] = []
    visited = {os.path.realpath(place) for place in leave_out if place and place != folder}

    def search(place: Path, depth: int) -> None:
        real = os.path.realpath(place)
        if real in visited:
            return
        visited.add(real)
        if is_run(place):
            found.append(place)
        elif depth < _MAX_DEPTH:
            for child in _subfolders(place):
                search(child, depth + 1)

    search(folder, 0)
    return sorted(found)


def _subfolders(folder: Path) -> list[Path]:
    """Links come last, so that a run keeps its own name beside a link called `latest`."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith(".") and os.path.isdir(entry)]
        return [Path(entry) for entry in sorted(visible, key=lambda entry: (entry.is_symlink(), entry.name))]
    return []
