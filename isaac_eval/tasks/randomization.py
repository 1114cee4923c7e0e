"""Each env's own friction, mass and motor strength in training."""

from __future__ import annotations

import math
from typing import Mapping, NamedTuple

import numpy as np

from isaac_eval.errors import UsageError, suggest

_MOST_GROUPS = 64  # each costs a copy of the model while it is set up


class Scales(NamedTuple):
    """Multiples of a model's nominal values."""

    friction: float = 1.0
    mass: float = 1.0
    motor: float = 1.0


def draw_scales(ranges: Mapping[str, tuple[float, float]], num_envs: int, seed: int) -> list[tuple[slice, Scales]]:
    """Groups of envs, each with its multiples of the nominal values. None if there are no ranges."""
    for name, bounds in ranges.items():
        if name not in Scales._fields:
            raise UsageError(f"Training cannot scale {name!r}. {suggest(str(name), Scales._fields)}")
        if np.shape(bounds) != (2,) or not 0 < bounds[0] <= bounds[1] < math.inf:
            raise UsageError(f"The training scale of {name} is {bounds!r}. Give two rising multiples above 0.")
    random = np.random.default_rng(seed % 2**64)
    edges = np.linspace(0, num_envs, min(num_envs, _MOST_GROUPS) + 1).round().astype(int).tolist()
    return [
        (slice(start, stop), Scales(**{name: float(random.uniform(*ranges[name])) for name in sorted(ranges)}))
        for start, stop in zip(edges, edges[1:] if ranges else ())
    ]
