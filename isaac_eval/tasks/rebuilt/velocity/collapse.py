"""A robot that has collapsed or turned over, which is a fall whatever ended an episode in training."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import EARTH_GRAVITY, RobotTask

# Heights are shares of the trunk's height in the default pose, and loads are shares of the robot's weight on its feet.
_LOW, _LOW_LOAD = 0.75, 0.5  # below this height, a robot with less load kneels or lies. With more, it crouches.
_VERY_LOW, _VERY_LOW_LOAD = 0.45, 0.9  # likewise, for one whose folded legs lie on the ground along with their feet
_FLAT = 0.38  # its legs are folded flat, whatever carries it
_BENT = 0.8  # of the height on straight legs: the most that _FLAT is a share of, so that a tall stance may crouch too
_LOAD_SECONDS = 0.15  # over which the load is averaged, since a running robot is often in the air
_DOWN_SECONDS = 1.0  # anything shorter is a stumble: a Go2 on high stairs is on its knees for 0.6 s, and walks on
_RISING_SECONDS = 2.0  # for a robot that starts on the ground
_LAST_SECONDS = 0.5  # for one that is still down as time runs out
_RECOVERY = 3.0  # a step that is not down makes up for this many that were
_UPRIGHT = 0.8  # the cosine of the tilt up to which a robot that is not low stands
_AROUND = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]  # in trunk heights


class Collapse:
    """Holds once the robot has been down for a while.

    It is down if its feet do not carry it while it is low or upside down, or if its legs are folded flat.
    """

    def __init__(self, task: RobotTask) -> None:
        self._task, self._stance = task, task.built.stance
        contract, step_time = task.built.contract, task.step_time
        self._foot_forces = task.sensors(task.built.sensors.feet)[:, 2::3]
        self._gravity = float(np.linalg.norm(contract.gravity)) / EARTH_GRAVITY
        self._smoothing = 1 - math.exp(-step_time / _LOAD_SECONDS)
        self._centre_and_up = task.tensor(np.column_stack((self._stance.trunk_centre, self._stance.up)))
        self._flat_height = _FLAT * min(self._stance.trunk_height, _BENT * self._stance.straight_height)
        self._around = task.tensor(np.multiply(_AROUND, self._stance.trunk_height))
        seconds = _DOWN_SECONDS, _RISING_SECONDS, min(_LAST_SECONDS, contract.episode_seconds / 2)
        self._patience = task.tensor(np.array(seconds) / step_time - 1e-3).unbind()  # in steps
        self._load, self._steps_down = task.episode_state(), task.episode_state()
        self._has_stood = task.episode_state(dtype=torch.bool)

    def __call__(self, robot: RobotState) -> Tensor:
        """(num_envs,) bool. Call it once for each step."""
        above_base, uprightness = (robot.rotation[:, 2] @ self._centre_and_up).unbind(1)
        height, above_lowest = self._above_ground(self._task.qpos[:, 2] + above_base)
        full = self._stance.trunk_height
        self._load += (self._foot_forces.abs().sum(1) - self._load) * self._smoothing
        load, is_low = self._load / (self._task.weight * self._gravity), height < _LOW * full
        is_down = (load < _LOW_LOAD) & (is_low | (uprightness < 0.0))
        is_down |= (load < _VERY_LOW_LOAD) & (above_lowest < _VERY_LOW * full)
        is_down |= above_lowest < self._flat_height
        self._has_stood |= ~is_low & (uprightness > _UPRIGHT)
        self._steps_down.add_(is_down * (1 + _RECOVERY) - _RECOVERY).clamp_(min=0.0)
        usual, rising, last = self._patience
        is_last = self._task.episode_steps >= self._task.built.contract.episode_steps
        return self._steps_down >= torch.where(is_last, last, torch.where(self._has_stood, usual, rising))

    def _above_ground(self, height: Tensor) -> tuple[Tensor, Tensor]:
        """The trunk's height above the ground under it, and above the lowest near it, since it may be over a step."""
        if not self._task.built.terrain:
            return height, height
        ground = self._task.ground_height(self._task.qpos[:, None, :2] + self._around)
        return height - ground[:, 0], height - ground.amin(1)
