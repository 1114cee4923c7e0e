"""The project's own task.yaml."""

from __future__ import annotations

from isaac_eval.tasks.rebuilt.readers.protocol import Reader
from isaac_eval.tasks.rebuilt.task_file import decode, is_task_file, robot_in

READER = Reader(lambda draft, saved: decode(saved.document, draft.origin), recognises=is_task_file, robot_in=robot_in)
