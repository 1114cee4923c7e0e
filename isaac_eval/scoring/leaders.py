"""The work that only the leading checkpoints get: scenarios under eval.stress_top, and margins that rank."""

from __future__ import annotations

from typing import Callable

from isaac_eval.errors import UsageError
from isaac_eval.scoring.evaluator import Evaluator
from isaac_eval.scoring.ledger import Ledger
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.rank_by import RankBy
from isaac_eval.scoring.survival.margins import Margins, obstacle
from isaac_eval.scoring.survival.trials import Trials
from isaac_eval.settings import EvalSettings
from isaac_eval.store.axes import AXES


class _MoreUrgent(Exception):
    pass


class Leaders:
    def __init__(self, evaluator: Evaluator, ledger: Ledger, pace: Pace, settings: EvalSettings) -> None:
        self._evaluator, self._ledger, self._pace, self._seed = evaluator, ledger, pace, settings.seed
        self._axis = AXES.get(RankBy.parse(settings.rank_by).axis)
        if self._axis and (cause := obstacle(self._axis, evaluator)):
            raise UsageError(f"eval.rank_by={settings.rank_by} cannot be measured: {cause}. Rank by something else.")

    def work(self, announce: Callable[[str], None], is_wanted_elsewhere: Callable[[], bool]) -> bool:
        """For when nothing else is to be played. False if there was nothing to do.

        A margin that is interrupted starts over later. All checkpoints meet the same seeds.
        """
        if self._ledger.stress_leaders():
            return True
        owed = self._ledger.race.lacking_margin()
        if not (self._axis and owed):
            return False
        first = owed[0].first

        def pause(gpu_seconds: float) -> None:
            self._pace.pause(gpu_seconds)
            if is_wanted_elsewhere():
                raise _MoreUrgent

        if checkpoint := self._ledger.fetch(first["weights"]):
            announce(first["checkpoint"])
            # Not the seeds of `isaac-eval margins`, whose figure must owe nothing to the luck that chose the best.
            trials = Trials(
                self._evaluator, self._evaluator.verify(checkpoint), f"ranking {self._seed}", self._pace.threads, pause
            )
            try:
                self._ledger.margins.add(
                    first["weights"], first["checkpoint"], Margins(trials, [self._axis]).measure()[self._axis.name]
                )
            except _MoreUrgent:
                return True
        return True
