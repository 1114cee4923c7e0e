"""A robot that has collapsed or turned over, which is a fall whatever ended an episode in training."""

from __future__ import annotations

import math
from typing import Any, Callable

import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import EARTH_GRAVITY, RobotTask
from isaac_eval.tasks.rebuilt.model.stance import Stance

# Heights are shares of the trunk's height in the default pose, and loads are shares of the robot's weight on its feet.
_LOW, _LOW_LOAD = 0.75, 0.5  # below this height, a robot with less load kneels or lies. With more, it crouches.
_VERY_LOW, _VERY_LOW_LOAD = 0.45, 0.9  # likewise, for one whose folded legs lie on the ground along with their feet
_FLAT = 0.38  # its legs are folded flat, whatever carries it
_BENT = 0.8  # of the height on straight legs: the most that _FLAT is a share of, so that a tall stance may crouch too
_LOAD_SECONDS = 0.15  # over which the load is averaged, since a running robot is often in the air
DOWN_SECONDS = 1.0  # anything shorter is a stumble: a Go2 on high stairs is on its knees for 0.6 s, and walks on
_RISING_SECONDS = 2.0  # for a robot that starts on the ground
_LAST_SECONDS = 0.5  # for one that is still down as time runs out
_RECOVERY = 3.0  # a step that is not down makes up for this many that were
_UPRIGHT = 0.8  # the cosine of the tilt up to which a robot that is not low stands
_AROUND = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]  # in trunk heights


class CollapseRule:
    """Holds once the robot has been down for a while.

    It is down if its feet do not carry it while it is low or upside down, or if its legs are folded flat.
    `constant` makes a tensor on the device, and `episode_state` one that each new episode clears.
    """

    def __init__(
        self,
        stance: Stance,
        step_time: float,
        episode_seconds: float,
        constant: Callable[[Any], Tensor],
        episode_state: Callable[..., Tensor],
    ) -> None:
        self._stance = stance
        self._smoothing = 1 - math.exp(-step_time / _LOAD_SECONDS)
        self._centre_and_up = constant(np.column_stack((stance.trunk_centre, stance.up)))
        self._flat_height = _FLAT * min(stance.trunk_height, _BENT * stance.straight_height)
        self._around = constant(np.multiply(_AROUND, stance.trunk_height))
        seconds = DOWN_SECONDS, _RISING_SECONDS, min(_LAST_SECONDS, episode_seconds / 2)
        self._patience = constant(np.array(seconds) / step_time - 1e-3).unbind()  # in steps
        self._load, self._steps_down = episode_state(), episode_state()
        self._has_stood = episode_state(dtype=torch.bool)

    def __call__(
        self,
        position: Tensor,
        up: Tensor,
        on_feet: Tensor,
        weight: Tensor,
        is_last: Tensor,
        ground_height: Callable[[Tensor], Tensor] | None,
    ) -> Tensor:
        """(num_envs,) bool. Call it once for each step.

        `position` is the base's, and `up` the world's z axis in the base's frame. `on_feet` and `weight` are newtons.
        """
        above_base, uprightness = (up @ self._centre_and_up).unbind(1)
        height = above_lowest = position[:, 2] + above_base
        if ground_height:  # the lowest ground near it counts too, since it may be over a step
            ground = ground_height(position[:, None, :2] + self._around)
            height, above_lowest = height - ground[:, 0], height - ground.amin(1)
        full = self._stance.trunk_height
        self._load += (on_feet - self._load) * self._smoothing
        load, is_low = self._load / weight, height < _LOW * full
        is_down = (load < _LOW_LOAD) & (is_low | (uprightness < 0.0))
        is_down |= (load < _VERY_LOW_LOAD) & (above_lowest < _VERY_LOW * full)
        is_down |= above_lowest < self._flat_height
        self._has_stood |= ~is_low & (uprightness > _UPRIGHT)
        self._steps_down.add_(is_down * (1 + _RECOVERY) - _RECOVERY).clamp_(min=0.0)
        usual, rising, last = self._patience
        return self._steps_down >= torch.where(is_last, last, torch.where(self._has_stood, usual, rising))


class Collapse:
    """That rule, as a termination of a rebuilt task."""

    def __init__(self, task: RobotTask) -> None:
        self._task, contract = task, task.built.contract
        self._foot_forces = task.sensors(task.built.sensors.feet)[:, 2::3]
        self._gravity = float(np.linalg.norm(contract.gravity)) / EARTH_GRAVITY
        seconds = contract.episode_seconds
        self._rule = CollapseRule(task.built.stance, task.step_time, seconds, task.tensor, task.episode_state)

    def __call__(self, robot: RobotState) -> Tensor:
        task = self._task
        on_feet, weight = self._foot_forces.abs().sum(1), task.weight * self._gravity
        is_last = task.episode_steps >= task.built.contract.episode_steps
        ground_height = task.ground_height if task.built.terrain else None
        return self._rule(task.qpos, robot.rotation[:, 2], on_feet, weight, is_last, ground_height)
