"""From episodes to the figures of a result. Pure functions."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Mapping, NamedTuple, Sequence

import numpy as np
from scipy import special

from isaac_eval.store.records import BAD_ACTION_RATE, AlongClip, EarlyEnd, Spread, Statistics
from isaac_eval.task_spec import TaskSpec

ENDINGS = ("terminated", "timed out", "capped", "diverged")
RATES = ("fall_rate", "timeout_rate", "capped_rate", "diverged_rate")
DEFAULT_CAP = 27_000  # steps, for a task that has no limit of its own: half an hour of Atari


class Stretches(NamedTuple):
    """The task's `along_clip` metric, over equal stretches of each episode."""

    means: np.ndarray  # (episodes, stretches), and NaN where an episode had ended
    steps: int  # in each
    step_time: float


@dataclass(frozen=True, eq=False)
class Episodes:
    """Episodes that were played. Every array has one entry for each."""

    returns: np.ndarray
    lengths: np.ndarray
    endings: np.ndarray  # indices into ENDINGS
    metrics: Mapping[str, np.ndarray]
    can_fall: bool = True  # False only where the task says that nothing but time ends an episode
    limit: int | None = None  # the task's own, in steps
    task: TaskSpec = field(default_factory=TaskSpec)
    stretches: Stretches | None = None

    @classmethod
    def joined(cls, parts: Sequence[Episodes]) -> Episodes:
        names = dict.fromkeys(name for part in parts for name in part.metrics)
        stretches = [part.stretches for part in parts if part.stretches]
        return replace(
            parts[0],
            stretches=stretches[0]._replace(means=np.vstack([each.means for each in stretches])) if stretches else None,
            returns=np.concatenate([part.returns for part in parts]),
            lengths=np.concatenate([part.lengths for part in parts]),
            endings=np.concatenate([part.endings for part in parts]),
            metrics={
                name: np.concatenate([part.metrics.get(name, np.zeros(len(part.returns))) for part in parts])
                for name in names
            },
        )

    def part(self, rows: slice) -> Episodes:
        """Only these episodes."""
        return replace(
            self,
            stretches=self.stretches._replace(means=self.stretches.means[rows]) if self.stretches else None,
            returns=self.returns[rows],
            lengths=self.lengths[rows],
            endings=self.endings[rows],
            metrics={name: values[rows] for name, values in self.metrics.items()},
        )

    def count(self, ending: str) -> int:
        return int((self.endings == ENDINGS.index(ending)).sum())

    def rates(self) -> dict[str, np.ndarray]:
        """1 or 0 for each episode, by how it ended. One that diverged has not stayed up, so it is also a fall."""
        rates = {rate: (self.endings == index).astype(float) for index, rate in enumerate(RATES)}
        if "success_rate" in self.metrics:  # an episode that ends because it succeeded has not fallen
            rates["fall_rate"] *= self.metrics["success_rate"] == 0
        rates["fall_rate"] += rates["diverged_rate"]
        return rates

    def lost(self) -> np.ndarray:
        """Whether each fell or diverged."""
        return self.rates()["fall_rate"] > 0

    def cut_short(self) -> np.ndarray:
        """Whether eval.max_steps ended each before the task would have."""
        return (self.endings == ENDINGS.index("capped")) & (self.lengths < (self.limit or DEFAULT_CAP))

    def longest(self, cap: int | None = None) -> float:
        """The most steps that an episode could have lasted, as far as that is known."""
        if self.count("timed out") or self.count("capped"):
            return float(self.lengths.max())
        return float(max(self.lengths.max(), min(self.limit or math.inf, cap or math.inf)))

    def ended_early(self) -> np.ndarray | None:
        """Whether each was terminated or diverged. None where none was, and none can be."""
        early = np.isin(self.endings, [ENDINGS.index("terminated"), ENDINGS.index("diverged")])
        return early if self.can_fall or early.any() else None


def interval(mean: float, std: float, count: int) -> list[float] | None:
    """The 95% t-interval of a mean. One sample has none."""
    if count < 2:
        return None
    half = float(special.stdtrit(count - 1, 0.975)) * std / math.sqrt(count)
    return [mean - half, mean + half]


def clopper_pearson(hits: int, count: int, error: float) -> list[float]:
    """The exact interval of a share. Each end is wrong with a chance of `error` at most."""
    low = special.betaincinv(hits, count - hits + 1, error) if hits else 0.0
    return [float(low), float(special.betaincinv(hits + 1, count - hits, 1 - error)) if hits < count else 1.0]


def _std(values: np.ndarray) -> float:
    return float(values.std(ddof=1)) if values.min() < values.max() else 0.0


def _allowing_for_rare_endings(values: np.ndarray, ended_early: np.ndarray) -> list[float]:
    """A sample often holds too few of a rare ending, or none, and its t-interval is then both shifted and too narrow.

    So, in the manner of Agresti and Coull, the interval also spans those of the sample with one more episode: one that
    runs to the end, one that falls as the others did, or one that falls halfway.
    """
    whole, early = values[~ended_early], values[ended_early]
    further = [whole.mean(), whole.mean() / 2, *([early.mean()] if len(early) else [])] if len(whole) else []
    return _spanning(values, further)


def _spanning(values: np.ndarray, further: Sequence[float]) -> list[float]:
    """The span of the t-intervals of the sample, and of the sample with any one of these further values."""
    samples = [values, *(np.append(values, value) for value in further)]
    bounds = [bound for each in samples for bound in interval(float(each.mean()), _std(each), len(each)) or ()]
    return [min(bounds), max(bounds)]


