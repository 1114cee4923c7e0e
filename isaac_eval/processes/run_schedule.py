"""Gives the runs turns in rotation, one piece of work each, so that a long backlog holds up no other run.

A run stays with one worker, which holds its folder's lock and its simulator. All that a worker knows is in the run's
files, so when it dies another takes the run up where it was.
"""

from __future__ import annotations

import logging
import math
import time
from dataclasses import dataclass, field
from typing import Callable, Mapping, Sequence

from isaac_eval.processes.pool import Turn, WorkerPool
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.store.best_record import ScorerSummary

log = logging.getLogger(__name__)

_MAX_OPEN = 64  # runs in one worker when they are not followed; each holds files open
_SEARCH_SHARE = 0.01  # of the time, in a huge folder
_MAX_RETRY_SECONDS = 60.0


@dataclass
class Run:
    """One run's place in the schedule."""

    name: str
    job: Job
    worker: int | None = None
    due: float = 0.0  # the earliest time for its next turn; the lowest goes first
    setbacks: int = 0  # since its last good turn
    last: Turn = field(default_factory=lambda: Turn("idle"))
    failure: str = ""  # as last reported

    @property
    def summary(self) -> ScorerSummary | None:
        return self.last.summary


class RunSchedule:
    """Gives several runs their turns on a pool's workers.

    `find` gives the jobs by name. `hear` is told of each turn.
    """

    def __init__(
        self,
        pool: WorkerPool,
        find: Callable[[], Mapping[str, Job]],
        settings: EvalSettings,
        follow: bool,
        hear: Callable[[Run], None],
    ) -> None:
        self.runs: dict[str, Run] = {}
        self._pool = pool
        self._find = find
        self._settings = settings
        self._follow = follow
        self._hear = hear
        self._playing: dict[int, Run] = {}
        self._next_search = 0.0

    def unfinished(self) -> list[Run]:
        return [run for run in self.runs.values() if run.due < math.inf]

    def run(self) -> None:
        """Hands out turns until every run is done or has failed; when following, for ever."""
        while True:
            self._search()
            runs = self.unfinished()
            if not runs and not self._follow:
                return
            workers = self._pool.workers(len(runs))
            for worker in filter(self._pool.is_free, workers):
                self._assign(worker, workers, runs)
            for worker, turn in self._pool.collect(min(0.25, self._settings.poll_seconds)):
                self._take(worker, turn)

    def _search(self) -> None:
        started = time.monotonic()
        if started < self._next_search:
            return
        jobs = self._find()
        for name, job in jobs.items():
            self.runs.setdefault(name, Run(name, job))
        self.runs = {name: run for name, run in self.runs.items() if name in jobs or run.worker is not None}
        pause = max(self._settings.poll_seconds, (time.monotonic() - started) / _SEARCH_SHARE)
        self._next_search = started + pause if self._follow else math.inf

    def _assign(self, worker: int, workers: Sequence[int], runs: Sequence[Run]) -> None:
        share = min(math.ceil(len(runs) / len(workers)), math.inf if self._follow else _MAX_OPEN)
        has_room = sum(run.worker == worker for run in runs) < share
        now = time.monotonic()
        due = [run for run in runs if run.due <= now and (run.worker == worker or (run.worker is None and has_room))]
        if due:
            self._playing[worker] = run = min(due, key=lambda run: run.due)
            run.worker = worker
            self._pool.assign(worker, run.job)

    def _take(self, worker: int, turn: Turn) -> None:
        run, now = self._playing.pop(worker), time.monotonic()
        run.last = turn
        if turn.outcome in ("worked", "idle"):
            run.setbacks, run.failure = 0, ""
            run.due = now + (self._settings.poll_seconds if turn.outcome == "idle" else 0.0)
        elif turn.outcome in ("done", "over"):
            run.worker, run.failure = None, ""
            run.due = math.inf if turn.outcome == "done" else now + self._settings.poll_seconds
        else:
            for held in self.runs.values():
                if held is run or (held.worker == worker and turn.outcome == "lost"):
                    held.worker = None
            self._set_back(run, turn, now)
        self._hear(run)

    def _set_back(self, run: Run, turn: Turn, now: float) -> None:
        run.setbacks += 1
        settings = self._settings
        # A mistake in a followed run may be mended. After a crash, a refusal may be a dead worker's unfreed lock.
        limit = settings.max_restarts
        if turn.outcome == "refused":
            limit = run.setbacks if self._follow else limit if run.setbacks > 1 else 0
        if run.setbacks > limit:
            run.due = math.inf
            log.error("%s is left out: %s", run.name, turn.reason)
        else:
            run.due = now + min(_MAX_RETRY_SECONDS, settings.poll_seconds * 2 ** min(run.setbacks - 1, 16))
            # The first refusal of a followed run is often only a config that is being written.
            if turn.outcome == "refused" and run.setbacks == 1:
                return
            if turn.reason != run.failure:
                log.warning("%s will be tried again: %s", run.name, turn.reason)
        run.failure = turn.reason
