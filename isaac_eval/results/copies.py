"""Finds the weights that a scorer needs again, and sees to it that those which matter have a copy."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path
from typing import Callable, Collection, Iterable

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, refusing_what_does_not_fit
from isaac_eval.results.kept import Kept
from isaac_eval.scene.shapes import Replays
from isaac_eval.settings import Limits
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.replays import save_replays
from isaac_eval.store.seen import SeenFiles

log = logging.getLogger(__name__)


class Copies:
    """The files that hold a run's weights, wherever they are.

    `identify` gives a checkpoint's weights, or raises InvalidCheckpoint.
    """

    def __init__(
        self, run: RunFolder, kept: Kept, seen: SeenFiles, limits: Limits, identify: Callable[[Checkpoint], str]
    ) -> None:
        self.spared: set[str] = set()  # copies that cannot be loaded now, and stay since the fault may pass
        self._run = run
        self._kept = kept
        self._seen = seen
        self._limits = limits
        self._identify = identify
        self._complained = False

    def available(self, weights: Collection[str]) -> set[str]:
        return {*Kept.everywhere(self._run.out), *self._seen.locate(weights)}

    def weights_in(self, path: Path) -> str:
        """The digest of the weights in this file. Empty if it cannot be loaded."""
        return self._read(path)[1]

    def _read(self, path: Path) -> tuple[Checkpoint | None, str]:
        with contextlib.suppress(InvalidCheckpoint, OSError), refusing_what_does_not_fit():
            checkpoint = self._run.format.read(path, self._limits)
            return checkpoint, self._identify(checkpoint)
        return None, ""

    def _read_first(self, weights: str, paths: Iterable[Path]) -> Checkpoint | None:
        return next((checkpoint for checkpoint, found in map(self._read, paths) if found == weights), None)

    def _find_elsewhere(self, weights: str) -> Checkpoint | None:
        out, own = self._run.out, self._kept.checkpoint(weights)
        others = [path for path in Kept.everywhere(out).get(weights, ()) if path != own]
        return self._read_first(weights, [out.best_checkpoint, *others, *self._seen.locate({weights}).values()])

    def find(self, weights: str) -> Checkpoint | None:
        """A verified copy, from any file that still holds these weights. Changes nothing."""
        return self._read_first(weights, [self._kept.checkpoint(weights)]) or self._find_elsewhere(weights)

    def fetch(self, weights: str) -> Checkpoint | None:
        """Finds the weights of a contender, and mends its kept copy."""
        copy = self._kept.checkpoint(weights)
        checkpoint = self._read_first(weights, [copy])
        if checkpoint:
            return checkpoint
        checkpoint = self._find_elsewhere(weights)
        if checkpoint:
            copy.unlink(missing_ok=True)
            self.keep(weights, checkpoint)
        elif copy.exists():  # the fault may pass: a lower limit, a network's changed code, a failing mount
            self.spared.add(weights)
            log.warning("%s cannot be loaded, so it is out of the race until the next start.", copy)
        return checkpoint

    def keep(self, weights: str, checkpoint: Checkpoint, replays: Replays | None = None) -> None:
        try:
            self._kept.add(weights, checkpoint.content)
            if replays:
                save_replays(self._kept.replays(weights), replays)
        except OSError as error:
            self.complain(error)

    def unpack(self, path: Path) -> None:
        """Puts beside this checkpoint what its trainer's scripts look for there. Raises OSError."""
        with contextlib.suppress(InvalidCheckpoint):
            self._run.format.unpack(path, self._limits)

    def complain(self, error: OSError) -> None:
        if not self._complained:
            log.error(
                "Cannot write to %s: %s. Scoring goes on, and the best catches up once there is room.",
                self._run.out.root,
                error.strerror,
            )
        self._complained = True
