"""What the scorer is doing, told to its reporter whenever that changes."""

from __future__ import annotations

from typing import Callable

from isaac_eval.scoring.ledger import Ledger
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.store.best_record import ScorerStatus
from isaac_eval.store.records import named


class StatusUpdates:
    """Tells the reporters what the scorer is doing. `backlog` counts the checkpoints that wait for their turn."""

    def __init__(self, ledger: Ledger, reporter: Reporter, backlog: Callable[[], int]) -> None:
        self._ledger = ledger
        self._reporter = reporter
        self._backlog = backlog
        self._last: ScorerStatus | None = None

    def announce(self, state: str, checkpoint: str = "", done: int = 0, total: int | None = None) -> None:
        newest = self._ledger.newest
        status: ScorerStatus = {
            "state": state,
            "checkpoint": checkpoint,
            "backlog": self._backlog(),
            "scored": self._ledger.scored,
            "newest": {**named(newest), "return": newest["return"]} if newest else None,
            "settings_id": self._ledger.settings_id,
            "scenarios": list(self._ledger.scenarios),
        }
        if total is not None:
            status["done"], status["total"] = done, total
        if status != self._last:
            self._last = status
            self._reporter.status(status)

    def recount(self) -> None:
        """The same state, with the counts as they are now."""
        last = self._last
        self.announce(last["state"] if last else "waiting", last["checkpoint"] if last else "")
