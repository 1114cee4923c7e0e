"""How long the newest checkpoint waits for its score, and the warning when that is too long."""

from __future__ import annotations

import logging
import math
from typing import Callable

from isaac_eval.rollout.statistics import Durations

log = logging.getLogger(__name__)

_REMINDER_SECONDS = 600.0


class LagWatch:
    """Times are Unix times. `started` is the scorer's own start: an older file's lag is only its age."""

    def __init__(self, target: float, started: float, cause: Callable[[], str]) -> None:
        self.lags = Durations()
        self._target = target
        self._started = started
        self._cause = cause
        self._is_behind = False
        self._warned_at = -math.inf

    def waiting(self, written: float, now: float) -> None:
        """A checkpoint that is newer than any with a score has none yet."""
        if now - max(written, self._started) > self._target and now - self._warned_at >= _REMINDER_SECONDS:
            self._is_behind, self._warned_at = True, now
            log.warning(
                "Scoring is behind, with a new checkpoint waiting over %g s (eval.target_lag): %s.",
                *(self._target, self._cause()),
            )

    def scored(self, written: float, now: float) -> None:
        """A checkpoint that was the newest when its turn came has its score."""
        self.waiting(written, now)
        if written >= self._started:
            self.lags.add(round(max(0.0, now - written), 3))
        if self._is_behind and now - written <= self._target:
            self._is_behind = False
            log.info("Scoring has caught up.")
