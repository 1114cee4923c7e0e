"""Which levels of one axis to play next, and the margin that their episodes give. It plays nothing itself."""

from __future__ import annotations

import decimal
import math
from collections import Counter, defaultdict
from typing import Callable

import numpy as np

from isaac_eval.results.axes import Axis
from isaac_eval.robustness.loss_curves import LOSS, LossCurves
from isaac_eval.store.trial_records import Margin

_FIRST_LEVELS, _FIRST_EPISODES = 4, 3
# Each round after the first: the losses whose levels it plays, and the episodes for each. They stay near the margin,
# where they depend least on the shape of the curve.
_ROUNDS = (((0.1, 0.3), 10), ((0.1,), 32), ((0.13,), 32), ((0.08,), 48), ((0.12,), 32))
MOST_ROUNDS = 1 + len(_ROUNDS)
_LEAST_ROUNDS = 4  # fewer have too few episodes near the margin to show a curve that is not the expected one
# A margin is known once the ends of its interval lie within these factors, which differ only for a multiple.
_KNOWN_LEVEL, _KNOWN_STRENGTH = 1.75, 2.5


class MarginSearch:
    """The search on one axis. `undisturbed` is (episodes, how many were lost), and `plateau` is that of `LossCurves`.

    With a `step`, only its multiples can be played.
    """

    def __init__(self, axis: Axis, undisturbed: tuple[int, int], step: float = 0.0, plateau: float = 1.0) -> None:
        self.axis = axis
        self._step = step
        self._top = axis.strength(axis.harshest)
        self._counts: defaultdict[float, np.ndarray] = defaultdict(lambda: np.zeros(2, int))  # by level
        self._round = 0
        self._curves = LossCurves(self._top, plateau)
        self.add(axis.level(0.0), *undisturbed)

    def add(self, level: float, episodes: int, lost: int) -> None:
        self._counts[level] += (episodes, lost)
        self._curves.add(self.axis.strength(level), episodes, lost)

    def _level(self, strength: float, steps_up: int = 0, rounding: str = decimal.ROUND_HALF_EVEN) -> float:
        """The level of this strength, as it can be played and shown."""
        strength = min(strength, self._top)
        if self._step:
            return round(min(self._top, self._step * (math.floor(strength / self._step + 1e-9) + steps_up)), 6)
        level = self.axis.level(strength)
        digits = 3 if self.axis.is_multiple and level > 0.9 else 2
        return float(decimal.Context(digits, rounding).create_decimal(f"{level:.9g}"))

    def is_known(self) -> bool:
        """Whether the margin's interval is narrow enough: as a factor, or since it spans just one step."""
        mildest, _, harshest = (min(strength, self._top) for strength in self._curves.margin(0.95))
        if self._step and self._level(harshest) <= self._level(mildest, 1):
            return True
        lower, upper = sorted(map(self.axis.level, (mildest, harshest)))
        return upper / lower <= _KNOWN_LEVEL and harshest / mildest <= _KNOWN_STRENGTH

    def next_levels(self, is_enough: Callable[[MarginSearch], bool]) -> list[tuple[float, int]]:
        """The levels of the next round, each with its episodes. Empty once it `is_enough`, or after the last round."""
        if self._round == MOST_ROUNDS or (self._round >= _LEAST_ROUNDS and is_enough(self)):
            return []
        self._round += 1
        if self._round == 1:
            strengths = np.geomspace(self._top / 60, self._top / 2, _FIRST_LEVELS)
            return [(self._level(strength, 1), _FIRST_EPISODES) for strength in strengths]
        return self._levels_for(*_ROUNDS[self._round - 2])

    def levels_to_test(self, limit: float, episodes: int) -> list[tuple[float, int]]:
        """Where so many episodes best show on which side of this level the margin lies, whatever the curve's shape."""
        if self._step or not 0 < self.axis.strength(limit) <= self._top:
            return self._levels_for((LOSS,), episodes)
        return [(limit, episodes)]

    def _levels_for(self, losses: tuple[float, ...], episodes: int) -> list[tuple[float, int]]:
        """The levels at which these shares of episodes are expected to be lost, each with so many episodes.

        With a step they are instead the two on either side of the margin, which share those episodes.
        """
        if self._step:
            strength = self._curves.strength_at(LOSS)
            levels, episodes = [self._level(strength, 0), self._level(strength, 1)], episodes * len(losses) // 2
        else:
            levels = [self._level(self._curves.strength_at(loss)) for loss in losses]
        return [(level, episodes * times) for level, times in Counter(levels).items() if self.axis.strength(level) > 0]

    def margin(self, confidence: float = 0.95) -> Margin:
        """The margin as the episodes so far give it."""
        mildest, middle, harshest = self._curves.margin(confidence)
        lower, upper = sorted((mildest, harshest), key=self.axis.level)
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
