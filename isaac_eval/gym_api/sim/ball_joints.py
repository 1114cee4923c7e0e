"""Three hinges at one point, which Isaac Gym simulates as a ball joint.

A ball joint's position is a rotation vector, and its velocity and torque are about the child's own axes. MuJoCo cannot
limit each axis of a ball joint, so the hinges stay, and what the task reads and writes is converted.
"""

from __future__ import annotations

from typing import Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.gym_api.sim.actors import Actor
from isaac_eval.gym_api.values.quaternions import (
    quat_conjugate,
    quat_from_angle_axis,
    quat_from_euler_xyz,
    quat_rotate,
)


class BallJoints:
    """Converts (num_envs, dofs) tensors. The other joints' entries pass as they are."""

    def __init__(self, actors: Sequence[Actor], device: torch.device) -> None:
        columns, hands, before = [], [], 0
        for asset in (actor.asset for actor in actors):
            for first in asset.ball_joints():
                columns.append(before + first + np.arange(3))
                hands.append(np.sign(np.linalg.det(asset.robot.model.jnt_axis[asset.joint_ids[first : first + 3]])))
            before += len(asset.dof_names)
        self._columns = torch.tensor(np.reshape(columns, (-1, 3)), dtype=torch.long, device=device)
        # -1 where the axes are left-handed. Turning the other way about each then stands for x, y and z.
        self._hands = torch.tensor(hands, dtype=torch.float32, device=device)[:, None]

    def _with(self, values: Tensor, balls: Tensor) -> Tensor:
        return values.index_copy(1, self._columns.flatten(), balls.flatten(1))

    def _axes(self, angles: Tensor) -> Tensor:
        """(num_envs, balls, 3, 3): each hinge's axis in the child's frame, as a column."""
        turns = angles[:, self._columns] * self._hands
        (_, sin_y, sin_z), (_, cos_y, cos_z) = turns.sin().unbind(-1), turns.cos().unbind(-1)
        zero = torch.zeros_like(sin_y)
        entries = (cos_y * cos_z, sin_z, zero, -cos_y * sin_z, cos_z, zero, sin_y, zero, zero + 1)
        return torch.stack(entries, -1).unflatten(-1, (3, 3))

    def ball_positions(self, angles: Tensor) -> Tensor:
        # Turns about a body's own x, y and z undo the opposite turns about the world's.
        turn = quat_conjugate(quat_from_euler_xyz(*(-angles[:, self._columns] * self._hands).unbind(-1)))
        axis, real = (turn * torch.where(turn[..., 3:] < 0, -1.0, 1.0)).split((3, 1), -1)
        length = axis.norm(dim=-1, keepdim=True).clamp_min(1e-12)
        return self._with(angles, axis * (2 * torch.atan2(length, real) / length) * self._hands)

    def ball_velocities(self, angles: Tensor, speeds: Tensor) -> Tensor:
        return self._with(speeds, (self._axes(angles) @ speeds[:, self._columns, None]).squeeze(-1))

    def hinge_angles(self, positions: Tensor) -> Tensor:
        vectors = positions[:, self._columns] * self._hands
        turn = quat_from_angle_axis(vectors.norm(dim=-1), vectors)
        x, y, z = (quat_rotate(turn, axis.expand_as(vectors)) for axis in torch.eye(3, device=vectors.device))
        angles = (torch.atan2(-z[..., 1], z[..., 2]), z[..., 0].clamp(-1, 1).asin(), torch.atan2(-y[..., 0], x[..., 0]))
        return self._with(positions, torch.stack(angles, -1) * self._hands)

    def hinge_speeds(self, angles: Tensor, velocities: Tensor) -> Tensor:
        return self._with(velocities, torch.linalg.solve_ex(self._axes(angles), velocities[:, self._columns])[0])

    def hinge_torques(self, angles: Tensor, torques: Tensor) -> Tensor:
        return self._with(torques, (torques[:, self._columns].unsqueeze(-2) @ self._axes(angles)).squeeze(-2))
