"""The built-in simulator for a task that a contract describes."""

from __future__ import annotations

import dataclasses
import math
from typing import Sequence

import torch
from mujoco import MjModel
from torch import Tensor

from isaac_eval.envs.builtin import BuiltinEnv
from isaac_eval.envs.request import EnvRequest
from isaac_eval.physics.protocol import Physics
from isaac_eval.scene.shapes import Scene
from isaac_eval.spaces import Continuous
from isaac_eval.tasks.rebuilt.contract import parse
from isaac_eval.tasks.rebuilt.model import build_model
from isaac_eval.tasks.rebuilt.registry import has_users_terms
from isaac_eval.tasks.rebuilt.robot_state import RobotState
from isaac_eval.tasks.rebuilt.task import VelocityTask
from isaac_eval.tasks.rebuilt.velocity_spec import velocity_spec
from isaac_eval.tasks.robots.robot import load_robot


def make_env(request: EnvRequest, *, warp: bool = False) -> RebuiltEnv:
    """The request's task is a contract, as a tree."""
    contract = parse(request.task, "task.")
    built = build_model(contract, load_robot(contract.robot))
    settings = {
        "robot_model": built,
        "is_training": request.training,
        "episodeLength": contract.episode_steps,
        "clipActions": contract.action_clip,
        "clipObservations": contract.observation_clip,
    }
    return RebuiltEnv.build(
        VelocityTask, settings, built.model, built.substeps, contract.training_scales, request, warp
    )


class RebuiltEnv(BuiltinEnv):
    """It is also Steerable, Marked and Instrumented."""

    task: VelocityTask

    def __init__(self, task: VelocityTask, physics: Physics, training: bool = False) -> None:
        super().__init__(task, physics, training)
        contract = task.built.contract
        self.is_users_code = has_users_terms(contract) or task.drive.has_own_motors
        self.joint_names = task.built.joints.names
        self.termination_names = task.terminations.names
        actions = Continuous.symmetric(task.actions.shape[1], contract.action_clip or math.inf)
        self.spec = dataclasses.replace(
            self.spec, action_space=actions, can_fall=bool(task.terminations.names), task=velocity_spec(contract)
        )

    def simulate(self) -> None:
        task, drive, ctrl = self.task, self.task.drive, self.physics.state.ctrl
        is_scheduled = drive.is_delayed or drive.has_own_motors or self._delays.any()
        schedule = self._delay.schedule(drive.delay() + self._delays_on_device).unbind(1) if is_scheduled else None

        def control(substep: int) -> None:
            task.before_substep(substep)
            if schedule:
                ctrl.copy_(drive.torques(schedule[substep]))

        self.physics.step(self._active, control if schedule or task.watches_substeps else None)

    def _use_model(self, model: MjModel, envs: slice) -> None:
        super()._use_model(model, envs)
        self.task.use_model(model, envs)

    def scene(self) -> Scene:
        built = self.task.built
        return dataclasses.replace(built.robot.scene, ground=built.terrain.ground if built.terrain else None)

    def configuration(self) -> Tensor:
        return self.task.configuration()

    def steer(self, command: Sequence[float] | None) -> None:
        self.task.commands.steered = None if command is None else self.task.tensor(command)

    def command_and_actual(self) -> Tensor:
        robot = RobotState(self.task)
        actual = torch.cat((robot.linear_velocity[:, :2], robot.angular_velocity[:, 2:]), dim=1)
        return torch.stack((robot.command, actual), dim=1)

    def markers(self) -> Tensor:
        arrows, steered = self.command_and_actual(), self.task.commands.steered
        if steered is not None:
            arrows[:, 0] = steered
        arrows[:, :, 2] = 0.0  # the rate of turning has no arrow
        return arrows

    def joint_readings(self) -> Tensor:
        robot = RobotState(self.task)
        targets = self.task.drive.targets()[:, : len(self.joint_names)]
        return torch.stack((targets, robot.joint_position, robot.joint_torque), dim=1)

    def terminations(self) -> Tensor:
        return self.task.terminations.holding
