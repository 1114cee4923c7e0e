"""Which levels of one axis to play next, and the margin that their episodes give. It plays nothing itself.

Survival is modelled as a logistic curve in the logarithm of the strength, below a ceiling. The posterior of the level
at which that curve passes 90% is worked out on a grid. docs/will-it-survive.md has the method.
"""

from __future__ import annotations

import math
from collections import defaultdict

import numpy as np
from scipy import special

from isaac_eval.store.axes import Axis
from isaac_eval.store.records import Margin

LOSS = 0.1  # the share of episodes that may end early at the margin

_SPAN = 1000  # between the mildest and the harshest strength that is searched
_WIDTHS = np.geomspace(0.02, 0.8, 14)  # of the curve, in the logarithm of the strength
_FLOORS = np.array([0.0005, 0.004, 0.01, 0.02, 0.035, 0.05, 0.07, 0.09])  # the loss with no disturbance
_STRAY = 0.01  # of episodes survive however harsh the level, so that one lucky one does not bend the curve
# Each round after the first: the losses whose levels it plays, and the episodes for each.
_ROUNDS = (((0.15, 0.6), 12), ((0.15, 0.5), 16), ((0.1, 0.3), 48), ((0.1, 0.2), 64))
_FIRST_LEVELS, _FIRST_EPISODES = 4, 6


class MarginSearch:
    """`undisturbed` is (episodes, how many ended early). With a `step`, only its multiples can be played."""

    def __init__(self, axis: Axis, undisturbed: tuple[int, int], step: float = 0.0) -> None:
        self.axis = axis
        self._step = step
        self._top = axis.strength(axis.harshest)
        self._counts: defaultdict[float, np.ndarray] = defaultdict(lambda: np.zeros(2, int))  # by level
        self._round = 0
        self._margins = np.log(np.geomspace(self._top / _SPAN, self._top * 3, 400))
        self._log_posterior = np.zeros((len(self._margins), len(_WIDTHS), len(_FLOORS)))
        self.add(axis.level(0.0), *undisturbed)

    def _log_strength_at(self, loss: float) -> np.ndarray:
        """For each curve of the grid."""

        def logit(share: float) -> np.ndarray:
            return special.logit((share - _FLOORS) / (1 - _STRAY - _FLOORS))

        return self._margins[:, None, None] + _WIDTHS[:, None] * (logit(loss) - logit(LOSS))

    def add(self, level: float, episodes: int, lost: int) -> None:
        self._counts[level] += (episodes, lost)
        strength, loss = self.axis.strength(level), _FLOORS
        if strength > 0:
            middle = self._log_strength_at(0.5)
            loss = _FLOORS + (1 - _STRAY - _FLOORS) * special.expit((math.log(strength) - middle) / _WIDTHS[:, None])
        self._log_posterior = self._log_posterior + lost * np.log(loss) + (episodes - lost) * np.log1p(-loss)

    def _strengths(self, loss: float, shares: tuple[float, ...]) -> np.ndarray:
        """Quantiles of the strength at which this share of episodes is lost."""
        logs = self._log_strength_at(loss).ravel()
        order = np.argsort(logs)
        weights = np.cumsum(np.exp(self._log_posterior - self._log_posterior.max()).ravel()[order])
        return np.exp(logs[order][np.searchsorted(weights, np.multiply(shares, weights[-1]))])

    def _level(self, strength: float, steps_up: int = 0) -> float:
        strength = min(strength, self._top)
        if self._step:
            return round(min(self._top, self._step * (math.floor(strength / self._step + 1e-9) + steps_up)), 6)
        level = self.axis.level(strength)
        return round(level, 3) if self.axis.is_multiple and level > 0.9 else float(f"{level:.2g}")

    def next_levels(self) -> list[tuple[float, int]]:
        """Each with its episodes. Empty once the usual effort has been spent."""
        self._round += 1
        if self._round == 1:
            strengths = np.geomspace(self._top / 60, self._top / 2, _FIRST_LEVELS)
            return [(self._level(strength, 1), _FIRST_EPISODES) for strength in strengths]
        return self.levels_for(*_ROUNDS[self._round - 2]) if self._round - 2 < len(_ROUNDS) else []

    def levels_for(self, losses: tuple[float, ...], episodes: int) -> list[tuple[float, int]]:
        strengths = [self._strengths(loss, (0.5,))[0] for loss in ((LOSS, LOSS) if self._step else losses)]
        levels = dict.fromkeys(self._level(strength, index) for index, strength in enumerate(strengths))
        return [(level, episodes) for level in levels if self.axis.strength(level) > 0]

    def margin(self, confidence: float = 0.95) -> Margin:
        strengths = self._strengths(LOSS, ((1 - confidence) / 2, 0.5, (1 + confidence) / 2))
        low, value, high = map(self._level, strengths)
        return {
            "value": value,
            "unit": self.axis.unit,
            "interval": sorted((low, high)),
            "beyond_range": bool(strengths[1] >= self._top),
            "fails_undisturbed": False,
            "setting": self.axis.setting,
            "levels": [
                {"level": level, "episodes": int(episodes), "survived": int(episodes - lost)}
                for level, (episodes, lost) in sorted(self._counts.items())
            ],
        }

    def no_margin(self) -> Margin:
        """For a policy that loses too many episodes with no disturbance at all."""
        none = self.axis.level(0.0)
        return {
            **self.margin(),
            "value": none,
            "interval": [none, none],
            "beyond_range": False,
            "fails_undisturbed": True,
        }
