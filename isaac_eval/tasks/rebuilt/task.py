"""A legged robot follows velocity commands, as a contract describes it."""

from __future__ import annotations

from typing import Mapping

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.rebuilt.collapse import COLLAPSE, Collapse
from isaac_eval.tasks.rebuilt.commands import VelocityCommands
from isaac_eval.tasks.rebuilt.drive import Drive
from isaac_eval.tasks.rebuilt.observer import Observer
from isaac_eval.tasks.rebuilt.rewards import REWARDS, TRACKING_WIDTH, Transition
from isaac_eval.tasks.rebuilt.robot_state import PRODUCTS_TO_MATRIX, RobotState
from isaac_eval.tasks.rebuilt.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.starts import Starts
from isaac_eval.tasks.rebuilt.terminations import TerminationManager

_AT_LIMIT = 0.999
_LEAST_DISTANCE = 0.1  # m, so that a robot that stands has a finite cost of transport
_GRAVITY = 9.81


class VelocityTask(RobotTask):
    def setup(self) -> None:
        super().setup()
        contract, joints, count = self.built.contract, self.built.joints, len(self.built.joints.names)
        self.drive = Drive(self, self.built, self.position_columns, self.velocity_columns)
        self.commands = VelocityCommands(self, contract.commands, contract.episode_seconds)
        self._starts, self._to_matrix = Starts(self, self.built, self.ground_height), self.tensor(PRODUCTS_TO_MATRIX)
        robot = RobotState(self)
        self.observer = Observer(self, contract, robot, [joints.names[index] for index in joints.driven])
        self.observation_names = self.observer.names
        falls = {COLLAPSE: Collapse(self)} if contract.collapse_is_fall else {}
        self.terminations = TerminationManager(self, robot, falls)
        for name in contract.rewards.keys() - REWARDS.keys():
            raise UsageError(f"There is no reward term {name}. {suggest(name, REWARDS)}")
        self._previous_action = self.previous_actions if "action_rate" in contract.rewards else self.actions
        # Over the episode: tracking, both errors, the joints' power, the speed, and the joints at their limit.
        self._sums = self.episode_state(6)
        limited = count * (2 if self.built.motors.is_dc.any() else 1)  # a DC motor has a limit of its own too
        self._limited_forces = self._state.sensordata[:, :limited].view(len(self.qpos), -1, count)
        self._limits = torch.zeros_like(self._limited_forces)
        self._weight = torch.zeros_like(self.mass)
        self.use_model(self.model, slice(None))

    def use_model(self, model: mujoco.MjModel, envs: slice) -> None:
        """The metrics of these envs go by its mass and its motors' limits."""
        names = self.built.joints.names
        limits = [
            model.jnt_actfrcrange[[model.joint(name).id for name in names], 1],
            model.actuator_forcerange[: len(names), 1],
        ]
        self._limits[envs] = self.tensor(_AT_LIMIT * np.array(limits)[: self._limits.shape[1]])
        self._weight[envs] = float(model.body_mass.sum()) * _GRAVITY
        self.mass[envs] = float(model.body_mass.sum())

    def start(self) -> tuple[Tensor, Tensor]:
        return self._starts.state(self._to_matrix)

    def on_episode_start(self, envs: Tensor) -> None:
        robot, current = RobotState(self), self.command
        self.commands.start(envs)
        torch.where(envs.unsqueeze(1), self.commands.now(robot), current, out=current)
        self.observer.start(envs, robot)

    def control(self) -> Tensor:
        return self.drive.targets()

    def on_step(self) -> None:
        super().on_step()
        robot, command = RobotState(self), self.command
        error, yaw_error = robot.linear_velocity[:, :2] - command[:, :2], robot.angular_velocity[:, 2] - command[:, 2]
        squared = torch.stack(((error * error).sum(1), yaw_error * yaw_error), dim=1)
        tracking, errors = (squared * (-1 / TRACKING_WIDTH)).exp(), squared.sqrt()
        power = (robot.joint_torque * robot.joint_velocity).abs().sum(1, keepdim=True)
        speed = torch.hypot(self.qvel[:, :1], self.qvel[:, 1:2])
        at_limit = self._limited_forces.abs() >= self._limits
        saturated = (at_limit[:, 0] | at_limit[:, -1]).sum(1, keepdim=True).float()
        self._sums += torch.cat((tracking[:, :1], errors, power, speed, saturated), dim=1)
        self._transition = Transition(robot, tracking[:, 0], tracking[:, 1], errors, self._previous_action)
        self.terminations.update(robot)
        command.copy_(self.commands.now(robot))
        self.observer.advance(robot)

    def observe(self) -> Tensor:
        return self.observer.observation()

    def reward(self, observation: Tensor) -> Mapping[str, Tensor]:
        contract = self.built.contract
        terms = {
            name: REWARDS[name](self._transition) * (weight * self.step_time)
            for name, weight in contract.rewards.items()
        }
        if contract.reward_floor is not None:
            terms["floor"] = (contract.reward_floor - torch.stack(list(terms.values())).sum(0)).clamp(min=0.0)
        return terms

    def terminated(self, observation: Tensor) -> Tensor:
        return self.terminations.any()

    def episode_metrics(self, terminated: Tensor) -> Mapping[str, Tensor]:
        steps = self.episode_steps.float().unsqueeze(1)
        tracking, error, yaw_error, _, _, saturated = (self._sums / steps).unbind(1)
        distance = (self._sums[:, 4] * self.step_time).clamp(min=_LEAST_DISTANCE)
        return {
            "tracking": torch.where(terminated, self._sums[:, 0] / float(self.settings["episodeLength"]), tracking),
            "idle_tracking": self.commands.idle_tracking(
                torch.where(terminated.unsqueeze(1), float(self.settings["episodeLength"]), steps)
            ),
            "velocity_error": error,
            "yaw_rate_error": yaw_error,
            "cost_of_transport": self._sums[:, 3] * self.step_time / (self._weight * distance),
            "torque_saturation": saturated / float((~self.built.motors.is_passive).sum()),
        }
