"""What a release must meet, and whether a figure's interval shows that it does. Importing this loads no torch."""

from __future__ import annotations

import math
import re
from typing import Collection, NamedTuple, Sequence

import numpy as np
from scipy import special

from isaac_eval.errors import UsageError, suggest
from isaac_eval.results.axes import PREFIX, axis_named
from isaac_eval.rollout.statistics import DEFAULT_CAP, RATES, Episodes, clopper_pearson
from isaac_eval.settings import NOMINAL
from isaac_eval.store.records import BAD_ACTION_RATE
from isaac_eval.store.trial_records import Judgement, Outcome
from isaac_eval.store.working import diverges

PREFLIGHT = "preflight/"  # before a figure of the manoeuvres
_ERROR = 0.025  # on each side, over all the looks at one figure
_GROWS_WITH_TIME = re.compile(
    r"return|length|reward/.*"
)  # as does a task's quality: an episode that ends at once has 0
_ABOUT_ENDINGS = ("length", *RATES, BAD_ACTION_RATE, "success_rate")  # known, within bounds, of any episode
_UNSEEN_FALL = 4  # times its mean: how far off any other figure is taken to be in a fall, until one has been seen


class Requirement(NamedTuple):
    """A limit on one figure, under one scenario."""

    name: str  # as the user wrote it
    is_minimum: bool
    figure: str
    scenario: str
    limit: float

    @classmethod
    def parse(cls, name: str, limit: object, scenarios: Collection[str]) -> Requirement:
        """min.FIGURE, or min.SCENARIO.FIGURE; and max likewise."""
        side, _, figure = name.partition(".")
        if isinstance(limit, bool) or not isinstance(limit, (int, float)) or not math.isfinite(limit) or not figure:
            raise UsageError(
                f"{name}={limit} is no requirement. Write one as {side}.FIGURE=NUMBER, such as max.fall_rate=0.05."
            )
        scenario, figure = NOMINAL, re.sub(r"\b(margin|reward)\.", r"\1/", figure)
        before, word, rest = re.sub(r"^([\w-]+\.)?preflight\.", r"\1preflight/", figure).partition(PREFLIGHT)
        if word and "preflight" not in scenarios:
            figure = before + word + rest.replace(".", "/")
        if "." in figure:
            scenario, _, figure = figure.partition(".")
        if scenario not in scenarios:
            remedy = f"{suggest(scenario, scenarios)} eval.scenarios.{scenario}.KEY=VALUE defines one."
            raise UsageError(f"{name}: there is no scenario {scenario}. {remedy}")
        requirement = cls(name, side == "min", figure, scenario, float(limit))
        if requirement.axis:
            axis_named(requirement.axis, name)
        if figure.endswith("_rate") and not figure.startswith("reward/") and not 0 <= limit <= 1:
            raise UsageError(f"{name}={limit}: a rate is a share, from 0 to 1. For 5%, write 0.05.")
        return requirement

    @property
    def axis(self) -> str:
        """The axis, if the figure is a margin. Otherwise empty."""
        return self.figure[len(PREFIX) :] if self.figure.startswith(PREFIX) else ""

    @property
    def is_of_preflight(self) -> bool:
        return self.figure.startswith(PREFLIGHT)

    def verdict(self, bounds: Sequence[float]) -> Outcome:
        low, high = bounds
        worst, best = (
            (low - self.limit, high - self.limit) if self.is_minimum else (self.limit - high, self.limit - low)
        )
        return "passed" if worst >= 0 else "failed" if best < 0 else "undecided"

    def judgement(self, value: float, bounds: list[float], episodes: int) -> Judgement:
        verdict = self.verdict(bounds)
        return {
            "name": self.name,
            "limit": self.limit,
            "value": value,
            "ci95": bounds,
            "episodes": episodes,
            "verdict": verdict,
            "passed": verdict == "passed",
        }

    def judge(self, episodes: Episodes, look_count: int) -> Judgement:
        """How it comes out on these episodes. Raises UsageError if no number of such episodes could tell."""
        least, most = (float(values.mean()) for values in possible_values(self.figure, episodes))
        if self.verdict((least, most)) == "undecided":
            raise _capped(self.figure, episodes)
        judged = self.judgement(least, interval_of(self.figure, episodes, look_count), len(episodes.returns))
        if self.figure not in _ABOUT_ENDINGS and _diverge(episodes):  # then the figure is of a few steps, or made up
            return {**judged, "verdict": "failed", "passed": False}
        return judged


