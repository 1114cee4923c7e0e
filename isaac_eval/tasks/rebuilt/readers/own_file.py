"""The project's own task.yaml."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved
from isaac_eval.tasks.rebuilt.task_file import decode, is_task_file, robot_in
from isaac_eval.trees import lookup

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


READER = Reader(read, recognises=is_task_file, robot_in=robot_in)
