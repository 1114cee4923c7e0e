"""The velocity that the user asks of the robots, and the one that the chosen robot has."""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from isaac_eval.envs.protocol import Steerable
from isaac_eval.viewer.keys import STEERING

_PRESSES = 4  # from rest to the farther end of a range
_SMOOTH_SECONDS = 0.3  # a base sways with every stride


class Steering:
    def __init__(self, env: Steerable, step_time: float) -> None:
        self.ranges = env.command_ranges
        self.command: tuple[float, ...] | None = None  # None while the task gives its own
        self._env = env
        self._share = 1 - math.exp(-step_time / _SMOOTH_SECONDS)
        self._actual: np.ndarray | None = None

    def within_ranges(self, command: Sequence[float]) -> tuple[float, ...]:
        return tuple(min(max(value, low), high) for value, (low, high) in zip(command, self.ranges))

    @property
    def setting(self) -> tuple[float, ...]:
        """The user's command, or the one that steering starts from."""
        return self.command or self.within_ranges((0.0, 0.0, 0.0))

    def with_axis(self, axis: int, value: float) -> tuple[float, ...]:
        return (*self.setting[:axis], value, *self.setting[axis + 1 :])

    def after_key(self, key: str) -> tuple[float, ...]:
        _, axis, sign = STEERING[key]
        if not sign:
            return 0.0, 0.0, 0.0
        stride = max(map(abs, self.ranges[axis])) / _PRESSES
        return self.with_axis(axis, round(self.setting[axis] + sign * stride, 6))

    def measure(self, env: int) -> None:
        """After each step."""
        actual = np.nan_to_num(self._env.velocities()[env, 1].cpu().numpy(), posinf=0.0, neginf=0.0)
        self._actual = actual if self._actual is None else self._actual + self._share * (actual - self._actual)

    def forget(self) -> None:
        """Another robot or another episode is on show."""
        self._actual = None

    def velocities(self, env: int) -> np.ndarray:
        """(2, 3): the command, and the smoothed velocity. The user's command shows at once, even in a pause."""
        command, actual = np.nan_to_num(self._env.velocities()[env].cpu().numpy(), posinf=0.0, neginf=0.0)
        return np.array([self.command or command, actual if self._actual is None else self._actual])
