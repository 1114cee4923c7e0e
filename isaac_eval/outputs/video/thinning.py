"""Which few of a run's checkpoints tell its story.

Distance is in the square root of the frame or epoch, since most of the learning comes early.
"""

from __future__ import annotations

from typing import Sequence

import numpy as np

_SHORTLIST = 4  # times as many as are wanted


def spread(progress: Sequence[float], count: int) -> list[int]:
    """Picks up to `count` indices, in order of progress: the first, the last, and others evenly between.

    It stays even when applied to its own choice after each new arrival.
    """
    positions = np.sqrt(np.maximum(np.asarray(progress, float), 0))
    chosen = np.argsort(positions, kind="stable")
    if len(chosen) > _SHORTLIST * count:
        marks = np.linspace(positions.min(), positions.max(), _SHORTLIST * count)
        by_rank = np.linspace(0, len(chosen) - 1, count).round().astype(int)  # enough, however they bunch
        chosen = chosen[np.union1d(np.searchsorted(positions[chosen], marks), by_rank)]
    while len(chosen) > max(count, 2):
        gaps_if_gone = positions[chosen[2:]] - positions[chosen[:-2]]
        chosen = np.delete(chosen, 1 + gaps_if_gone.argmin())
    return chosen[-count:].tolist()
