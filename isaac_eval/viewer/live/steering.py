"""The command that the user gives the robots, and what the task shows of the chosen one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Sequence

import numpy as np

from isaac_eval.envs.protocol import Marked, Steerable
from isaac_eval.spaces import EnvSpec
from isaac_eval.viewer.frame import Markers
from isaac_eval.viewer.keys import steering_keys

if TYPE_CHECKING:
    from torch import Tensor

_PRESSES = 4  # from rest to the farther end of a range
_SMOOTH_SECONDS = 0.3  # a base sways with every stride


class _RunningMean:
    """Smooths what is measured, step by step."""

    def __init__(self, step_time: float) -> None:
        self.value: np.ndarray | None = None
        self._share = 1 - math.exp(-step_time / _SMOOTH_SECONDS)

    def add(self, new: np.ndarray) -> None:
        self.value = new if self.value is None else self.value + self._share * (new - self.value)


def _finite(values: Tensor) -> np.ndarray:
    return np.nan_to_num(values.cpu().numpy(), posinf=0.0, neginf=0.0)


class Steering:
    """The user's command, with one number for each of the task's controls."""

    def __init__(self, env: Steerable, spec: EnvSpec) -> None:
        self.controls = spec.task.controls
        self.keys = steering_keys(self.controls)
        self.command: tuple[float, ...] | None = None  # None while the task gives its own
        self._env = env
        self._actual = _RunningMean(spec.step_time)

    def within_ranges(self, command: Sequence[float]) -> tuple[float, ...]:
        return tuple(min(max(value, control.low), control.high) for value, control in zip(command, self.controls))

    @property
    def rest(self) -> tuple[float, ...]:
        """The command that is nearest to zero."""
        return self.within_ranges([0.0] * len(self.controls))

    @property
    def setting(self) -> tuple[float, ...]:
        """The user's command, or the one that steering starts from."""
        return self.command or self.rest

    def with_control(self, index: int, value: float) -> tuple[float, ...]:
        """The setting, with this value for one control."""
        return (*self.setting[:index], value, *self.setting[index + 1 :])

    def after_key(self, key: str) -> tuple[float, ...]:
        """The setting after a press of one of `keys`."""
        _, index, sign = self.keys[key]
        if not sign:
            return self.rest
        low, high = self.controls[index].low, self.controls[index].high
        stride = min(max(abs(low), abs(high)), high - low) / _PRESSES
        return self.with_control(index, round(self.setting[index] + sign * stride, 6))

    def measure(self, env: int) -> None:
        """Takes in what this robot did in the last step."""
        self._actual.add(_finite(self._env.command_and_actual()[env, 1]))

    def forget(self) -> None:
        """Starts the smoothing anew, since another robot or another episode is on show."""
        self._actual.value = None

    def command_and_actual(self, env: int) -> np.ndarray:
        """(2, controls): the command, and what the robot does, smoothed. The user's command shows even in a pause."""
        command, actual = _finite(self._env.command_and_actual()[env])
        return np.array([self.command or command, actual if self._actual.value is None else self._actual.value])


class MarkerReader:
    """Reads the task's markers for the chosen robot, and smooths those that are measured."""

    def __init__(self, env: Marked, spec: EnvSpec) -> None:
        self._env = env
        self._markers = spec.task.markers
        self._is_measured = np.array([[marker.is_measured] for marker in self._markers])
        self._smoothed = _RunningMean(spec.step_time)

    def measure(self, env: int) -> None:
        """Takes in this robot's markers after a step."""
        self._smoothed.add(_finite(self._env.markers()[env]))

    def forget(self) -> None:
        """Starts the smoothing anew, since another robot or another episode is on show."""
        self._smoothed.value = None

    def read(self, env: int) -> Markers:
        now, smoothed = _finite(self._env.markers()[env]), self._smoothed.value
        return Markers(self._markers, now if smoothed is None else np.where(self._is_measured, smoothed, now))
