"""The gains of the torques that a task computes from its actions, found by trying."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch import Tensor

_NUDGE = 2**-6  # in radians, radians a second and actions: too small to reach a motor's limit
_TOLERANCE = 2e-3  # N m
_DIGITS = 5


class Controller(NamedTuple):
    """A PD controller for each joint. Each field has one number for each."""

    stiffness: Tensor
    damping: Tensor
    scale: Tensor  # of an action: to a position; without stiffness to a velocity; without either to a torque
    offset: Tensor

    @property
    def kinds(self) -> list[str]:
        gains = zip(self.stiffness.tolist(), self.damping.tolist())
        return ["position" if stiffness else "velocity" if damping else "effort" for stiffness, damping in gains]


def per_joint(task: object, name: str, joints: int) -> Tensor | None:
    """The first env's values in a tensor of the task. None unless it has one of this name, with one for each joint."""
    values = getattr(task, name, None)
    return values.reshape(-1, joints)[0] if isinstance(values, Tensor) and values.shape[-1:] == (joints,) else None


def measure_controller(task: Any) -> Controller | None:
    """The task's controller. None unless its torques are those of one, which an actuator network's are not.

    This moves the task's tensors of joints, so reset it afterwards.
    """
    compute, pose = getattr(task, "_compute_torques", None), getattr(task, "default_dof_pos", None)
    position, velocity = getattr(task, "dof_pos", None), getattr(task, "dof_vel", None)
    if not (compute and isinstance(pose, Tensor) and isinstance(position, Tensor) and isinstance(velocity, Tensor)):
        return None
    if position.shape != (task.num_envs, task.num_actions) or pose.shape[-1] != task.num_actions:
        return None

    def torques(nudges: Tensor) -> Tensor:
        position[:], velocity[:] = pose + nudges[0], nudges[1]
        return compute(nudges[2].expand_as(position).clone()).view_as(position)[0].clone()

    each_alone = _NUDGE * torch.eye(3, device=position.device)[:, :, None].expand(3, 3, task.num_actions)
    try:
        at_rest = torques(0 * each_alone[0])
        slopes = torch.stack([(torques(nudges) - at_rest) / _NUDGE for nudges in each_alone])
        mixed = _NUDGE * torch.randn(3, task.num_actions, generator=torch.Generator().manual_seed(0)).to(slopes)
        is_linear = torch.allclose(torques(mixed), at_rest + (slopes * mixed).sum(0), 0.0, _TOLERANCE)
    except (TypeError, AttributeError, RuntimeError):  # a fork's may take other arguments, or return more
        return None
    stiffness, damping, gain = _rounded(-slopes[0]), _rounded(-slopes[1]), slopes[2]
    if not (is_linear and gain.abs().min() > 0 and stiffness.min() >= 0 and damping.min() >= 0):
        return None
    divisor = torch.where(stiffness > 0, stiffness, torch.where(damping > 0, damping, torch.ones_like(damping)))
    offset = pose.reshape(-1, task.num_actions)[0] * (stiffness > 0) + at_rest / divisor
    return Controller(stiffness, damping, _rounded(gain / divisor), _rounded(offset))


def _rounded(values: Tensor) -> Tensor:
    """To the digits that float32 leaves of a difference."""
    return values.new_tensor([float(f"{round(value, _DIGITS):.{_DIGITS}g}") + 0.0 for value in values.tolist()])
