"""What motors do between the physics steps: wait out their delay, and compute the torques that MuJoCo cannot."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Callable

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.mdp.motors.network import NetworkMotor
from isaac_eval.tasks.rebuilt.mdp.motors.remotized import RemotizedMotor
from isaac_eval.tasks.rebuilt.mdp.motors.state import MotorState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.motors.kinds import (
    NETWORK,
    REMOTIZED,
    NetworkParams,
    RemotizedParams,
    computed_kind,
    params_of,
)
from isaac_eval.tasks.rebuilt.motors.network_file import network_of
from isaac_eval.tasks.rebuilt.registry import registered

_AT_LIMIT = 0.999


class Actuators:
    """A task's motors as it is played. The PD and DC ones are in the model, and cost nothing here."""

    def __init__(self, task: RobotTask, targets: Tensor) -> None:
        """`targets` are any, with which each function is tried once."""
        self._task, joints, motors = task, task.built.joints, task.built.motors
        count = len(joints.names)
        delays = [np.pad(joints.values(key, 0), (0, task.model.nu - count)) for key in ("delay_ms", "delay_spread_ms")]
        self.is_delayed = bool(np.any(delays))
        self._least_delay, self._delay_spread = task.tensor(np.round(np.array(delays) / 1000 / task.model.opt.timestep))
        self._delay_draw = task.random(1)
        self._functions: list[tuple[Callable[[MotorState], Tensor], MotorState, Tensor]] = []
        for kind in dict.fromkeys(np.array(motors.kinds)[motors.is_function].tolist()):
            indices = np.flatnonzero(np.array(motors.kinds) == kind)
            state = MotorState(task, indices)
            self._functions.append((_function(kind, task, state), state, task.indices(indices.tolist())))
        self._loads = [(each.load, at) for each, _, at in self._functions if isinstance(each, RemotizedMotor)]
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

    def at_limit(self) -> Tensor:
        """(num_envs, joints) bool: the motors that were at a limit in the last physics step."""
        reached = self._limited_forces.abs() >= self._limits
        at_limit = reached[:, 0] | reached[:, -1]
        for load, indices in self._loads:
            at_limit.index_copy_(1, indices, at_limit.index_select(1, indices) | (load >= _AT_LIMIT))
        return at_limit

    def saturated(self) -> Tensor:
        """(num_envs,): how many those are."""
        return self.at_limit().sum(1).float()


def _function(kind: str, task: RobotTask, state: MotorState) -> Callable[[MotorState], Tensor]:
    """A motor that is not in the model, with the parameters that the task gives it."""
    contract = task.built.contract
    if computed_kind(kind) == REMOTIZED:
        return RemotizedMotor(params_of(contract, kind, RemotizedParams), state)
    if computed_kind(kind) == NETWORK:
        return NetworkMotor(params_of(contract, kind, NetworkParams), network_of(contract, kind).layers, state)
    function, params = registered("motor", kind), contract.motor_params.get(kind, {})
    assert function
    try:
        inspect.signature(function).bind(None, **params)
    except TypeError as error:
        raise UsageError(f"The motor {kind} does not fit its parameters: {error}. Correct motor_params.") from None
    return partial(function, **params)
