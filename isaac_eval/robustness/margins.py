"""Measures margins: all axes advance together, and the levels of each round play side by side."""

from __future__ import annotations

import itertools
from typing import Callable, Sequence

from isaac_eval.envs.protocol import Env, Instrumented, Pushable, Visible, ability
from isaac_eval.errors import UsageError
from isaac_eval.results.axes import Axis
from isaac_eval.robustness.giving_up import lost, shows_giving_up
from isaac_eval.robustness.loss_curves import LOSS
from isaac_eval.robustness.margin_search import MarginSearch
from isaac_eval.robustness.requirements import Requirement
from isaac_eval.robustness.trials import Sample, Trials
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.scenarios import apply_scenario
from isaac_eval.rollout.statistics import Episodes, clopper_pearson, figures
from isaac_eval.settings import Scenario
from isaac_eval.store.trial_records import Judgement, Margin
from isaac_eval.store.working import why_not_working

_UNDISTURBED = 64  # episodes at a time, until it is clear on which side of the line they are
_MOST_UNDISTURBED = 256
_CONFIDENCE = 0.98  # of each look at a limit, since there may be several
_EARLY_CONFIDENCE = 0.998  # of one before the limit itself has been played, which leans on the curve's shape
_NOMINAL = Scenario()


def obstacle(axis: Axis, evaluator: Evaluator, base: Scenario = _NOMINAL) -> str:
    """Why this axis cannot be measured here, or empty."""
    env, harshest = evaluator.stepper().env, axis.scenario(axis.harshest, base)
    if not env.spec.can_fall:
        return "nothing but time ends an episode of this task"
    if evaluator.is_capped:
        return "eval.max_steps ends episodes before the task does, so they do not show whether they would fall"
    if axis.name == "terrain":
        return _terrain_obstacle(env, base)
    if axis.setting in base.changes():
        return f"a margin starts from no disturbance, and the scenario sets {axis.setting}"
    try:
        apply_scenario(env, axis.name, harshest)
    except UsageError:
        return "this simulator cannot apply it to this task"
    return missed_push(harshest, evaluator)


def _terrain_obstacle(env: Env, base: Scenario) -> str:
    visible = ability(env, Visible)
    if not visible or not ability(env, Instrumented):
        return (
            "only a task that is rebuilt with robot=, or one of legged_gym's kind with PD motors, can be given terrain"
        )
    if not ability(env, Pushable):
        return "the robot's base is fixed"
    if visible.scene().ground or base.task.keys() & {"terrain", "terrain_height"}:
        return "a margin starts from flat ground, and this ground is not flat"
    return ""


def missed_push(scenario: Scenario, evaluator: Evaluator) -> str:
    """Says so if episodes are too short to feel a push of this scenario, so that any policy would survive it."""
    steps = evaluator.max_steps()
    if not scenario.push or scenario.task or steps > round(scenario.push_seconds / evaluator.spec.step_time):
        return ""
    return f"episodes end by the time of the first push, at {scenario.push_seconds:g} s"


class Margins:
    """The search for one policy's margins on these axes, each on top of the scenario `base`.

    `undisturbed` gives the first so many episodes under `base`, for a caller that needs them too.
    """

    def __init__(
        self,
        trials: Trials,
        axes: Sequence[Axis],
        base: Scenario = _NOMINAL,
        undisturbed: Callable[[int], Episodes] | None = None,
    ) -> None:
        self._trials, self._base = trials, base
        undisturbed = undisturbed or Sample(trials, base).of
        for episodes in range(_UNDISTURBED, _MOST_UNDISTURBED + 1, _UNDISTURBED):
            played = undisturbed(episodes)
            losses = int(lost(played).sum())
            if losses <= LOSS * episodes and why_not_working(figures(played), played.task, None):
                losses = episodes
            low, high = clopper_pearson(losses, episodes, 0.025)
            if not low < LOSS < high:
                break
        self.undisturbed = episodes, losses
        self.fails_undisturbed = losses > LOSS * episodes
        step, plateau = 1000 * trials.env.spec.physics_step, float(shows_giving_up(played).mean()) or 1.0
        self._searches = {
            axis.name: MarginSearch(axis, self.undisturbed, step if axis.name == "delay" else 0.0, plateau)
            for axis in axes
        }

    def measure(
        self,
        is_enough: Callable[[MarginSearch], bool] = lambda search: False,
        progress: Callable[[int, Sequence[str]], None] = lambda round, axes: None,
    ) -> dict[str, Margin]:
        """Searches each axis until it `is_enough`, and by default for all rounds, as margins that are compared need.

        `progress` is told each round's number, from 1, and its axes.
        """
        for round in () if self.fails_undisturbed else itertools.count(1):
            searches = self._searches.values()
            planned = [(search, *level) for search in searches for level in search.next_levels(is_enough)]
            if not planned:
                break
            progress(round, list(dict.fromkeys(search.axis.name for search, _, _ in planned)))
            self._play(planned)
        return {name: self.margin(name) for name in self._searches}

    def judge(self, requirement: Requirement, counts: Sequence[int]) -> Judgement:
        """How a limit on a margin comes out. While it is undecided after the search, each of `counts` is played too."""
        search = self._searches[requirement.axis]

        def is_decided(confidence: float) -> bool:
            return requirement.verdict(search.margin(confidence)["interval"]) != "undecided"

        self.measure(lambda _: is_decided(_EARLY_CONFIDENCE))
        for count in () if self.fails_undisturbed or is_decided(_EARLY_CONFIDENCE) else counts:
            self._play([(search, *level) for level in search.levels_to_test(requirement.limit, count)])
            if is_decided(_CONFIDENCE):
                break
        margin = self.margin(requirement.axis, _CONFIDENCE)
        episodes = sum(level["episodes"] for level in margin["levels"])
        judgement = requirement.judgement(margin["value"], margin["interval"], episodes)
        return {**judgement, "verdict": "failed", "passed": False} if self.fails_undisturbed else judgement

    def _play(self, planned: Sequence[tuple[MarginSearch, float, int]]) -> None:
        trials = [(search.axis.scenario(level, self._base), count) for search, level, count in planned]
        for (search, level, count), episodes in zip(planned, self._trials.play_for_losses(trials)):
            search.add(level, count, int(lost(episodes).sum()))

    def margin(self, name: str, confidence: float = 0.95) -> Margin:
        search = self._searches[name]
        return search.no_margin() if self.fails_undisturbed else search.margin(confidence)
