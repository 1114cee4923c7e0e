"""Between the schedule and those who score. All that crosses is plain data, so it may go to another machine."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Protocol, Sequence

from isaac_eval.settings import Job
from isaac_eval.store.best_record import ScorerSummary
from isaac_eval.store.records import Result


@dataclass
class Turn:
    """What came of one piece of work on one run."""

    # worked; idle; done; over (deleted or trained anew); refused (a UsageError); crashed (any other error);
    # lost (the worker died, with every run that it held)
    outcome: str
    reason: str = ""
    results: list[Result] = field(default_factory=list)
    log: list[tuple[int, str]] = field(default_factory=list)  # level and text
    summary: ScorerSummary | None = None


class RunScorer(Protocol):
    """Keeps scorers and their simulators open between turns. A run stays open only after `worked` and `idle`."""

    def turn(self, job: Job) -> Turn: ...

    def close(self) -> None: ...


class WorkerPool(Protocol):
    """Workers, numbered from 0, each with a scorer."""

    def workers(self, runs: int) -> Sequence[int]:
        """Those that are at work or about to be, after starting what is worth it for so many runs."""

    def is_free(self, worker: int) -> bool: ...

    def assign(self, worker: int, job: Job) -> None: ...

    def collect(self, seconds: float) -> list[tuple[int, Turn]]:
        """The turns that have ended, by worker. Waits this long for one."""

    def close(self) -> None: ...