def looks(first: int, most: int) -> list[int]:
    """After how many episodes a figure is judged."""
    counts = [max(2, first)]
    while counts[-1] < most:
        counts.append(min(most, 2 * counts[-1]))
    return counts


def _diverge(episodes: Episodes) -> bool:
    return diverges({name: float(values.mean()) for name, values in {**episodes.rates(), **episodes.metrics}.items()})


def _capped(figure: str, episodes: Episodes) -> UsageError:
    return UsageError(
        f"eval.max_steps ended {episodes.cut_short().sum()} of {len(episodes.returns)} episodes before the task did, "
        f"so they do not show the {figure} of whole ones. Leave it out, or shorten the task's own episodes."
    )


def possible_values(figure: str, episodes: Episodes) -> tuple[np.ndarray, np.ndarray]:
    """The least and the most that the figure can be in each episode. They differ for one that was cut short."""
    known = {
        "return": episodes.returns,
        "length": episodes.lengths.astype(float),
        **episodes.rates(),
        **episodes.metrics,
    }
    if figure not in known:
        raise UsageError(f"This task reports no {figure}. {suggest(figure, [*known, f'{PREFIX}AXIS'])}")
    values, is_cut = known[figure], episodes.cut_short()
    if not np.isfinite(values).all():
        raise UsageError(f"{figure} is no finite number in some episodes, so it cannot be checked. Leave it out.")
    if figure == "capped_rate" or not is_cut.any():
        return values, values
    if figure not in _ABOUT_ENDINGS:
        raise _capped(figure, episodes)
    return values, np.where(is_cut, _possible_range(figure, episodes)[1], values)


def _possible_range(figure: str, episodes: Episodes) -> tuple[float, float]:
    if figure == "length":
        return 1.0, (episodes.limit or DEFAULT_CAP) if episodes.cut_short().any() else episodes.longest()
    if figure in _ABOUT_ENDINGS:
        return 0.0, 1.0
    metric = episodes.task.metric(figure)
    low, high = (metric.low, metric.high) if metric else (None, None)
    return -math.inf if low is None else low, math.inf if high is None else high


def interval_of(figure: str, episodes: Episodes, look_count: int) -> list[float]:
    """A 95% interval that still holds when it is one of so many looks, each of which may end the check."""
    (least, most), (floor, ceiling) = possible_values(figure, episodes), _possible_range(figure, episodes)
    low = _interval(figure, least, episodes, _ERROR / look_count)[0]
    high = _interval(figure, most, episodes, _ERROR / look_count)[1]
    return [max(low, min(floor, float(least.min()))), min(high, max(ceiling, float(most.max())))]


def _interval(figure: str, values: np.ndarray, episodes: Episodes, error: float) -> list[float]:
    """A mean's interval allows for rare falls, in the manner of Agresti and Coull: each end is that of the sample with
    a few more episodes at that extreme.
    """
    if figure.endswith("_rate") and np.isin(values, (0, 1)).all():
        return clopper_pearson(int(values.sum()), len(values), error)
    early, extremes = episodes.ended_early(), [values.min(), values.max()]
    if early is not None and (_GROWS_WITH_TIME.fullmatch(figure) or figure == episodes.task.quality):
        extremes.append(0.0)
    elif early is not None and not early.any():
        extremes += [0.0, (1 + _UNSEEN_FALL) * values.mean()]
    added, bounds = math.ceil(special.ndtri(error) ** 2 / 4), []
    for sign, extreme in ((-1, min(extremes)), (1, max(extremes))):
        sample = np.append(values, [extreme] * added)
        half = special.stdtrit(len(sample) - 1, 1 - error) * sample.std(ddof=1) / math.sqrt(len(sample))
        bounds.append(float(sample.mean() + sign * half))
    return bounds


def difference(own: Episodes, baseline: Episodes, look_count: int) -> tuple[float, list[float]]:
    """How far the mean return lies above the baseline's, and the interval of that."""
    means = own.returns.mean(), baseline.returns.mean()
    (own_low, own_high), (other_low, other_high) = (interval_of("return", each, look_count) for each in (own, baseline))
    gap = float(means[0] - means[1])
    below, above = (
        math.hypot(means[0] - own_low, other_high - means[1]),
        math.hypot(own_high - means[0], means[1] - other_low),
    )
    return gap, [gap - below, gap + above]
