"""The velocity that each robot is asked for. An episode's commands are all drawn as it starts."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from isaac_eval.tasks.base import Task
from isaac_eval.tasks.rebuilt.contract import Commands
from isaac_eval.tasks.rebuilt.rewards import TRACKING_WIDTH

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.robot_state import RobotState

_SLOWEST_FORWARD = 0.3  # m/s, as in mjlab


class VelocityCommands:
    def __init__(self, task: Task, settings: Commands, episode_seconds: float) -> None:
        self._settings, self._task = settings, task
        self._count = max(1, math.ceil(episode_seconds / settings.seconds[0] - 1e-6))
        ranges = [settings.x, settings.y, settings.yaw, settings.heading, settings.seconds, *[(0.0, 1.0)] * 4]
        self._middle = task.tensor([(low + high) / 2 for low, high in ranges])
        self._half = task.tensor([(high - low) / 2 for low, high in ranges])
        self._draws = task.random(self._count * len(ranges))
        # x, y, yaw, a heading, whether to turn to it, and whether x and y are the world's
        self._plan = task.episode_state(self._count, 6)
        self._ends = task.episode_state(self._count - 1)  # the step at which each gives way to the next
        self.steered: Tensor | None = None  # (3,), in place of all of them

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
        ends = (seconds[:, :-1] / self._task.step_time - 1e-3).ceil().cumsum(1)
        torch.where(envs.unsqueeze(1), ends, self._ends, out=self._ends)

    def idle_tracking(self, steps: Tensor) -> Tensor:
        """The mean tracking of a robot that stands still for an episode's first (num_envs, 1) steps."""
        x, y = self._plan[:, :, 0], self._plan[:, :, 1]
        tracking = ((x * x + y * y) * (-1 / TRACKING_WIDTH)).exp()
        durations = torch.cat((torch.zeros_like(steps), torch.minimum(self._ends, steps), steps), dim=1).diff()
        return (tracking * durations).sum(1) / steps[:, 0]

    def now(self, robot: RobotState) -> Tensor:
        if self.steered is not None:
            return self.steered.expand_as(robot.command)
        settings = self._settings
        index = (self._task.episode_steps.unsqueeze(1) >= self._ends).sum(1)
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
