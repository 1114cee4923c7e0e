"""Why does it play worse than it trained? Observations unlike training's, and scores that collapse.

tools/measure_diagnosis.py shows what a change of the thresholds does, and docs/methods.md has its figures.
"""

from __future__ import annotations

import bisect
import math
from typing import TYPE_CHECKING, Iterable, Iterator, NamedTuple, Sequence

import numpy as np

from isaac_eval.store.records import FarObservation, Played, Result, ScoreLine, is_nominal_score

if TYPE_CHECKING:
    from torch import Tensor

    from isaac_eval.formats.checkpoint import Checkpoint, Normaliser
    from isaac_eval.rollout.statistics import Episodes
    from isaac_eval.rollout.stepper import Slot, Stepper

OBSERVATIONS, COLLAPSE = "observations", "collapse"  # the kinds of warning

_EPSILON = 1e-5  # as much as a normaliser adds to the variance
_STRIDE = 8  # steps
_MAX_ROWS, _MAX_LOOKS, _MIN_SAMPLES = 64, 256, 32
_STEPS_AN_EPOCH = 16  # a short horizon
_FAR = 3.5  # training's standard deviations, as a root mean square
_OUTLIER = 10.0  # no sample counts for more, so that a rare spike decides nothing
_FAINT, _FAINT_GROUP, _LIVELY = 0.25, 6, 0.7
_NAMED, _RECORDED = 4, 12


class ObservationCheck:
    """A RolloutObserver. It copies a few rows on the device now and then, and reads them back only after the play."""

    def __init__(self, checkpoint: Checkpoint, stepper: Stepper) -> None:
        self._normaliser = checkpoint.normaliser
        self._names = stepper.env.spec.observation_names
        self._clip = stepper.policy.clip
        # A young normaliser has never seen the later part of an episode.
        self._last_step = (_STEPS_AN_EPOCH * checkpoint.epoch or math.inf) if self._normaliser else -1
        self._observations: list[Tensor] = []
        self._alive: list[Tensor] = []

    def see(self, slot: Slot, step: int) -> None:
        if step % _STRIDE or step > self._last_step or len(self._alive) >= _MAX_LOOKS:
            return
        observation, alive = slot.observation, slot.alive
        if not isinstance(observation, dict):
            if alive.shape[0] > _MAX_ROWS:
                observation, alive = observation[:_MAX_ROWS], alive[:_MAX_ROWS]
            self._observations.append(observation.clone())
            self._alive.append(alive.clone())

    def round_ended(self, episodes: Episodes) -> None:
        pass

    def observations(self) -> np.ndarray | None:
        """(samples, width), as the policy clips them. None if there are too few to compare."""
        if not self._alive:
            return None
        import torch

        seen = torch.cat(self._observations)[torch.cat(self._alive)]
        if len(seen) < _MIN_SAMPLES or not seen.is_floating_point():
            return None
        return seen.clamp_(-self._clip, self._clip).cpu().numpy()

    def annotate(self, played: Played) -> None:
        """Add `observations` and perhaps a warning to a line, if there was enough to compare."""
        if not self._normaliser or (seen := self.observations()) is None:
            return
        found = far_off(seen, self._normaliser, self._names)
        played["observations"] = {"of": seen.shape[1], "count": len(found), "far_off": found[:_RECORDED]}
        if found:
            played["warnings"][OBSERVATIONS] = _sentence(found)


def far_off(seen: np.ndarray, trained: Normaliser, names: Sequence[str] = ()) -> list[FarObservation]:
    """Of (samples, width) observations, those unlike training's, the furthest first."""
    columns = np.ascontiguousarray(seen.T)  # NumPy sums along rows several times faster
    with np.errstate(over="ignore"):
        scores = ((columns - trained.mean[:, None]) / trained.std[:, None]).clip(-_OUTLIER, _OUTLIER)
    distance = np.sqrt(np.square(scores).mean(axis=1))
    suspects = [index for index in np.argsort(-distance, kind="stable") if distance[index] > _FAR]

    # A good policy makes some observations small, and a resting one all of them. So a scale that is too small shows
    # only as a whole group that is faint while the rest moves as it did in training.
    if len(columns) >= 2 * _FAINT_GROUP and np.median(scores.std(axis=1)) > _LIVELY:
        size = np.sqrt(np.square(columns, dtype=np.float64).mean(axis=1) + _EPSILON)
        faint = np.flatnonzero(size < _FAINT * np.hypot(trained.mean, trained.std))
        if len(faint) >= _FAINT_GROUP:
            suspects += [index for index in faint if index not in suspects]

    def entry(index: int) -> FarObservation:
        values = columns[index].astype(np.float64)
        return {
            "index": index,
            "name": names[index] if names else f"observation {index}",
            "mean": _rounded(values.mean()),
            "std": _rounded(values.std()),
            "trained_mean": _rounded(trained.mean[index]),
            "trained_std": _rounded(trained.std[index]),
        }

    return [entry(int(index)) for index in suspects]


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _sentence(found: Sequence[FarObservation]) -> str:
    named = "; ".join(
        "{name} is {mean:g} +- {std:g}, and was {trained_mean:g} +- {trained_std:g}".format(**entry)
        for entry in found[:_NAMED]
    )
    more = f"; and {len(found) - _NAMED} more" if len(found) > _NAMED else ""
    return (
        f"Observations are far from those of training: {named}{more}. "
        "Check their order, units and scale, and the task's settings."
    )


class _Point(NamedTuple):
    frame: int
    epoch: int
    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, score: Played) -> _Point:
        returns = score["return"]
        return cls(score["frame"], score["epoch"], returns["mean"], *(returns["ci95"] or (-math.inf, math.inf)))


def _falls(points: Iterable[_Point]) -> Iterator[tuple[_Point, _Point]]:
    """(peak, point) for each point that lost over half of the best before it, and of the climb to that.

    The untrained policy is no peak: standing still often earns more than the first attempts to walk.
    """
    peak, lowest, climb = None, math.inf, 0.0
    for point in points:
        if peak and peak[:2] < point[:2] and point.high < peak.low and peak.mean - point.mean > climb / 2:
            yield peak, point
        lowest = min(lowest, point.mean)
        if point[:2] != (0, 0) and (not peak or point.mean > peak.mean):
            peak, climb = point, max(abs(point.mean), point.mean - lowest)


def _collapsed(peak: _Point, point: _Point) -> str:
    return (
        f"The return collapsed, from {peak.mean:.4g} at epoch {peak.epoch} to {point.mean:.4g} at epoch {point.epoch}. "
        "If it does not recover, resume from the best, perhaps with a lower learning rate."
    )


def collapses(scores: Sequence[ScoreLine]) -> list[tuple[ScoreLine, str]]:
    """Of these nominal first scores, those that collapsed, each with its warning."""
    by_point = {_Point.of(score): score for score in scores}
    return [(by_point[point], _collapsed(peak, point)) for peak, point in _falls(sorted(by_point))]


class CollapseWatch:
    """Warns of collapses as scores come. They come in any order, so one often shows only with an older checkpoint."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._points = sorted(map(_Point.of, filter(is_nominal_score, results)))

    def annotate(self, score: Played) -> None:
        """Take in a nominal first score. Add to its warnings if it collapsed, or shows that a later one did."""
        new = _Point.of(score)
        bisect.insort(self._points, new)
        falls = [fall for fall in _falls(self._points) if new in fall]
        if falls:
            score["warnings"][COLLAPSE] = _collapsed(*falls[-1])
