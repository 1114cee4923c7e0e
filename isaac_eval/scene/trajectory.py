"""One episode of a robot, as its sensors and motors had it in each physics step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Mapping, Sequence

import numpy as np


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Each array has a row for each physics step: the state before it, and the targets and forces that act in it."""

    physics_step: float  # seconds

    joints: Sequence[str]  # those with a motor
    held: np.ndarray  # (joints,): the targets before the policy took over
    position: np.ndarray  # (rows, joints), as are the next three
    velocity: np.ndarray
    target: np.ndarray  # as it reaches the motor, after any delay
    torque: np.ndarray

    base_position: np.ndarray  # (rows, 3), in the world
    base_quaternion: np.ndarray  # (rows, 4), wxyz
    linear_velocity: np.ndarray  # (rows, 3), in the base's frame, as is the next
    angular_velocity: np.ndarray

    command_names: Sequence[str]
    command: np.ndarray  # (rows, command_names)

    feet: Sequence[str]
    foot_force: np.ndarray  # (rows, feet): the newtons with which the ground carries it
    foot_slip: np.ndarray  # (rows, feet): the level speed of the point that touches the ground; 0 in the air

    fell: bool
    metrics: Mapping[str, float]  # the task's own, as the episode ended

    @property
    def time(self) -> np.ndarray:
        """(rows,) seconds since the episode began."""
        return np.arange(len(self.position)) * self.physics_step

    def row_at(self, seconds: float) -> int:
        """The row of this moment, which may lie beyond the last."""
        return round(seconds / self.physics_step)
