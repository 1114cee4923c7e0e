"""Where the outputs that show episodes get them from."""

from __future__ import annotations

from typing import Callable, Collection, Protocol

import numpy as np

from isaac_eval.scene.shapes import Replays


class EpisodeSource(Protocol):
    """Gives an output the episodes of scored checkpoints.

    Checkpoints are named by the digest of their weights. Call it only on the scorer's own thread.
    """

    def available(self, weights: Collection[str]) -> set[str]:
        """Those that some file still holds."""

    def replays(self, weights: str) -> Replays | None:
        """The poses of its worst, median and best episode. None if the weights are gone."""

    def pictures(self, weights: str, stride: int, count: int, show: Callable[[np.ndarray, int], None]) -> None:
        """Up to `count` of the env's own pictures, one every `stride` steps, each with its episode's number."""
