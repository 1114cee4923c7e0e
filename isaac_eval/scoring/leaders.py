"""The work that waits until nothing else does: the leaders' scenarios and margins, and the score of doing nothing."""

from __future__ import annotations

import contextlib
from typing import Callable

from isaac_eval.errors import UsageError
from isaac_eval.results.axes import AXES
from isaac_eval.robustness.margins import Margins, obstacle
from isaac_eval.robustness.trials import Trials
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.idle import needs_idle_score
from isaac_eval.rollout.loop import Pause
from isaac_eval.scoring.ledger import Ledger
from isaac_eval.scoring.rank_by import RankBy, check_rank_by
from isaac_eval.settings import EvalSettings


class _MoreUrgent(Exception):
    pass


class Leaders:
    """Does that work, piece by piece. With `only_one_file` there is no race to finish."""

    def __init__(
        self,
        evaluator: Evaluator,
        ledger: Ledger,
        pause: Pause,
        threads: Callable[[], int],
        settings: EvalSettings,
        only_one_file: bool,
    ) -> None:
        self._evaluator, self._ledger, self._seed = evaluator, ledger, settings.seed
        self._pause, self._threads = pause, threads
        self._only_one_file = only_one_file
        ledger.needs_idle = needs_idle_score(evaluator.spec)
        check_rank_by(settings.rank_by, lambda: evaluator.spec.task)
        self._axis = AXES.get(RankBy.parse(settings.rank_by).axis)
        if self._axis and (cause := obstacle(self._axis, evaluator)):
            raise UsageError(f"eval.rank_by={settings.rank_by} cannot be measured: {cause}. Rank by something else.")

    def work(self, announce: Callable[[str], None], is_wanted_elsewhere: Callable[[], bool]) -> bool:
        """Does one piece of it, and returns False if none was left. A piece that is interrupted starts over later."""

        def pause(gpu_seconds: float) -> None:
            self._pause(gpu_seconds)
            if is_wanted_elsewhere():
                raise _MoreUrgent

        with contextlib.suppress(_MoreUrgent):
            if self._only_one_file:
                return self._score_idle(pause)
            return self._ledger.stress_leaders() or self._score_idle(pause) or self._measure_margin(announce, pause)
        return True

    def _score_idle(self, pause: Pause) -> bool:
        if not self._ledger.lacks_idle:
            return False
        self._ledger.standings.add_idle(self._evaluator.play_idle(pause))
        return True

    def _measure_margin(self, announce: Callable[[str], None], pause: Pause) -> bool:
        owed = self._ledger.race.lacking_margin()
        if not (self._axis and owed):
            return False
        first = owed[0].first
        if checkpoint := self._ledger.fetch(first["weights"]):
            announce(first["checkpoint"])
            # All checkpoints meet the same seeds. They are not those of `isaac-eval margins`, whose figure must owe
            # nothing to the luck that chose the best.
            weights = self._evaluator.verify(checkpoint)
            trials = Trials(self._evaluator, weights, f"ranking {self._seed}", self._threads(), pause)
            margin = Margins(trials, [self._axis]).measure()[self._axis.name]
            self._ledger.standings.margins.add(first["weights"], first["checkpoint"], margin)
        return True
