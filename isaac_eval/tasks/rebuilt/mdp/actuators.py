"""What motors do between the physics steps: wait out their delay, and run the functions that users give as motors."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Callable

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.registry import registered

_AT_LIMIT = 0.999


class MotorState:
    """What a user's motor sees of its own joints, before each physics step."""

    target: Tensor  # (num_envs, joints), as are the next two
    position: Tensor
    velocity: Tensor

    def __init__(self, task: RobotTask, indices: np.ndarray) -> None:
        motors = task.built.motors
        self.names = [task.built.joints.names[index] for index in indices]
        self.step_time = float(task.model.opt.timestep)
        self.stiffness, self.damping = task.tensor(motors.stiffness[indices]), task.tensor(motors.damping[indices])
        self.effort_limit = task.tensor(motors.effort_limit[indices])
        self.velocity_limit = task.tensor(motors.velocity_limit[indices])
        self.constant = task.constant
        self._task = task
        self._kept: dict[str, Tensor] = {}

    def state(self, name: str, *shape: int) -> Tensor:
        """A live (num_envs, *shape) tensor that is zero as an episode starts. Change it in place."""
        if name not in self._kept:
            self._kept[name] = self._task.episode_state(*shape)
        return self._kept[name]


class Actuators:
    """A task's motors as it is played. The standard ones are in the model, and cost nothing here."""

    def __init__(self, task: RobotTask, targets: Tensor) -> None:
        """`targets` are any, with which each function is tried once."""
        self._task, joints, motors = task, task.built.joints, task.built.motors
        count = len(joints.names)
        delays = [np.pad(joints.values(key, 0), (0, task.model.nu - count)) for key in ("delay_ms", "delay_spread_ms")]
        self.is_delayed = bool(np.any(delays))
        self._least_delay, self._delay_spread = task.tensor(np.round(np.array(delays) / 1000 / task.model.opt.timestep))
        self._delay_draw = task.random(1)
        self._functions: list[tuple[Callable[[MotorState], Tensor], MotorState, Tensor]] = []
        for kind in dict.fromkeys(np.array(motors.kinds)[motors.is_users].tolist()):
            indices = np.flatnonzero(np.array(motors.kinds) == kind)
            self._functions.append((_bound(kind, task), MotorState(task, indices), task.indices(indices.tolist())))
        self.has_functions = bool(self._functions)
        self.controls(targets)
        self._limited_forces = task.motor_forces.view(len(task.qpos), -1, count)
        self._limits = torch.zeros_like(self._limited_forces)

    def delay(self) -> Tensor:
        """(num_envs, the model's actuators): by how many physics steps this episode's targets are late."""
        return (self._least_delay + ((self._delay_draw + 1) / 2 * (self._delay_spread + 1)).floor()).long()

    def controls(self, targets: Tensor) -> Tensor:
        """One physics step's `ctrl`: the targets, with a torque in place of each that a function takes."""
        task = self._task
        for function, state, indices in self._functions:
            state.target = targets[:, indices]
            state.position = task.qpos[:, task.position_columns[indices]]
            state.velocity = task.qvel[:, task.velocity_columns[indices]]
            torque = function(state)
            if not isinstance(torque, Tensor) or torque.shape != state.target.shape:
                raise UsageError(f"A motor gives {torque!r:.60}. Return torques of shape {tuple(state.target.shape)}.")
            targets = targets.index_copy(1, indices, torque.float())
        return targets

    def use_model(self, model: mujoco.MjModel, envs: slice) -> None:
        """Takes the limits of these envs' motors from this model."""
        names = self._task.built.joints.names
        of_joints = model.jnt_actfrcrange[[model.joint(name).id for name in names], 1]
        limits = np.array([of_joints, model.actuator_forcerange[: len(names), 1]])  # a DC motor has the second too
        self._limits[envs] = self._task.tensor(_AT_LIMIT * limits[: self._limits.shape[1]])

    def saturated(self) -> Tensor:
        """(num_envs,): how many motors were at a limit in the last physics step."""
        at_limit = self._limited_forces.abs() >= self._limits
        return (at_limit[:, 0] | at_limit[:, -1]).sum(1).float()


def _bound(kind: str, task: RobotTask) -> Callable[[MotorState], Tensor]:
    """A registered motor, with the parameters that the task gives it."""
    function, params = registered("motor", kind), task.built.contract.motor_params.get(kind, {})
    assert function
    try:
        inspect.signature(function).bind(None, **params)
    except TypeError as error:
        raise UsageError(f"The motor {kind} does not fit its parameters: {error}. Correct motor_params.") from None
    return partial(function, **params)
