"""Which levels of one axis to play next, and the margin that their episodes give. It plays nothing itself.

The share of lost episodes is modelled as a logistic curve in the logarithm of the strength, from a floor to a ceiling.
The posterior of the level at which that curve passes 10% is worked out on a grid.
"""

from __future__ import annotations

import decimal
import math
from collections import defaultdict

import numpy as np
from scipy import special

from isaac_eval.results.axes import Axis
from isaac_eval.store.trial_records import Margin

LOSS = 0.1  # the share of episodes that may be lost at the margin

_SPAN = 1000  # between the mildest and the harshest strength that is searched
_WIDTHS = np.geomspace(0.02, 0.8, 14)  # of the curve, in the logarithm of the strength
_FLOORS = np.array([0.0005, 0.004, 0.01, 0.02, 0.035, 0.05, 0.07, 0.09])  # the loss with no disturbance
_CEILING = 0.99  # some episodes survive however harsh the level, so that one lucky one does not bend the curve
_LOWEST_CEILING = 0.15
# Each round after the first: the losses whose levels it plays, and the episodes for each.
_ROUNDS = (((0.15, 0.6), 12), ((0.15, 0.5), 16), ((0.1, 0.3), 48), ((0.1, 0.2), 64))
_FIRST_LEVELS, _FIRST_EPISODES = 4, 6


class MarginSearch:
    """The search on one axis. `undisturbed` is (episodes, how many were lost).

    With a `step`, only its multiples can be played. `plateau` is a share of lost episodes at which the curve may level
    off, because a robot that gives up its task loses only those in which that shows.
    """

    def __init__(self, axis: Axis, undisturbed: tuple[int, int], step: float = 0.0, plateau: float = 1.0) -> None:
        self.axis = axis
        self._step = step
        self._top = axis.strength(axis.harshest)
        self._counts: defaultdict[float, np.ndarray] = defaultdict(lambda: np.zeros(2, int))  # by level
        self._round = 0
        # The grid's axes are the ceiling, the margin, the width and the floor.
        ceilings = np.geomspace(max(plateau, _LOWEST_CEILING), _CEILING, 3) if plateau < 0.9 else np.array([_CEILING])
        self._ceilings = ceilings[:, None, None, None]
        self._margins = np.log(np.geomspace(self._top / _SPAN, self._top * 3, 400))
        self._log_posterior = np.zeros((len(ceilings), len(self._margins), len(_WIDTHS), len(_FLOORS)))
        self.add(axis.level(0.0), *undisturbed)

    def _logit(self, loss: float) -> np.ndarray:
        """For each curve. A loss that it never reaches is taken as one near its ceiling."""
        return special.logit(np.minimum((loss - _FLOORS) / (self._ceilings - _FLOORS), 0.8))

    def _log_strength_at(self, logit: np.ndarray | float) -> np.ndarray:
        return self._margins[:, None, None] + _WIDTHS[:, None] * (logit - self._logit(LOSS))

    def add(self, level: float, episodes: int, lost: int) -> None:
        self._counts[level] += (episodes, lost)
        strength, loss = self.axis.strength(level), _FLOORS
        if strength > 0:
            risen = special.expit((math.log(strength) - self._log_strength_at(0.0)) / _WIDTHS[:, None])
            loss = _FLOORS + (self._ceilings - _FLOORS) * risen
        self._log_posterior = self._log_posterior + lost * np.log(loss) + (episodes - lost) * np.log1p(-loss)

    def _strengths(self, loss: float, shares: tuple[float, ...]) -> np.ndarray:
        """Quantiles of the strength at which this share of episodes is lost."""
        log_weights = self._log_posterior - self._log_posterior.max()
        is_likely = log_weights > -25  # sorting the others would take most of the time
        logs = self._log_strength_at(self._logit(loss))[is_likely]
        order = np.argsort(logs)
        weights = np.cumsum(np.exp(log_weights[is_likely][order]))
        return np.exp(logs[order][np.searchsorted(weights, np.multiply(shares, weights[-1]))])

    def _level(self, strength: float, steps_up: int = 0, rounding: str = decimal.ROUND_HALF_EVEN) -> float:
        """The level of this strength, as it can be played and shown."""
        strength = min(strength, self._top)
        if self._step:
            return round(min(self._top, self._step * (math.floor(strength / self._step + 1e-9) + steps_up)), 6)
        level = self.axis.level(strength)
        digits = 3 if self.axis.is_multiple and level > 0.9 else 2
        return float(decimal.Context(digits, rounding).create_decimal(f"{level:.9g}"))

    def next_levels(self) -> list[tuple[float, int]]:
        """The levels of the next round, each with its episodes. Empty once the usual effort has been spent."""
        self._round += 1
        if self._round == 1:
            strengths = np.geomspace(self._top / 60, self._top / 2, _FIRST_LEVELS)
            return [(self._level(strength, 1), _FIRST_EPISODES) for strength in strengths]
        return self.levels_for(*_ROUNDS[self._round - 2]) if self._round - 2 < len(_ROUNDS) else []

    def levels_for(self, losses: tuple[float, ...], episodes: int) -> list[tuple[float, int]]:
        """The levels at which these shares of episodes are expected to be lost, each with so many episodes."""
        strengths = [self._strengths(loss, (0.5,))[0] for loss in ((LOSS, LOSS) if self._step else losses)]
        levels = dict.fromkeys(self._level(strength, index) for index, strength in enumerate(strengths))
        return [(level, episodes) for level in levels if self.axis.strength(level) > 0]

    def margin(self, confidence: float = 0.95) -> Margin:
        """The margin as the episodes so far give it."""
        mildest, middle, harshest = self._strengths(LOSS, ((1 - confidence) / 2, 0.5, (1 + confidence) / 2))
        half_cell = math.exp((self._margins[1] - self._margins[0]) / 2)
        lower, upper = sorted((mildest / half_cell, harshest * half_cell), key=self.axis.level)
        return {
            "value": self._level(middle),
            "unit": self.axis.unit,
            # Rounded outwards, since a sharp limit's interval is hardly wider than its last digit.
            "interval": [self._level(lower, 0, decimal.ROUND_FLOOR), self._level(upper, 0, decimal.ROUND_CEILING)],
            "beyond_range": bool(middle >= self._top),
            "fails_undisturbed": False,
            "setting": self.axis.setting,
            "levels": [
                {"level": level, "episodes": int(episodes), "survived": int(episodes - lost)}
                for level, (episodes, lost) in sorted(self._counts.items())
            ],
        }

    def no_margin(self) -> Margin:
        """The margin of a policy that loses too many episodes with no disturbance at all."""
        none = self.axis.level(0.0)
        return {
            **self.margin(),
            "value": none,
            "interval": [none, none],
            "beyond_range": False,
            "fails_undisturbed": True,
        }
