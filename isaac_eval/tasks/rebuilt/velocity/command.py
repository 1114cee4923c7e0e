"""The velocity that each robot is asked for, and how well it follows."""

from __future__ import annotations

import math
from typing import Mapping, Sequence

import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.contract import Contract, as_tree
from isaac_eval.tasks.rebuilt.mdp.commands import CommandTerm
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Manoeuvre
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.model.checks import require, require_ranges
from isaac_eval.tasks.rebuilt.velocity.collapse import Collapse
from isaac_eval.tasks.rebuilt.velocity.manoeuvres import velocity_manoeuvres
from isaac_eval.tasks.rebuilt.velocity.measures import (
    SUMS,
    episode_metrics,
    step_figures,
    tracking_and_errors,
    tracking_of,
)
from isaac_eval.tasks.rebuilt.velocity.spec import velocity_spec
from isaac_eval.trees import Tree

_MOST_COMMANDS = 10_000  # in an episode
_SLOWEST_FORWARD = 0.3  # m/s, as in mjlab


class VelocityCommand(CommandTerm):
    """m/s ahead, m/s to the left, and rad/s anticlockwise. An episode's commands are all drawn as it starts."""

    names = ("x", "y", "yaw")

    def __init__(self, task: RobotTask) -> None:
        super().__init__(task)
        contract = task.built.contract
        _check(contract)
        self._settings = settings = contract.commands
        self._count = max(1, math.ceil(contract.episode_seconds / settings.seconds[0] - 1e-6))
        ranges = [settings.x, settings.y, settings.yaw, settings.heading, settings.seconds, *[(0.0, 1.0)] * 4]
        self._middle = task.tensor([(low + high) / 2 for low, high in ranges])
        self._half = task.tensor([(high - low) / 2 for low, high in ranges])
        self._draws = task.random(self._count * len(ranges))
        # x, y, yaw, a heading, whether to turn to it, and whether x and y are the world's
        self._plan = task.episode_state(self._count, 6)
        self._ends = task.episode_state(self._count - 1)  # the step at which each gives way to the next
        self._sums = task.episode_state(SUMS)
        self._whole_idle = task.episode_state()  # the idle tracking of all its steps, also those after a fall
        self.spec = velocity_spec(settings.x, settings.y, settings.yaw)
        self.terminations = {"collapse": Collapse(task)} if contract.needs_foot_sensors else {}
        self.rewards = {
            "tracking": lambda: self._tracking[:, 0],
            "yaw_tracking": lambda: self._tracking[:, 1],
            "velocity_error": lambda: self._errors[:, 0],
            "yaw_rate_error": lambda: self._errors[:, 1],
        }

    def start(self, envs: Tensor) -> None:
        settings = self._settings
        drawn = self._draws.view(-1, self._count, len(self._middle)) * self._half + self._middle
        x, y, yaw, heading, seconds, turns, stands, forward, in_world = drawn.unbind(2)
        is_forward, moves = forward < settings.forward_share, stands >= settings.standing_share
        x = torch.where(is_forward, x.abs().clamp(min=_SLOWEST_FORWARD), x)
        y, yaw = y * ~is_forward, yaw * ~is_forward
        travels = moves & (torch.hypot(x, y) >= settings.dead_zone)
        flags = (moves & (turns < settings.heading_share)).float(), (in_world < settings.world_share).float()
        plan = torch.stack((x * travels, y * travels, yaw * moves, heading, *flags), dim=2)
        torch.where(envs.view(-1, 1, 1), plan, self._plan, out=self._plan)
        ends = (seconds[:, :-1] / self.task.step_time - 1e-3).ceil().cumsum(1)
        torch.where(envs.unsqueeze(1), ends, self._ends, out=self._ends)
        torch.where(envs, self._idle_tracking(plan, ends), self._whole_idle, out=self._whole_idle)

    def _idle_tracking(self, plan: Tensor, ends: Tensor) -> Tensor:
        """The sum of the tracking of a robot that stands still through this plan."""
        steps = float(self.task.built.contract.episode_steps)
        starts = torch.nn.functional.pad(ends.clamp(max=steps), (1, 0))
        durations = torch.nn.functional.pad(starts, (0, 1), value=steps).diff()
        return (tracking_of(plan[:, :, :2].square().sum(2)) * durations).sum(1)

    def planned(self, robot: RobotState) -> Tensor:
        settings = self._settings
        index = (self.task.episode_steps.unsqueeze(1) >= self._ends).sum(1)
        plan = self._plan.gather(1, index.view(-1, 1, 1).expand(-1, 1, 6))[:, 0]
        if not (settings.heading_share or settings.world_share):
            return plan[:, :3]
        x, y, yaw, heading, turns, in_world = plan.unbind(1)
        error = (heading - robot.heading + math.pi) % (2 * math.pi) - math.pi
        yaw = torch.where(turns > 0.0, (settings.heading_gain * error).clamp(*settings.yaw), yaw)
        if settings.world_share:
            angle = robot.heading * in_world
            x, y = x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()
        return torch.stack((x, y, yaw), dim=1)

    def measure(self, robot: RobotState) -> None:
        velocity, yaw_rate = robot.linear_velocity[:, :2], robot.angular_velocity[:, 2]
        self._tracking, self._errors = tracking_and_errors(robot.command, velocity, yaw_rate)
        power = (robot.joint_torque * robot.joint_velocity).abs().sum(1, keepdim=True)
        self._sums += step_figures(self._tracking, self._errors, power, self.task.qvel)

    def metrics(self, terminated: Tensor) -> Mapping[str, Tensor]:
        task, whole = self.task, float(self.task.built.contract.episode_steps)
        steps = task.episode_steps
        return episode_metrics(self._sums, steps, whole, self._whole_idle, terminated, task.step_time, task.weight)

    def actual(self, robot: RobotState) -> Tensor:
        return torch.cat((robot.linear_velocity[:, :2], robot.angular_velocity[:, 2:]), dim=1)

    def markers(self, robot: RobotState) -> Tensor:
        level = torch.stack((self.now(robot), self.actual(robot)), dim=1)[:, :, :2]
        return torch.nn.functional.pad(level, (0, 1))

    def manoeuvres(self) -> Sequence[Manoeuvre]:
        return velocity_manoeuvres(self.spec.controls)

    def deployment(self) -> Tree:
        return {"command_ranges": {key: getattr(self._settings, key) for key in self.names}}


def _check(contract: Contract) -> None:
    require(not contract.fixed_base, "fixed_base", True, "False, since a robot on a fixed base has no velocity")
    require_ranges({"commands": as_tree(contract)["commands"]})
    seconds = list(contract.commands.seconds)
    require(seconds[0] >= contract.control_period, "commands.seconds", seconds, "a control period or more")
    wanted = f"times that give an episode at most the limit of {_MOST_COMMANDS:,} commands"
    require(contract.episode_seconds / seconds[0] <= _MOST_COMMANDS, "commands.seconds", seconds, wanted)
