"""Plays a stored score again, where equal settings do not prove that the task is still the same."""

from __future__ import annotations

import functools
import logging
import math
from typing import NamedTuple, Sequence

from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.results.older.scores import predates_collapses
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.loop import Pause
from isaac_eval.rollout.statistics import Pool, figures
from isaac_eval.store.records import Idle, ScoreLine, Statistics
from isaac_eval.terminal import number

log = logging.getLogger(__name__)

_ROUNDING = 1e-6
_BEYOND_LUCK = 3.3  # standard errors: a false alarm in a thousand starts, for each figure


class Finding(NamedTuple):
    """Whether a stored score still holds."""

    holds: bool
    idle: Idle | None = None  # what doing nothing earns, if the stored scores lack that and the new episodes tell


class Recheck:
    """Tells whether a set of stored scores still holds. `always` is for an env whose settings we cannot see."""

    def __init__(self, evaluator: Evaluator, pause: Pause, always: bool) -> None:
        self._evaluator = evaluator
        self._pause = pause
        self._always = always

    def is_due(self, newest: ScoreLine, idle: Idle | None) -> bool:
        """Whether the set with this score has to be checked. An older set gets its idle figure by passing."""
        return self._always or (predates_collapses(newest) and not idle)

    def of(self, stored: ScoreLine, checkpoint: Checkpoint) -> Finding:
        """Plays this nominal first score again, from the same seed."""
        evaluator, task = self._evaluator, self._evaluator.spec.task
        weights = evaluator.verify(checkpoint)

        @functools.lru_cache
        def played(attempt: int) -> Statistics:
            return figures(evaluator.play(weights, stored["episodes"], stored["episode_seed"], pause=self._pause))

        again = played(1)
        if _is_same(stored, again):
            holds = True
        elif predates_collapses(stored):  # perhaps on another machine, whose rounding differs
            holds = again["metrics"]["fall_rate"] <= stored["metrics"]["fall_rate"] and _is_alike(stored, [again])
        elif stored["settings"].get("num_envs") == evaluator.spec.num_envs and _is_same(again, played(2)):
            holds = False  # the env repeats itself, so any difference is a change
        else:
            holds = _is_alike(stored, [again, played(2)])
        if not holds:
            log.warning(
                "The score of %s does not repeat: a return of %s with %.0f%% falls is now %s with %.0f%%. %s, "
                "so every checkpoint is scored again.",
                stored["checkpoint"],
                *(number(stored["return"]["mean"]), 100 * stored["metrics"]["fall_rate"]),
                *(number(again["return"]["mean"]), 100 * again["metrics"]["fall_rate"]),
                "A collapse now counts as a fall" if predates_collapses(stored) else "The task has changed",
            )
            return Finding(False)
        if task.idle_quality not in again["metrics"]:
            return Finding(True)
        means = {task.quality: again["metrics"][task.idle_quality]}
        return Finding(True, {"episodes": again["episodes"], "means": means, "stds": {}})


def _is_same(one: Statistics, other: Statistics) -> bool:
    returns, others = one["return"], other["return"]
    slack = _ROUNDING * max(abs(returns["min"]), abs(returns["max"]))
    pairs = [(returns["mean"], others["mean"]), (returns["std"], others["std"])]
    ends = [(each["length"]["mean"], each["metrics"]["fall_rate"]) for each in (one, other)]
    return all(abs(first - second) <= slack for first, second in pairs) and ends[0] == ends[1]


def _is_alike(stored: Statistics, replays: Sequence[Statistics]) -> bool:
    """Whether luck explains the difference in the mean return, and in the mean length."""
    for figure in ("return", "length"):
        before, now = Pool(), Pool()
        for pool, line in ((before, stored), *((now, each) for each in replays)):
            pool.add(line["episodes"], line[figure]["mean"], line[figure]["std"])
        # Either sample may lack a rare fall that the other has, so the wider spread stands for both.
        error = math.sqrt(max(before.variance, now.variance) * (1 / before.count + 1 / now.count))
        if abs(before.mean - now.mean) > _BEYOND_LUCK * error + _ROUNDING * abs(before.mean):
            return False
    return True
