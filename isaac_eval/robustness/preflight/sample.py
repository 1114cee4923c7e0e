"""A manoeuvre's figures over its episodes, with their intervals. Importing this loads no torch."""

from __future__ import annotations

import math
from typing import Mapping, NamedTuple, Sequence

import numpy as np
from scipy import special

from isaac_eval.robustness.preflight.figures import OF_JOINTS, OF_PARTS, Figure, Limits, foot_figures, joint_figures
from isaac_eval.rollout.statistics import clopper_pearson
from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.task_spec import Metric
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Manoeuvre

FALLS = Metric("fall_rate", "falls", "share", "lower", 0.0, 1.0)
WHOLE = ""  # in place of a joint or a foot, for a figure of the whole manoeuvre
ERROR = 0.025  # on each side of an interval


class Estimate(NamedTuple):
    """A figure, and its interval."""

    value: float
    low: float
    high: float


class Sample:
    """The figures of each episode of one manoeuvre, by joint or foot. Episodes can be added."""

    def __init__(self, manoeuvre: Manoeuvre, limits: Mapping[str, Limits]) -> None:
        self.manoeuvre = manoeuvre
        self.falls = 0
        self._limits = limits
        self._own = {metric.name: Figure(metric, "mean") for metric in manoeuvre.metrics}
        self._values: dict[tuple[str, str], dict[int, float]] = {}  # by figure and part, and then by episode
        self._rows: list[int] = []

    @property
    def episodes(self) -> int:
        return len(self._rows)

    def add(self, episodes: Sequence[Trajectory]) -> None:
        """Takes episodes that have played the scripts in turn, and each as often."""
        scripts = self.manoeuvre.scripts
        for index, episode in enumerate(episodes, self.episodes):
            own = {WHOLE: self.manoeuvre.measure(episode, scripts[index % len(scripts)])}
            for by_part in (own, joint_figures(episode, self._limits), foot_figures(episode)):
                for part, figures in by_part.items():
                    for name, value in figures.items():
                        self._values.setdefault((name, part), {})[index] = float(value)
            self._rows.append(len(episode.position))
            self.falls += episode.fell

    def parts(self, figure: str) -> list[str]:
        """The joints or the feet that have this figure."""
        return [part for name, part in self._values if name == figure]

    def comparable_parts(self, figure: str) -> list[str]:
        """Those among which the worst is sought. A wheel's target is a speed, so its first step is no angle."""
        if figure != "first_step":
            return self.parts(figure)
        return [part for part in self.parts(figure) if self._limits[part].motor["target"] == "position"]

    def estimate(self, figure: str, part: str = WHOLE, error: float = ERROR) -> Estimate | None:
        """None if no episode shows the figure, or if one never came to it."""
        if figure == FALLS.name:
            return Estimate(self.falls / self.episodes, *clopper_pearson(self.falls, self.episodes, error))
        by_episode = self._values.get((figure, part), {})
        episodes, values = np.array(list(by_episode), int), np.array(list(by_episode.values()))
        if not (values.size and np.isfinite(values).all()):
            return None
        metric, pooling = self._own[figure] if part == WHOLE else OF_PARTS[figure]
        scripts = episodes % len(self.manoeuvre.scripts)
        if pooling == "peak":
            value, low, high = _peak(values, scripts, error)
        elif pooling == "rms":
            squares = _mean(np.square(values), scripts, error, np.array(self._rows)[episodes])
            value, low, high = (math.sqrt(max(each, 0.0)) for each in squares)
        else:
            value, low, high = _mean(values, scripts, error, np.ones(len(values)))
        floor, ceiling = -math.inf if metric.low is None else metric.low, metric.high or math.inf
        if figure in OF_JOINTS:
            ceiling = self._limits[part].ceiling(figure)
        return Estimate(value, min(value, max(low, floor)), max(value, min(high, ceiling)))


def _scaled_deviation(values: np.ndarray, scripts: np.ndarray, error: float) -> float:
    """Student's t times the deviation among episodes of one script. The scripts differ on purpose, and not by luck."""
    groups = [values[scripts == script] for script in np.unique(scripts)]
    freedom = len(values) - len(groups)
    if not freedom:
        return math.inf
    deviation = math.sqrt(sum(np.square(group - group.mean()).sum() for group in groups) / freedom)
    return float(special.stdtrit(freedom, 1 - error)) * deviation


def _mean(values: np.ndarray, scripts: np.ndarray, error: float, weights: np.ndarray) -> Estimate:
    mean, half = (
        float(np.average(values, weights=weights)),
        _scaled_deviation(values, scripts, error) / math.sqrt(len(values)),
    )
    return Estimate(mean, mean - half, mean + half)


def _peak(values: np.ndarray, scripts: np.ndarray, error: float) -> Estimate:
    """The highest that was seen. Its interval reaches up to what one more episode of the hardest script may bring."""
    hardest = max((values[scripts == script] for script in np.unique(scripts)), key=lambda group: group.mean())
    further = float(hardest.mean()) + _scaled_deviation(values, scripts, error) * math.sqrt(1 + 1 / len(hardest))
    return Estimate(float(values.max()), float(values.max()), further)


def highest(estimates: Sequence[Estimate]) -> Estimate:
    """The highest of several figures. It lies below a limit only if the interval of each does."""
    return Estimate(*map(max, zip(*estimates)))


def lowest(estimates: Sequence[Estimate]) -> Estimate:
    """The lowest of several figures."""
    return Estimate(*map(min, zip(*estimates)))
