"""When the next video is due."""

from __future__ import annotations

import time
from typing import Callable

_FIRST_GAP_SECONDS = 60.0  # it doubles up to the full period, as a run changes most at its start
REST = 3.0  # times as long as the last video took


class VideoSchedule:
    """Spaces the videos: one every `minutes`, or every so many `frames` of training if that is given."""

    def __init__(self, minutes: float, frames: int = 0, clock: Callable[[], float] = time.monotonic) -> None:
        self._period = 60 * minutes
        self._frames = frames
        self._clock = clock
        self._gap = _FIRST_GAP_SECONDS
        self._began = self._rested_at = self._newest_at = self._best_at = clock()
        self._last_frame: int | None = None
        self._has_ended_one = False

    def newest_is_due(self, frame: int) -> bool:
        """Whether it is time to film the newest checkpoint, which is at this frame."""
        if self._clock() < self._rested_at:
            return False
        if self._frames:
            return self._last_frame is None or abs(frame - self._last_frame) >= self._frames
        return self._clock() >= self._newest_at

    def best_is_due(self) -> bool:
        """Whether it is time to film a new best."""
        return self._clock() >= max(self._rested_at, self._best_at)

    def begin_newest(self, frame: int) -> None:
        """Notes that a video of the newest checkpoint begins."""
        self._began = self._clock()
        if self._last_frame is None:  # an early leader does not last
            self._best_at = self._began + self._period
        self._last_frame = frame
        self._newest_at = self._began + min(self._gap, self._period)
        self._gap = min(2 * self._gap, self._period)

    def begin_best(self) -> None:
        """Notes that a video of the best begins."""
        self._began = self._clock()
        self._best_at = self._began + self._period

    def patient_until(self) -> float:
        """The time until which a video that begins now lets scores go first. The user is waiting for a run's first."""
        return self._clock() + (self._period if self._has_ended_one else 0.0)

    def waited(self, seconds: float) -> None:
        """Notes that the video stood still for this long, which earns no rest."""
        self._began += seconds

    def end(self) -> None:
        """Notes that the video is done. The longer it took, the longer scoring then has the machine to itself."""
        now, self._has_ended_one = self._clock(), True
        self._rested_at = now + REST * (now - self._began)
