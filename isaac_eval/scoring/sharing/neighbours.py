"""Notices when another program's thread waits for a core while the scorer has one.

Idle priority does not rule that out. Linux counts the scorer's core as used, and on a machine that looks full it stops
searching for a free one. Two of training's threads that meet on one core then stay there, until the scorer leaves.
"""

from __future__ import annotations

import contextlib
import heapq
import os
import time

import psutil

from isaac_eval import cores

_SHORTEST_WINDOW = 0.003  # seconds
_WINDOW_SHARE = 0.02  # of a core, which makes a window longer if there are many threads to look at
_OVERLAP = 0.2  # of our CPU time in a window; a thread that merely wakes often is kept waiting for less
_SURVEY_SECONDS = 3.0  # at least, between two searches for busy programs
_SURVEY_SHARE = 0.005  # of a core, which spaces them further on a host with thousands of processes
_BUSY = 0.2  # of a core
_MINOR = 0.02  # of the CPU time of its program's busiest thread
_PROGRAMS, _THREADS = 4, 8  # the busiest are watched, and of each its busiest


class Neighbours:
    """The busy threads of other programs that could run on our cores."""

    def __init__(self) -> None:
        self._used: dict[int, float] = {}  # CPU seconds by process, at the last survey
        self._surveyed = self._next_survey = 0.0
        self._waited: dict[int, float] = {}  # seconds by thread, as the window began
        self._window = (0.0, 0.0)  # when it began, and our CPU time by then
        self._next_look = 0.0

    def are_kept_waiting(self) -> bool:
        """Whether one of them waited while we ran, since the last answer. Call it after each few milliseconds of work.

        Our time on a core and its time without one must have overlapped by as much as their sum exceeds the window.
        """
        (began, used), before = self._window, self._waited
        if time.monotonic() < self._next_look:
            return False
        self.begin_window()
        elapsed = self._window[0] - began
        ran = min(self._window[1] - used, elapsed)
        longest = max((self._waited[thread] - waited for thread, waited in before.items()), default=0.0)
        if time.monotonic() >= self._next_survey:
            self._survey()
        return ran + min(longest, elapsed) - elapsed > _OVERLAP * ran

    def begin_window(self) -> None:
        """Forgets what happened so far, such as during a rest."""
        started = time.thread_time()
        self._waited = {thread: cores.seconds_kept_waiting(thread) for thread in self._waited}
        self._window = time.monotonic(), time.process_time()
        self._next_look = self._window[0] + max(_SHORTEST_WINDOW, (time.thread_time() - started) / _WINDOW_SHARE)

    def _survey(self) -> None:
        now, started = time.monotonic(), time.thread_time()
        before, self._used = self._used, _cpu_seconds_by_process()
        recent = {pid: used - before.get(pid, 0.0) for pid, used in self._used.items()}
        least = _BUSY * (now - self._surveyed) if before else 0.0
        busy = heapq.nlargest(_PROGRAMS, (pid for pid in recent if recent[pid] > least), key=recent.__getitem__)
        self._waited = {thread: 0.0 for pid in busy for thread in _busiest_threads(pid)}
        self._surveyed = now
        self._next_survey = now + max(_SURVEY_SECONDS, (time.thread_time() - started) / _SURVEY_SHARE)
        self.begin_window()


def _cpu_seconds_by_process() -> dict[int, float]:
    """Of the other processes that have a claim to our cores. Our own children inherit idle priority, and have none."""
    used = {}
    for pid in set(psutil.pids()) - {os.getpid()}:
        with contextlib.suppress(psutil.Error):
            if cores.has_claim_to_our_cores(pid):
                used[pid] = sum(psutil.Process(pid).cpu_times()[:2])
    return used


def _busiest_threads(pid: int) -> list[int]:
    try:
        threads = psutil.Process(pid).threads()
    except psutil.Error:
        return []
    used = {thread.id: thread.user_time + thread.system_time for thread in threads}
    least = _MINOR * max(used.values(), default=0.0)
    return heapq.nlargest(_THREADS, (thread for thread in used if used[thread] > least), key=used.__getitem__)
