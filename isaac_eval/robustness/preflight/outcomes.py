"""Turns the episodes of one round into the figures that preflight.json holds. Importing this loads no torch."""

from __future__ import annotations

import math
from typing import Iterable, Mapping, Sequence, cast

from isaac_eval.robustness.preflight.figures import OF_FEET, OF_JOINTS, OF_PARTS, Figure
from isaac_eval.robustness.preflight.sample import FALLS, Estimate, Sample, highest
from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.store.preflight import Figures, Label, Played, Worst


def played(sample: Sample, episodes: Sequence[Trajectory]) -> Played:
    """The figures of one manoeuvre."""
    manoeuvre = sample.manoeuvre
    own = {metric.name: sample.estimate(metric.name) for metric in (FALLS, *manoeuvre.metrics)}
    for figure in manoeuvre.highlights:
        estimates = list(_by_place([sample], figure).values())
        own[figure] = highest(estimates) if estimates else None
    record = {
        "summary": manoeuvre.summary,
        "episodes": sample.episodes,
        **{name: each.value if each else None for name, each in own.items()},
        "ci95": {name: _interval(each) for name, each in own.items()},
        "joints": _by_part(sample, OF_JOINTS),
        "feet": _by_part(sample, OF_FEET),
        "sweeps": manoeuvre.sweeps(episodes),
    }
    return cast(Played, record)


def _interval(estimate: Estimate | None) -> list[float] | None:
    return [estimate.low, estimate.high] if estimate and all(map(math.isfinite, estimate)) else None


def _by_part(sample: Sample, figures: Mapping[str, Figure]) -> dict[str, Figures]:
    by_part: dict[str, Figures] = {}
    for figure in figures:
        for part in sample.parts(figure):
            if estimate := sample.estimate(figure, part):
                by_part.setdefault(part, {})[figure] = estimate.value
    return by_part


def _by_place(samples: Iterable[Sample], figure: str) -> dict[tuple[str, str], Estimate]:
    """A figure of the joints or the feet, by manoeuvre and part."""
    return {
        (sample.manoeuvre.name, part): estimate
        for sample in samples
        for part in sample.comparable_parts(figure)
        if (estimate := sample.estimate(figure, part))
    }


def worst(samples: Sequence[Sample]) -> dict[str, Worst]:
    """For each figure of the joints and the feet that is better low: the highest, and where that is."""
    found: dict[str, Worst] = {}
    for figure in (name for name, each in OF_PARTS.items() if each.metric.better):
        if places := _by_place(samples, figure):
            manoeuvre, part = max(places, key=lambda place: places[place].value)
            value, low, high = highest(list(places.values()))
            found[figure] = {"value": value, "ci95": [low, high], "manoeuvre": manoeuvre, "part": part}
    return found


def labels(samples: Iterable[Sample]) -> dict[str, Label]:
    """What each figure is called, so that no output need know one by name."""
    own = (metric for sample in samples for metric in sample.manoeuvre.metrics)
    metrics = (FALLS, *(each.metric for each in OF_PARTS.values()), *own)
    return {metric.name: {"label": metric.label, "unit": metric.unit} for metric in metrics}
