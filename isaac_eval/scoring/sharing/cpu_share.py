"""The scorer takes CPU time that nobody else wants, and where there is none, a small share all the same."""

from __future__ import annotations

import concurrent.futures
import math
import sys
import threading
import time
from typing import Callable, TypeVar

from isaac_eval import cores

Outcome = TypeVar("Outcome")

_WINDOW_SECONDS = 3.0
_BURST_SECONDS = 0.04  # of CPU time; shorter ones would mostly refill the caches
_STARVED_NICENESS = 10  # a session of this weight gets at most a tenth of a busy core


def _prepare_reserve() -> int:
    torch = sys.modules.get("torch")
    if torch:  # a new thread's matrix products would otherwise start a thread for each core
        torch.set_num_threads(1)
    return threading.get_native_id()


class CpuShare:
    """The scorer's share of the CPU while it gives way to training.

    Without privileges a thread can never leave idle priority. So one thread never enters it, and sleeps until the
    others starve. Work then moves to that thread if it is `movable`, and rests so as to use `floor` of one core.
    """

    def __init__(self, floor: float, confined: bool, movable: bool) -> None:
        self.floor = floor
        self.confined = confined
        self.is_starved = False
        self.is_reclaimed = False
        self.spare = 1.0  # cores that we used or could have used, in the last window
        self.movable = movable
        self._reserve = concurrent.futures.ThreadPoolExecutor(1, "reserve")
        self._reserve_id = self._reserve.submit(_prepare_reserve).result() if movable else 0
        self._interrupted = False
        self._changing = threading.Lock()
        self._owed = 0.0
        self._charged = self._window = self._clocks()
        self._idle = cores.idle_seconds(confined)
        self._give_way(starved=False)

    @staticmethod
    def _clocks() -> tuple[float, float]:
        return time.monotonic(), time.process_time()

    @property
    def has_floor(self) -> bool:
        return self.floor > 0 and (self.movable or cores.owns_session())

    def _give_way(self, starved: bool) -> None:
        """Also for threads that the reserve has started, which have its priority, and wait for `is_starved` to end."""
        with self._changing:
            if not self.is_reclaimed:
                cores.yield_cpu(self.confined, self._reserve_id)
                if starved:
                    cores.set_session_niceness(_STARVED_NICENESS)
                self.is_starved = starved

    def reclaim(self) -> None:
        """Stops giving way, for good. Any thread may call it."""
        with self._changing:
            self.is_reclaimed, self.is_starved = True, False
            cores.reclaim_cpu()

    def check_interrupted(self) -> None:
        """Ctrl-C reaches only the main thread."""
        if self._interrupted and self._is_on_reserve():
            raise KeyboardInterrupt

    def measure(self) -> None:
        """Updates how much CPU time is spare. Call it often."""
        (now, used), (then, used_then) = self._clocks(), self._window
        if now - then < _WINDOW_SECONDS or self.is_reclaimed:
            return
        self._window, self.spare = (now, used), self._spare_seconds(used - used_then) / (now - then)
        starved = self.has_floor and self.spare < self.floor
        if starved != self.is_starved:
            self._owed, self._charged = 0.0, (now, used)
            self._give_way(starved)

    def _spare_seconds(self, used: float) -> float:
        """Since the last call. What we use while starved is taken from others, and so is not spare."""
        before, self._idle = self._idle, cores.idle_seconds(self.confined)
        if before is None or self._idle is None:
            return math.inf  # a scorer that took itself for starved would never learn otherwise
        return self._idle - before + (0.0 if self.is_starved else used)

    def rest_owed(self) -> float:
        """While starved: the seconds to rest now, so as to stay within the floor."""
        (then, used_then), (now, used) = self._charged, self._clocks()
        self._charged, longest = (now, used), _BURST_SECONDS / self.floor
        self._owed = max(self._owed + (used - used_then) / self.floor - (now - then), -longest)
        return self._owed if self._owed > longest else 0.0

    def _belongs_on_reserve(self) -> bool:
        return self.is_starved or (self.is_reclaimed and (self._is_on_reserve() or cores.has_idle_priority()))

    def _is_on_reserve(self) -> bool:
        return threading.get_native_id() == self._reserve_id

    @property
    def is_on_wrong_thread(self) -> bool:
        """If so, work should return to `run`."""
        return self.movable and self._belongs_on_reserve() != self._is_on_reserve()

    def run(self, work: Callable[[], Outcome]) -> Outcome:
        self.measure()
        if not self.movable or not self._belongs_on_reserve() or self._is_on_reserve():
            return work()
        future = self._reserve.submit(work)
        try:
            return future.result()
        except KeyboardInterrupt:
            self._interrupted = True  # it must have stopped before the caller closes its files
            concurrent.futures.wait([future])
            self._interrupted = False
            raise
