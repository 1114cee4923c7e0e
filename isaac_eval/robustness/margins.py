"""Measures margins: all axes advance together, and the levels of each round play side by side."""

from __future__ import annotations

import itertools
from typing import Callable, Sequence

import numpy as np

from isaac_eval.envs.protocol import Env, Instrumented, Pushable, Visible, ability
from isaac_eval.errors import UsageError
from isaac_eval.results.axes import Axis
from isaac_eval.robustness.margin_search import LOSS, MarginSearch
from isaac_eval.robustness.trials import Trials
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.scenarios import apply_scenario
from isaac_eval.rollout.statistics import Episodes, clopper_pearson, figures
from isaac_eval.settings import Scenario
from isaac_eval.store.trial_records import Margin
from isaac_eval.store.working import least_quality, why_not_working

_UNDISTURBED = 64  # episodes at a time, until it is clear on which side of the line they are
_MOST_UNDISTURBED = 256
_TELLING = 0.6  # an episode's idle quality, above which one disturbed robot cannot be told from one that has given up
_NOMINAL = Scenario()


def lost(episodes: Episodes) -> np.ndarray:
    """Whether each episode is lost: it fell, or the robot stayed up and gave up its task.

    Each is judged alone, since the margin's interval takes them to be independent.
    """
    metrics, task, is_telling = episodes.metrics, episodes.task, _shows_giving_up(episodes)
    if not is_telling.any():
        return episodes.lost()
    return episodes.lost() | (is_telling & (metrics[task.quality] < least_quality(metrics[task.idle_quality])))


def _shows_giving_up(episodes: Episodes) -> np.ndarray:
    """Whether each episode asks enough of a robot to show if it has given up."""
    return episodes.metrics.get(episodes.task.idle_quality, np.ones(len(episodes.returns))) < _TELLING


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
    """The search for one policy's margins on these axes, each on top of the scenario `base`."""

    def __init__(self, trials: Trials, axes: Sequence[Axis], base: Scenario = _NOMINAL) -> None:
        self._trials, self._base = trials, base
        played: list[Episodes] = []
        while _UNDISTURBED * len(played) < _MOST_UNDISTURBED:
            played += trials.play([(base, _UNDISTURBED)])
            joined = Episodes.joined(played)
            episodes, losses = len(joined.returns), int(lost(joined).sum())
            if losses <= LOSS * episodes and why_not_working(figures(joined), joined.task, None):
                losses = episodes
            low, high = clopper_pearson(losses, episodes, 0.025)
            if not low < LOSS < high:
                break
        self.undisturbed = episodes, losses
        self.fails_undisturbed = losses > LOSS * episodes
        step, plateau = 1000 * trials.env.spec.physics_step, float(_shows_giving_up(joined).mean()) or 1.0
        self._searches = {
            axis.name: MarginSearch(axis, self.undisturbed, step if axis.name == "delay" else 0.0, plateau)
            for axis in axes
        }

    def measure(self, progress: Callable[[int], None] = lambda round: None) -> dict[str, Margin]:
        for round in () if self.fails_undisturbed else itertools.count():
            planned = [(search, *level) for search in self._searches.values() for level in search.next_levels()]
            if not planned:
                break
            progress(round)
            self._play(planned)
        return {name: self.margin(name) for name in self._searches}

    def refine(self, name: str, episodes: int) -> None:
        search = self._searches[name]
        self._play([(search, *level) for level in search.levels_for((0.07, 0.14), episodes // 2)])

    def _play(self, planned: Sequence[tuple[MarginSearch, float, int]]) -> None:
        played = self._trials.play(
            [(search.axis.scenario(level, self._base), count) for search, level, count in planned]
        )
        for (search, level, count), episodes in zip(planned, played):
            search.add(level, count, int(lost(episodes).sum()))

    def margin(self, name: str, confidence: float = 0.95) -> Margin:
        search = self._searches[name]
        return search.no_margin() if self.fails_undisturbed else search.margin(confidence)
