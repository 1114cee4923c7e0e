"""How well the show keeps up with the clock. A policy in slow motion must not be taken for a slow one."""

from __future__ import annotations

from collections import deque

_WINDOW_SECONDS = 3.0


class SpeedMeter:
    """Compares how long the last frames took with how long they should have taken."""

    def __init__(self) -> None:
        self._frames: deque[tuple[float, float]] = deque()  # when each began, and how long it should have lasted

    def add(self, now: float, intended_seconds: float) -> None:
        self._frames.append((now, intended_seconds))
        while len(self._frames) > 2 and now - self._frames[1][0] >= _WINDOW_SECONDS:
            self._frames.popleft()

    def clear(self) -> None:
        self._frames.clear()

    def share(self) -> float:
        """The speed, as a share of the one that was asked for. 1 until there is enough to tell."""
        if not self._frames or self._frames[-1][0] - self._frames[0][0] < _WINDOW_SECONDS:
            return 1.0
        *ended, (now, _) = self._frames
        return sum(seconds for _, seconds in ended) / (now - ended[0][0])
