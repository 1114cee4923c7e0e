"""What a user must know before trusting the best. Each function gives a caveat's note, or "" if it does not apply.

docs/methods.md states the rules.
"""

from __future__ import annotations

import math
from typing import Callable, Collection, Mapping

from isaac_eval.settings import EPISODE_LIMIT, NOMINAL
from isaac_eval.store.records import LineSettings
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.terminal import number

OWED = "Scores or retests are still owed, so another checkpoint may be better."

_FINISH = " Unless a scorer is still running, finish with: "
_STRESS_LOSS = 0.5  # of the return, or of the episodes
# PhysX's policies that work in MuJoCo lose about a tenth of their return there, and those that do not, over half.
_TRANSFER_LOSS = 0.4
_NEARLY_ALL = 0.75


def incomplete(cause: str, command: str) -> str:
    """The note that work is owed: a sentence on the `cause`, and the command that finishes the work."""
    return cause + _FINISH + command


def transfer(scores: Collection[ScorePoint], logged: Collection[float], settings: LineSettings, own: str) -> str:
    """The note that the policy does not work in a simulator that stands in for its own.

    `logged` is what training logged for those of the scored checkpoints that tell, in the simulator `own`.

    The highest on each side are compared: where the strong checkpoints fail, the best may be one that was always weak.
    """
    if not (scores and logged):
        return ""
    top, trained = max(scores, key=lambda score: score.mean), max(logged)
    is_cut_short = settings["max_steps"] or any(map(EPISODE_LIMIT.search, settings["task_overrides"]))
    if is_cut_short and top.fall_rate < 0.5:  # then a lower return may only mean less time
        return ""
    if top.high >= trained or not _has_lost(_TRANSFER_LOSS, trained, top.mean, min(logged)):
        return ""
    return (
        f"The policy does not work in this stand-in for {own}: no checkpoint scores above {number(top.mean)} here, "
        f"where training logged {number(trained)}. These scores do not tell which is best, so judge the run in {own}."
    )


def falls_unlike_training(
    scores: Collection[ScorePoint], trained_length: Callable[[ScorePoint], float | None], settings: LineSettings
) -> str:
    """The note that a rebuilt task's policy falls where training's did not. Their returns do not compare."""
    if not scores or any(key.startswith("terrain") for key in settings["task_overrides"]):
        return ""
    last = max(scores)
    if last.fall_rate < _NEARLY_ALL:
        return ""
    fell, trained = f"{last.fall_rate:.0%} of the episodes of epoch {last.epoch} fall in MuJoCo", trained_length(last)
    if trained is None:
        all_fall = all(score.fall_rate >= _NEARLY_ALL for score in scores)
        return f"{fell}. If it worked in training, these scores do not tell which is best." if all_fall else ""
    if trained < max(settings["rebuilt"]["episode_steps"] / 2, 2 * last.length):
        return ""
    return f"{fell}, where training's lasted {trained:.0f} steps. These scores do not tell which is best."


def stress(best: Mapping[str, ScorePoint], changes: Mapping[str, Mapping[str, object]], lowest: float) -> str:
    """The note that the best fails a scenario.

    `best` and `changes` go by scenario. `lowest` is the lowest nominal score of the run.
    """
    nominal = best.get(NOMINAL)
    if not nominal:
        return ""
    failed = [
        f"{name} (return {number(score.mean)}, {score.fall_rate:.0%} falls)"
        for name, score in best.items()
        if _fails(score, nominal, lowest, "task" in changes[name])
    ]
    if not failed:
        return ""
    return (
        f"The best collapses under {' and '.join(failed)}, against a return of {number(nominal.mean)} and "
        f"{nominal.fall_rate:.0%} falls without a scenario. If it must cope with that, train it under such conditions, "
        "or choose by the worst case with eval.rank_by=worst."
    )


def _fails(score: ScorePoint, nominal: ScorePoint, lowest: float, changes_task: bool) -> bool:
    if score.episodes < 2 or score.mean >= nominal.mean:
        return False
    rise = score.fall_rate - nominal.fall_rate
    error = math.sqrt(sum(each.fall_rate * (1 - each.fall_rate) / each.episodes for each in (score, nominal)))
    # Other task settings may give shorter episodes on purpose, so those returns are compared step for step.
    scale = max(1.0, nominal.length / max(1.0, score.length)) if changes_task else 1.0
    earns_less = score.high * scale < nominal.low and _has_lost(_STRESS_LOSS, nominal.mean, score.mean * scale, lowest)
    return earns_less or (rise > _STRESS_LOSS and rise > 1.96 * error)


def _has_lost(share: float, before: float, after: float, lowest: float) -> bool:
    """A share of the return says little near zero or below it. The climb from the run's lowest then sets the scale."""
    return before - after > share * max(abs(before), before - lowest)
