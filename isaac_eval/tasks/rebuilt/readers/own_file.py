"""The project's own task.yaml."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from isaac_eval.settings import Limits
from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.motors.network_file import absolute_files
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved
from isaac_eval.tasks.rebuilt.task_file import decode, is_task_file, robot_in
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft


def read(draft: Draft, saved: Saved) -> Reading:
    """A value that was assumed when the file was written is no better known for having been copied."""
    reading = decode(saved.document, draft.origin)
    for key in reading.sources:
        if lookup(saved.document, f"sources.{key}") == "assumed":
            reading.sources[key] = "assumed"
    is_unsettled = reading.sources.get("joint_order") == "assumed" and "joint_order" not in draft.changes
    if is_unsettled and "assumptions" not in saved.document:  # which would say why
        reading.notes.append(f"The joint_order in {draft.origin} was assumed, as its `sources` say.")
    return reading


def _with_network_found(document: Tree, path: Path, limits: Limits) -> Tree:
    """A relative path starts at the task file. A value of another form is left for `decode` to refuse."""
    files = document.get("actuator_network")
    names = list(files.values()) if isinstance(files, dict) else [files]
    if not (files and all(isinstance(name, str) for name in names)):
        return document
    return {**document, "actuator_network": absolute_files(files, path.parent)}


READER = Reader(read, recognises=is_task_file, complete=_with_network_found, robot_in=robot_in)