def describe(values: np.ndarray, ended_early: np.ndarray | None = None) -> Spread:
    """The mean of a figure over episodes, its spread and its 95% interval."""
    mean, std = float(values.mean()), _std(values)
    bounds = interval(mean, std, len(values))
    if bounds and ended_early is not None:
        bounds = _allowing_for_rare_endings(values, ended_early)
    return {"mean": mean, "std": std, "min": float(values.min()), "max": float(values.max()), "ci95": bounds}


def describe_lengths(episodes: Episodes, cap: int | None = None) -> Spread:
    """As `describe`, but a length has known ends: the further episode lasts one step, or as long as any can."""
    lengths, longest = episodes.lengths.astype(float), episodes.longest(cap)
    spread = describe(lengths)
    if spread["ci95"]:
        ends = [end for end in (1.0, longest) if end < math.inf] if episodes.ended_early() is not None else []
        low, high = _spanning(lengths, ends)
        spread["ci95"] = [max(low, min(1.0, spread["min"])), min(high, longest)]
    return spread


def figures(episodes: Episodes, cap: int | None = None) -> Statistics:
    """The measured part of a line of results.jsonl. `cap` is eval.max_steps."""
    metrics = episodes.rates()
    metrics.update({name: values for name, values in episodes.metrics.items() if np.isfinite(values).all()})
    measured: Statistics = {
        "episodes": len(episodes.returns),
        "return": describe(episodes.returns, episodes.ended_early()),
        "length": describe_lengths(episodes, cap),
        "metrics": {name: float(values.mean()) for name, values in metrics.items()},
        "metrics_std": {name: _std(values) for name, values in metrics.items()},
        "capped": episodes.count("capped"),
        "diverged": episodes.count("diverged"),
        "return_quantiles": [float(f"{q:.6g}") for q in np.quantile(episodes.returns, np.linspace(0, 1, 21))],
        "warnings": cautions(episodes),
    }
    if episodes.stretches:
        measured["along_clip"] = _along_clip(episodes, episodes.stretches)
    return measured


def _along_clip(episodes: Episodes, stretches: Stretches) -> AlongClip:
    def rounded(values: np.ndarray) -> list[float]:
        return [float(f"{value:.3g}") for value in values]

    def seconds(steps: np.ndarray) -> list[float]:
        return (episodes.task.clip_start + steps * stretches.step_time).round(3).tolist()

    longest, size = episodes.lengths.max(), stretches.steps
    starts = np.arange(0, longest, size)
    means = stretches.means[:, : len(starts)]
    low, high = np.nanquantile(means, (0.1, 0.9), axis=0)
    lost = episodes.lengths[episodes.lost()]
    groups = [lost[(lost - 1) // size == stretch] for stretch in np.unique((lost - 1) // size)]
    middles = seconds(np.array([np.median(group) for group in groups]))
    ends: list[EarlyEnd] = [{"second": second, "episodes": len(group)} for second, group in zip(middles, groups)]
    return {
        "metric": episodes.task.along_clip,
        "span": seconds(np.array((0, episodes.limit or longest))),
        "seconds": seconds((starts + 1 + np.minimum(starts + size, longest)) / 2),
        "mean": rounded(np.nanmean(means, axis=0)),
        "low": rounded(low),
        "high": rounded(high),
        "ends": ends,
    }


def cautions(episodes: Episodes) -> dict[str, str]:
    """What a reader of this score should know, by kind."""
    total, found = len(episodes.returns), {}
    capped, diverged = episodes.count("capped"), episodes.count("diverged")
    if capped:
        found["capped"] = f"{capped} of {total} episodes were capped before they ended; eval.max_steps sets the cap."
    if bad_actions := int(np.sum(episodes.metrics.get(BAD_ACTION_RATE, 0))):
        found["diverged"] = f"The actions were not finite in {bad_actions} of {total} episodes; each is a fall."
    elif diverged:
        found["diverged"] = f"The physics diverged in {diverged} of {total} episodes; each is a fall at that step."
    if total == 1:
        found["no_interval"] = "One episode gives no interval; raise eval.episodes."
    elif np.ptp(episodes.returns) <= 1e-9 * np.abs(episodes.returns).max():
        found["identical"] = (
            f"All {total} episodes have the same return, so the interval means nothing. "
            "If the start is fixed, vary it, or sample actions with eval.deterministic=False."
        )
    return found


@dataclass
class Pool:
    """The count, mean and spread of several batches taken together."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0  # of deviations from the mean

    def add(self, count: int, mean: float, std: float) -> None:
        total, shift = self.count + count, mean - self.mean
        self.squares += std**2 * (count - 1) + shift**2 * self.count * count / total
        self.mean += shift * (count / total)
        self.count = total

    @property
    def variance(self) -> float:
        return self.squares / (self.count - 1) if self.count > 1 else math.inf

    @property
    def error(self) -> float:
        return math.sqrt(self.variance / self.count)


class Durations:
    """The median, to two digits, and the worst of any number of them, in bounded memory."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()
        self._worst = 0.0

    def add(self, seconds: float) -> None:
        self._counts[float(f"{seconds:.2g}")] += 1
        self._worst = max(self._worst, seconds)

    def describe(self) -> dict[str, float] | None:
        if not self._counts:
            return None
        values, counts = zip(*sorted(self._counts.items()))
        reached = np.cumsum(counts)
        low, high = (values[np.searchsorted(reached, reached[-1] / 2, side)] for side in ("left", "right"))
        return {"median": min((low + high) / 2, self._worst), "worst": self._worst}


def separation_needed(entrants: int) -> float:
    """How many standard errors must lie between two of this many before they count as different.

    Bonferroni over all pairs, since the leader is the luckiest of them; never under 3, since we look many times.
    """
    return max(3.0, float(-special.ndtri(0.05 / max(1, entrants * (entrants - 1)))))
