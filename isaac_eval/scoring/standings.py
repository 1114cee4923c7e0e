"""The race as the results have it, made again from results.jsonl at each start."""

from __future__ import annotations

import dataclasses
import logging
from typing import TYPE_CHECKING

from isaac_eval.results.copies import Copies
from isaac_eval.results.idle_scores import add_idle, read_idle
from isaac_eval.results.margins import LeadersMargins
from isaac_eval.results.reader import RunResults
from isaac_eval.results.series import Conditions
from isaac_eval.results.writer import ResultsWriter
from isaac_eval.scoring.race import Race
from isaac_eval.scoring.rank_by import ConstantReward, RankBy
from isaac_eval.settings import EvalSettings
from isaac_eval.store.best_record import Leader
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import Idle, Result, is_first_score, is_nominal_score
from isaac_eval.trees import fingerprint

if TYPE_CHECKING:
    from isaac_eval.scoring.recheck import Recheck

log = logging.getLogger(__name__)


class Standings:
    """Decides which stored results still count, and keeps the race filled with them.

    Making one reads `results`. The `conditions` then say whether the earlier scores were set aside.
    """

    def __init__(
        self,
        out: OutFolder,
        settings: EvalSettings,
        conditions: Conditions,
        results: RunResults,
        writer: ResultsWriter,
        copies: Copies,
        recheck: Recheck | None,
    ) -> None:
        self.conditions = conditions
        self.idle: Idle | None = None  # what doing nothing earns
        self.figures: dict[str, float] = {}  # what ranks each checkpoint by its first scores; the highest is the best
        self._out = out
        self._settings = settings
        self._results = results
        self._writer = writer
        self._copies = copies
        self._rank_by = RankBy.parse(settings.rank_by)
        # Which is the worst depends on the scenarios too.
        self.rule = f"worst-{fingerprint(conditions.scenarios)}" if self._rank_by.is_worst else ""
        self._read_results(recheck)
        self.margins = LeadersMargins(out, *self.conditions.key, self._rank_by.axis)
        self.race.margins = self.margins.by_weights

    def _read_results(self, recheck: Recheck | None) -> None:
        """Fills the race: in one pass, unless it turns out to need another start than the usual one."""
        results, settings_id = self._results, self.conditions.settings_id
        self._start_race(None)
        results.refresh(self._enter)
        if rescored := results.times_rescored(settings_id):
            self.conditions = self.conditions._replace(rescored=rescored)
            self._replay(None)
        if results.newest(self.conditions):
            self.idle = self.race.idle = read_idle(self._out, *self.conditions.key)
        was_scored = settings_id in results.scored_settings()
        if was_scored and (self._settings.rescore or (recheck and not self._still_holds(recheck))):
            self.conditions, self.idle = self.conditions._replace(rescored=rescored + 1), None
            self._start_race(None)
        self._follow_reward()
        self.race.check_metric()

    def _still_holds(self, recheck: Recheck) -> bool:
        """Whether the stored scores stand, going by the best of them whose weights can still be found."""
        newest = self._results.newest(self.conditions)
        if not (newest and recheck.is_due(newest, self.idle)):
            return True
        found, leading = self._results.best, self.race.leading(len(self.race.weights()))
        stored = {line["weights"]: line for line in self._results.lines(self.conditions) if is_nominal_score(line)}
        for weights in [*([found["weights"]] if found else []), *(each.first["weights"] for each in leading)]:
            if weights in stored and (checkpoint := self._copies.find(weights)):
                finding = recheck.of(stored[weights], checkpoint)
                if finding.idle:
                    self.add_idle(finding.idle)
                return finding.holds
        return False

    def _start_race(self, constant_reward: float | None) -> None:
        settings = self._settings if constant_reward is None else dataclasses.replace(self._settings, rank_by="length")
        self.race = Race(settings, self.conditions.scenarios, self.rule)
        self.race.idle = self.idle
        self.figures.clear()
        self._constant_reward, self._reward = constant_reward, ConstantReward()

    def _replay(self, constant_reward: float | None) -> None:
        self._start_race(constant_reward)
        for result in self._results.lines(self.conditions):
            self._enter(result)

    def _enter(self, result: Result) -> None:
        if result["status"] != "ok" or not self.conditions.include(result):
            return
        self.race.add(result)
        if is_nominal_score(result):
            self._reward.add(result)
        ranks = is_first_score(result) and result["scenario"] in self.race.scenarios
        if ranks and (measured := self._rank_by.measure(result)):
            weights, figure = result["weights"], self._rank_by.sign * measured[0]
            self.figures[weights] = min(figure, self.figures.get(weights, figure))

    def _follow_reward(self) -> bool:
        """Rank by length for as long as the reward is seen to be constant. True if that starts the race anew."""
        constant = self._reward.value if self._settings.rank_by == "return" else None
        if constant == self._constant_reward or not self._writer.flush():
            return False
        self._replay(constant)
        if constant is None:
            log.info("The reward is not constant after all, so checkpoints are ranked by return again.")
        else:
            log.warning(
                "The reward is %g at every step, so the return tells nothing here that an episode's length does not. "
                "Checkpoints are ranked by length.",
                constant,
            )
        return True

    def add(self, result: Result) -> bool:
        """Takes in a new line. True if that starts the race anew, with checkpoints that may have no file left."""
        self._enter(result)
        return self._follow_reward()

    def add_idle(self, idle: Idle) -> None:
        """Records what doing nothing earns."""
        self.idle = self.race.idle = idle
        add_idle(self._out, *self.conditions.key, idle)

    def leader(self) -> Leader | None:
        """The race's best, with how the race was run."""
        leader = self.race.best()
        if leader and self.conditions.rescored:
            leader["rescored"] = self.conditions.rescored
        if leader and self._constant_reward is not None:
            leader["constant_reward"] = self._constant_reward
        return leader
