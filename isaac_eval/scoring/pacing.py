"""Keeps the scorer out of training's way, and measures what it costs."""

from __future__ import annotations

import math
import os
import statistics
import threading
import time
from collections import deque
from typing import Callable

import psutil

from isaac_eval.cores import owns_session, reclaim_cpu, seconds_kept_waiting, yield_cpu

_BEAT_SECONDS = 0.25
_NAP_SECONDS = 0.05
_REST_PER_WAIT = 2.0
_LONGEST_BURST = 4  # times the usual one


class Pace:
    """The scorer's side of its supervision. `finish` may be called from any thread."""

    def __init__(self, beat: Callable[[], None] = lambda: None) -> None:
        self.finishing = threading.Event()  # training is over: score what is left without resting, then end
        self.on_gpu = False
        self.gpu_seconds = 0.0
        self._beat = beat
        self._last_beat = 0.0
        self._yielding = False
        self._gpu_share = 1.0
        self._burst_start = 0.0
        self._bursts = deque([_NAP_SECONDS], maxlen=31)
        self._backs_off = False
        self._waited = 0.0

    def begin(self, gpu_share: float, idle_priority: bool, confined: bool = True) -> None:
        """Give way to training from now on, until `finish`."""
        self._gpu_share = gpu_share
        if idle_priority and not self.finishing.is_set():
            self._yielding, self._backs_off = True, owns_session()
            yield_cpu(confined)
            if self.finishing.is_set():  # in between
                reclaim_cpu()

    def finish(self) -> None:
        self.finishing.set()
        if self._yielding:
            reclaim_cpu()

    def alive(self) -> None:
        now = time.monotonic()
        if now - self._last_beat >= _BEAT_SECONDS:
            self._last_beat = now
            self._beat()

    def start_burst(self) -> None:
        self._burst_start = time.monotonic()
        self._waited = seconds_kept_waiting() if self._backs_off else 0.0

    def pause(self) -> None:
        """Between steps, while the device is idle: rest for as long as training needs."""
        self.alive()
        burst = time.monotonic() - self._burst_start
        if self.on_gpu:
            # A far longer one was spent off the card: compiling, suspended, or waiting for a core.
            self._bursts.append(burst)
            burst = min(burst, _LONGEST_BURST * statistics.median_low(self._bursts))
            self.gpu_seconds += burst
            self._rest(burst * (1 / self._gpu_share - 1))
        elif self._backs_off and burst >= _BEAT_SECONDS:
            # Against another session even the lowest weight is owed 3% of a core, for as long as it asks for one.
            self._rest(_REST_PER_WAIT * (seconds_kept_waiting() - self._waited))

    def _rest(self, seconds: float) -> None:
        """Counted in naps, so that time in which we were suspended is no rest."""
        naps = math.ceil(seconds / _NAP_SECONDS)
        for _ in range(naps):
            if self.finishing.wait(seconds / naps):
                break
            self.alive()
        self.start_burst()

    def cost(self) -> dict[str, float]:
        """Totals since the process began."""
        times = os.times()
        return {
            "cpu_seconds": round(times.user + times.system + times.children_user + times.children_system, 3),
            "gpu_seconds": round(self.gpu_seconds, 3),
            "memory_mb": round(psutil.Process().memory_info().rss / 2**20, 1),
        }
