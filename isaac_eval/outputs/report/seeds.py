"""What holds across seeds: runs that were trained alike, their interquartile mean, and its interval."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Sequence

import numpy as np
from scipy import special

from isaac_eval.outputs.report.grouping import differences, grouped
from isaac_eval.outputs.report.runs import ScoredRun

MIN_RUNS = 3  # for an interval over runs
# The usual 0.975 is exact for normal scores. Seeds' scores are skewed, and it then covers as little as 89%.
_QUANTILE = 0.99


@dataclass(frozen=True)
class Recipe:
    """Runs that were trained alike but for the seed."""

    differences: dict[str, object]  # from the other recipes of its ranking
    runs: list[ScoredRun]
    iqm: float
    ci95: list[float] | None  # over runs

    @property
    def repeats_a_seed(self) -> bool:
        seeds = [run.seed for run in self.runs if run.seed is not None]
        return len(set(seeds)) < len(seeds)


def recipes(runs: Sequence[ScoredRun]) -> list[Recipe]:
    """The runs whose configs tell how they were trained, by recipe, the best first. Empty unless one has several."""
    groups = grouped([run for run in runs if run.is_recipe_known], lambda run: run.recipe)
    if all(len(group) == 1 for group in groups):
        return []
    found = [
        Recipe(own, group, interquartile_mean([run.measure.mean for run in group]), _interval_of(group))
        for group, own in zip(groups, differences([group[0].recipe for group in groups]))
    ]
    return sorted(found, key=lambda recipe: -runs[0].rank_by.sign * recipe.iqm)


def interquartile_mean(values: Sequence[float]) -> float:
    """The mean without the lowest and the highest quarter (rounded down)."""
    cut = len(values) // 4
    return float(np.sort(values)[cut : len(values) - cut].mean())


def interval_over_runs(values: Sequence[float]) -> list[float] | None:
    """An interval of the interquartile mean that covers it 95% of the time or more.

    It is the wider of two t-intervals. Yuen's is the one for a trimmed mean, but is blind to seeds that fail, since it
    trims them. Student's sees those. A bootstrap is no use here: with three runs it covers 75%.
    """
    count, cut = len(values), len(values) // 4
    if count < MIN_RUNS:
        return None
    ordered, kept = np.sort(values), count - 2 * cut
    winsorised = ordered.clip(ordered[cut], ordered[-1 - cut])
    yuen = special.stdtrit(kept - 1, _QUANTILE) * math.sqrt(winsorised.var() * count / (kept * (kept - 1)))
    student = special.stdtrit(count - 1, _QUANTILE) * ordered.std(ddof=1) / math.sqrt(count)
    middle, half = interquartile_mean(values), float(max(yuen, student))
    return [middle - half, middle + half]


def _interval_of(runs: Sequence[ScoredRun]) -> list[float] | None:
    """Runs are scored from the same starts, so more of them do not lessen the error that those few starts cause."""
    over_runs = interval_over_runs([run.measure.mean for run in runs])
    if not over_runs:
        return None
    lows, highs = zip(*(run.measure.ci95 or [run.measure.mean] * 2 for run in runs))
    least, most = runs[0].possible_range
    low, high = min(over_runs[0], interquartile_mean(lows)), max(over_runs[1], interquartile_mean(highs))
    return [max(least, low), min(most, high)]
