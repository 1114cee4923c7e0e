"""What episodes have shown of one axis's loss curve: the share of episodes that is lost, against the strength.

The curve is logistic in the logarithm of the strength, from a floor to a ceiling. Its posterior is kept on a grid.
"""

from __future__ import annotations

import math

import numpy as np
from scipy import special

LOSS = 0.1  # the share of episodes that may be lost at the margin

_SPAN = 1000  # between the mildest and the harshest strength that is searched
_WIDTHS = np.geomspace(0.02, 1.0, 14)[:, None, None]  # of the curve, in the logarithm of the strength
_FLOORS = np.array([0.0005, 0.004, 0.01, 0.02, 0.035, 0.05, 0.07, 0.09])[:, None]  # the loss with no disturbance
_CEILING = 0.99  # some episodes survive however harsh the level, so that one lucky one does not bend the curve
_LOWEST_CEILING = 0.15
# A few episodes may be lost long before the rest. Such a curve has a knee, so many widths past the margin, from which
# it rises so many times as steeply. Without these curves, a cliff at a harsh level would vouch for all milder ones.
_KNEES, _STEEPER, _KNEE_PRIOR = (0.2, 0.8), 8.0, 0.5
_NEGLIGIBLE = 50.0  # a logarithm, beyond which an exponential would only be slow, or overflow


class LossCurves:
    """The posterior over curves. The grid's axes are the shape, the width, the floor and the margin.

    `top` is the harshest strength that is searched. `plateau` is a share of lost episodes at which the curve may level
    off, because a robot that gives up its task loses only those in which that shows.
    """

    def __init__(self, top: float, plateau: float) -> None:
        ceilings = np.geomspace(max(plateau, _LOWEST_CEILING), _CEILING, 3).tolist() if plateau < 0.9 else [_CEILING]
        shapes = [(ceiling, 0.0, 1.0, (1 - _KNEE_PRIOR) / len(ceilings)) for ceiling in ceilings]
        shapes += [(_CEILING, knee, _STEEPER, _KNEE_PRIOR / len(_KNEES)) for knee in _KNEES]
        ceiling, self._knee, self._steepness, prior = np.array(shapes).T.reshape(4, -1, 1, 1, 1)
        self._rises = ceiling - _FLOORS
        self._margins = np.log(np.geomspace(top / _SPAN, top * 3, 400))
        self._log_posterior = np.zeros((len(shapes), len(_WIDTHS), len(_FLOORS), len(self._margins)), np.float32)
        self._log_posterior += np.log(prior)

    def _logit(self, loss: float) -> np.ndarray:
        """For each curve. A loss that it never has is taken as one near its floor or its ceiling."""
        return special.logit(np.clip((loss - _FLOORS) / self._rises, 0.005, 0.8))

    def _losses(self, strength: float) -> np.ndarray:
        """Each curve's loss at this strength."""
        if strength <= 0:
            return _FLOORS
        past = (math.log(strength) - self._margins) / _WIDTHS
        past = past + (self._steepness - 1) * np.maximum(past - self._knee, 0)
        factors = np.exp(-past.clip(-_NEGLIGIBLE, _NEGLIGIBLE)), np.exp(-self._logit(LOSS))
        odds_against = np.multiply(*factors, dtype=np.float32)
        return _FLOORS.astype(np.float32) + self._rises.astype(np.float32) / (1 + odds_against)

    def add(self, strength: float, episodes: int, lost: int) -> None:
        losses = self._losses(strength)
        self._log_posterior += lost * np.log(losses) + (episodes - lost) * np.log(1 - losses)

    def _posterior(self) -> np.ndarray:
        weights = np.exp(np.maximum(self._log_posterior - self._log_posterior.max(), -_NEGLIGIBLE))
        return weights / weights.sum()

    def margin(self, confidence: float) -> tuple[float, float, float]:
        """As strengths: the mild end of the margin's interval, its median, and the harsh end."""
        shares = (1 - confidence) / 2, 0.5, (1 + confidence) / 2
        mild, middle, harsh = self._margins[np.searchsorted(self._posterior().sum((0, 1, 2)).cumsum(), shares)]
        half_cell = (self._margins[1] - self._margins[0]) / 2
        return math.exp(mild - half_cell), math.exp(middle), math.exp(harsh + half_cell)

    def strength_at(self, loss: float) -> float:
        """The strength at which this share of episodes is expected to be lost."""
        posterior, past = self._posterior(), self._logit(loss) - self._logit(LOSS)
        past = np.minimum(past, self._knee) + np.maximum(past - self._knee, 0) / self._steepness
        beyond = (posterior.sum(3, keepdims=True) * _WIDTHS * past).sum()
        return math.exp(posterior.sum((0, 1, 2)) @ self._margins + beyond)
