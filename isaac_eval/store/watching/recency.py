"""Which of two checkpoints is the newer, for files and for scores alike."""

from __future__ import annotations

from typing import Tuple

from isaac_eval.store.files import read_json
from isaac_eval.store.layout import OutFolder

Age = Tuple[bool, int, int]  # the higher, the newer


class Recency:
    """Orders checkpoints by what is inside them, except that a resumed trainer's files outrank all earlier ones."""

    def __init__(self, out: OutFolder) -> None:
        self._trainer = out.trainer
        self._resumed = 0.0
        self.refresh()

    def refresh(self) -> None:
        started = read_json(self._trainer).get("started")
        self._resumed = started if isinstance(started, (int, float)) else 0.0

    def key(self, written: float, frame: int, epoch: int) -> Age:
        return written >= self._resumed, frame, epoch

    def strict_key(self, written: float, frame: int, epoch: int) -> tuple[Age, float]:
        """A key that names the one newest. Of two from the same point of training, it is the one written later."""
        return self.key(written, frame, epoch), written
