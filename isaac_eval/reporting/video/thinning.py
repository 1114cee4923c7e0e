"""Which few of a run's checkpoints tell its story."""

from __future__ import annotations

from typing import Sequence

import numpy as np


def spread(progress: Sequence[float], count: int) -> list[int]:
    """Up to `count` indices, the most needed first: the last, the first, then ever the one farthest from any chosen.

    Distance is in the square root of the frame or epoch, since most of the learning comes early.
    """
    if not len(progress):
        return []
    positions = np.sqrt(np.maximum(np.asarray(progress, float), 0))
    chosen = [len(positions) - 1 - int(positions[::-1].argmax())]
    gaps = np.full(len(positions), np.inf)
    while len(chosen) < min(count, len(positions)):
        gaps = np.minimum(gaps, np.abs(positions - positions[chosen[-1]]))
        gaps[chosen[-1]] = -1
        chosen.append(int(gaps.argmax()))
    return chosen
