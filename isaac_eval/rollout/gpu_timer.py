"""How long our steps hold the GPU, by the GPU's own events."""

from __future__ import annotations

from collections import deque
from typing import Callable

import numpy as np
import torch

_REMEMBERED_STEPS = 256
_LONGEST_STEP = 2.0  # times a quick one


class GpuTimer:
    """A step's first event is reached only when our turn on the card begins, so the wait for it is not counted.

    Another process can still get a turn in mid-step. A step therefore counts for at most twice the lower quartile.
    """

    def __init__(self) -> None:
        self._events: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []
        self._used = 0
        self._recent: deque[float] = deque(maxlen=_REMEMBERED_STEPS)

    def time(self, step: Callable[[], None]) -> None:
        if self._used == len(self._events):
            self._events.append((torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)))
        before, after = self._events[self._used]
        before.record()
        step()
        after.record()
        self._used += 1

    def collect(self) -> float:
        """The seconds of the steps since the last call, of which there must be one. Waits for them."""
        events, self._used = self._events[: self._used], 0
        events[-1][1].synchronize()
        seconds = [before.elapsed_time(after) / 1000 for before, after in events]
        self._recent.extend(seconds)
        return float(np.minimum(seconds, _LONGEST_STEP * np.quantile(self._recent, 0.25)).sum())
