"""What the scorer tells its outputs. Every argument is plain data, fit for JSON."""

from __future__ import annotations

import functools
import logging
from typing import Callable, Sequence

from isaac_eval.store.best_record import BestRecord, ScorerStatus, ScorerSummary
from isaac_eval.store.records import Result, ScoreLine

log = logging.getLogger(__name__)

EVENTS = ("result", "recalled", "best", "status", "idle", "finish", "close")


class Reporter:
    """Override what you need. By the time of a call, the files that it speaks of are in kept/."""

    def result(self, result: Result) -> None:
        """A new line of results.jsonl."""

    def recalled(self, result: ScoreLine) -> None:
        """An earlier line, which answers what the user asked."""

    def best(self, best: BestRecord) -> None:
        """The content of best.json: at the start, and whenever it changes."""

    def status(self, status: ScorerStatus) -> None:
        """The content of status.json, whenever it changes."""

    def idle(self) -> None:
        """No checkpoint waits: the time for work that was put off. Called about twice a second."""

    def finish(self, summary: ScorerSummary) -> None:
        """All is scored. Not called after Ctrl-C."""

    def close(self) -> None:
        """Always last, and must be quick."""


class Relay(Reporter):
    """Turns every event into one call of `send`, with the event's name and then its arguments."""

    def __init__(self, send: Callable[..., None]) -> None:
        for event in EVENTS:
            setattr(self, event, functools.partial(send, event))


class Reporters(Relay):
    """Passes each event to several reporters. One that fails is logged, and the others go on."""

    def __init__(self, reporters: Sequence[Reporter]) -> None:
        super().__init__(self.send)
        self._reporters = reporters
        self._failed: set[tuple[str, type]] = set()

    def send(self, event: str, *arguments: object) -> None:
        for reporter in self._reporters:
            try:
                getattr(reporter, event)(*arguments)
            except Exception as error:
                failure = (type(reporter).__name__, type(error))
                if failure not in self._failed:
                    self._failed.add(failure)
                    log.warning("%s failed, and scoring goes on: %s: %s", failure[0], failure[1].__name__, error)
