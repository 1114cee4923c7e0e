"""A pool of one: this process and its main thread, where breakpoints work."""

from __future__ import annotations

import time
from typing import Sequence

from isaac_eval.processes.pool import RunScorer, Turn
from isaac_eval.settings import Job


class LocalPool:
    """A WorkerPool whose one worker is the caller's own thread."""

    def __init__(self, scorer: RunScorer) -> None:
        self._scorer = scorer
        self._job: Job | None = None

    def workers(self, runs: int) -> Sequence[int]:
        return [0]

    def is_free(self, worker: int) -> bool:
        return self._job is None

    def assign(self, worker: int, job: Job) -> None:
        self._job = job

    def collect(self, seconds: float) -> list[tuple[int, Turn]]:
        job, self._job = self._job, None
        if job:
            return [(0, self._scorer.turn(job))]
        time.sleep(seconds)
        return []

    def close(self) -> None:
        self._scorer.close()
