"""Keeps the scorer out of training's way, and measures what it costs."""

from __future__ import annotations

import os
import threading
import time
from typing import Callable

import psutil

from isaac_eval.cores import reclaim_cpu, yield_cpu

_BEAT_SECONDS = 0.25


class Pace:
    """The scorer's side of its supervision. `finish` may be called from any thread."""

    def __init__(self, beat: Callable[[], None] = lambda: None) -> None:
        self.finishing = threading.Event()  # training is over: score what is left at full speed, then end
        self.on_gpu = False
        self.gpu_seconds = 0.0
        self._beat = beat
        self._last_beat = 0.0
        self._yielding = False
        self._gpu_share = 1.0
        self._burst_start = 0.0

    def begin(self, gpu_share: float, idle_priority: bool, confined: bool = True) -> None:
        """Give way to training from now on, until `finish`."""
        self._gpu_share = gpu_share
        if idle_priority and not self.finishing.is_set():
            self._yielding = True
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

    def pause(self) -> None:
        """After a burst on a GPU, rest for so long that it was no more than the allowed share of the time."""
        self.alive()
        if not self.on_gpu:
            return
        now = time.monotonic()
        self.gpu_seconds += now - self._burst_start
        until = now + (now - self._burst_start) * (1 / self._gpu_share - 1)
        while (left := until - time.monotonic()) > 0 and not self.finishing.wait(min(left, _BEAT_SECONDS)):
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
