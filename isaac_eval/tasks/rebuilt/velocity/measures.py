"""The figures of following a velocity command, for one step and for an episode."""

from __future__ import annotations

import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.velocity.spec import TRACKING_WIDTH

SUMS = 6  # tracking, idle tracking, both errors, power and speed
_LEAST_DISTANCE = 0.1  # m, so that a robot that stands has a finite cost of transport


def tracking_of(squared_error: Tensor) -> Tensor:
    return (squared_error * (-1 / TRACKING_WIDTH)).exp()


def tracking_and_errors(command: Tensor, velocity: Tensor, yaw_rate: Tensor) -> tuple[Tensor, Tensor]:
    """The tracking of the velocity, of the yaw rate and of a robot that stands still, and the first two's errors."""
    error, yaw_error, idle_error = velocity - command[:, :2], yaw_rate - command[:, 2], command[:, :2]
    squared = torch.stack(((error * error).sum(1), yaw_error * yaw_error, (idle_error * idle_error).sum(1)), dim=1)
    return tracking_of(squared), squared.sqrt()[:, :2]


def step_figures(tracking: Tensor, errors: Tensor, power: Tensor, velocity: Tensor) -> Tensor:
    """(num_envs, SUMS): what one step adds to an episode's sums. `velocity` begins with its two level parts."""
    speed = torch.hypot(velocity[:, :1], velocity[:, 1:2])
    return torch.cat((tracking[:, :1], tracking[:, 2:], errors, power, speed), dim=1)


def episode_metrics(
    sums: Tensor, steps: Tensor, whole: float, whole_idle: Tensor, terminated: Tensor, step_time: float, weight: Tensor
) -> dict[str, Tensor]:
    """The metrics after so many steps of an episode of `whole`. After a fall, the rest counts as not tracked.

    `whole_idle` is the sum of the idle tracking of all its steps, also those after a fall.
    """
    tracking, idle, error, yaw_error, _, _ = (sums / steps.float().unsqueeze(1)).unbind(1)
    distance = (sums[:, 5] * step_time).clamp(min=_LEAST_DISTANCE)
    return {
        "tracking": torch.where(terminated, sums[:, 0] / whole, tracking),
        "idle_tracking": torch.where(terminated, whole_idle / whole, idle),
        "velocity_error": error,
        "yaw_rate_error": yaw_error,
        "cost_of_transport": sums[:, 4] * step_time / (weight * distance),
    }
