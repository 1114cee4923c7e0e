"""From actions to joint targets, and from targets to torques where a user's function is the motor."""

from __future__ import annotations

import math
from typing import Callable

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.base import Task
from isaac_eval.tasks.rebuilt.model import RobotModel
from isaac_eval.tasks.rebuilt.registry import registered


class MotorState:
    """What a user's motor sees of its own joints, before each physics step."""

    target: Tensor  # (num_envs, joints), as are the next two
    position: Tensor
    velocity: Tensor

    def __init__(self, task: Task, built: RobotModel, indices: np.ndarray) -> None:
        motors = built.motors
        self.names = [built.joints.names[index] for index in indices]
        self.step_time = float(built.model.opt.timestep)
        self.stiffness, self.damping = task.tensor(motors.stiffness[indices]), task.tensor(motors.damping[indices])
        self.effort_limit = task.tensor(motors.effort_limit[indices])
        self.velocity_limit = task.tensor(motors.velocity_limit[indices])
        self._task = task
        self._kept: dict[str, Tensor] = {}

    def state(self, name: str, *shape: int) -> Tensor:
        """A live (num_envs, *shape) tensor that is zero as an episode starts. Change it in place."""
        if name not in self._kept:
            self._kept[name] = self._task.episode_state(*shape)
        return self._kept[name]


class Drive:
    def __init__(self, task: Task, built: RobotModel, position_columns: Tensor, velocity_columns: Tensor) -> None:
        joints, model = built.joints, built.model
        self._task, pose, spare = task, joints.values("default_pose", 0), (0, model.nu - len(joints.names))
        is_driven = np.isin(np.arange(len(pose)), joints.driven)
        self.scales = joints.values("action_scale", np.where(is_driven & ~built.motors.is_passive, math.nan, 0))
        self.offsets = np.where(is_driven, joints.values("action_offset", pose), pose)
        self.bounds = joints.values("target_low", -math.inf), joints.values("target_high", math.inf)
        gains = np.zeros((len(joints.driven), model.nu))
        gains[np.arange(len(gains)), joints.driven] = self.scales[joints.driven]
        self._gains, self._offsets = task.tensor(gains), task.tensor(np.pad(self.offsets, spare))
        self._bounds = [task.tensor(np.pad(side, spare)) for side in self.bounds if np.isfinite(self.bounds).any()]
        delays = np.array([np.pad(joints.values(key, 0), spare) for key in ("delay_ms", "delay_spread_ms")])
        self.is_delayed = bool(delays.any())
        self._least_delay, self._delay_spread = task.tensor(np.round(delays / 1000 / model.opt.timestep))
        self._delay_draw = task.random(1)
        self._own_motors: list[tuple[Callable[[MotorState], Tensor], MotorState, Tensor]] = []
        self._columns = position_columns, velocity_columns
        for kind in dict.fromkeys(np.array(built.motors.kinds)[built.motors.is_users].tolist()):
            indices, function = np.flatnonzero(np.array(built.motors.kinds) == kind), registered("motor", kind)
            assert function
            self._own_motors.append(
                (function, MotorState(task, built, indices), torch.tensor(indices, device=task.qpos.device))
            )
        self.has_own_motors = bool(self._own_motors)
        self.torques(self.targets())

    def targets(self) -> Tensor:
        """One for each actuator."""
        targets = torch.addmm(self._offsets, self._task.actions, self._gains)
        return targets.clamp(*self._bounds) if self._bounds else targets

    def delay(self) -> Tensor:
        """(num_envs, actuators) physics steps."""
        return (self._least_delay + ((self._delay_draw + 1) / 2 * (self._delay_spread + 1)).floor()).long()

    def torques(self, targets: Tensor) -> Tensor:
        """The targets, with a torque in place of each that belongs to a user's motor."""
        for function, state, indices in self._own_motors:
            state.target = targets[:, indices]
            state.position, state.velocity = (
                values[:, columns[indices]]
                for values, columns in zip((self._task.qpos, self._task.qvel), self._columns)
            )
            torque = function(state)
            if not isinstance(torque, Tensor) or torque.shape != state.target.shape:
                raise UsageError(f"A motor gives {torque!r:.60}. Return torques of shape {tuple(state.target.shape)}.")
            targets = targets.index_copy(1, indices, torque.float())
        return targets
