"""The state in which a robot begins an episode."""

from __future__ import annotations

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.contract import Axis
from isaac_eval.tasks.rebuilt.mdp.robot_state import PRODUCTS_TO_MATRIX, rotation_matrix
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask

_AXES: tuple[Axis, ...] = ("x", "y", "z", "roll", "pitch", "yaw")
_FOOTPRINT = np.stack(np.meshgrid(*[np.linspace(-0.4, 0.4, 9)] * 2), axis=-1).reshape(-1, 2)  # m around the base


class Starts:
    """Draws each episode's first state from the contract's `reset`."""

    def __init__(self, task: RobotTask) -> None:
        self._task, built = task, task.built
        reset, names = built.contract.reset, built.joints.names
        pose = [np.add(reset.pose.get(axis, (0, 0)), built.start_height * (axis == "z")) for axis in _AXES]
        velocity = [reset.velocity.get(axis, (0, 0)) for axis in _AXES]
        per_joint = [
            (still, still) if is_passive else bounds
            for bounds, still in ((reset.joint_scale, 1), (reset.joint_offset, 0), (reset.joint_velocity, 0))
            for is_passive in built.motors.is_passive
        ]
        places = built.terrain.starts if built.terrain else np.zeros((1, 2))
        ranges = np.array([*pose, *velocity, *per_joint, (0, len(places) - 1e-3)], float)
        self._middle, self._half = task.tensor(ranges.mean(1)), task.tensor(np.ptp(ranges, axis=1) / 2)
        self._draws, self._sizes = task.random(len(ranges)), [12, *[len(names)] * 3, 1]
        self._places, self._footprint = task.tensor(np.pad(places, ((0, 0), (0, 1)))), task.tensor(_FOOTPRINT)
        limits = np.array([_limits(built.model, name, reset.joint_limit_factor) for name in names])
        self._low, self._high = task.tensor(limits.T)
        self._rest, self._to_matrix = task.tensor(built.pose), task.tensor(PRODUCTS_TO_MATRIX)
        turned = np.empty((4, 4))
        for row, unit in zip(turned, np.eye(4)):
            mujoco.mju_mulQuat(row, np.divide(reset.rotation, np.linalg.norm(reset.rotation)), unit)
        self._turned = task.tensor(turned)

    def _drawn(self) -> tuple[Tensor, ...]:
        """For each env's episode: the base's pose and velocity, the joints' scales, offsets and speeds, and a place."""
        return (self._draws * self._half + self._middle).split(self._sizes, dim=1)

    def state(self) -> tuple[Tensor, Tensor]:
        """`qpos` and `qvel` for the random numbers of each env's episode."""
        task = self._task
        base, scale, offset, speed, place = self._drawn()
        qpos, qvel = self._rest.expand_as(task.qpos).clone(), torch.zeros_like(task.qvel)
        if not task.built.contract.fixed_base:
            self._place_base(qpos, qvel, base, place[:, 0].long())
        qpos.index_copy_(1, task.position_columns, (task.default_pose * scale + offset).clamp(self._low, self._high))
        return qpos, qvel.index_copy_(1, task.velocity_columns, speed)

    def _place_base(self, qpos: Tensor, qvel: Tensor, drawn: Tensor, place: Tensor) -> None:
        position, angles, linear, angular = drawn.split(3, dim=1)
        quaternion = from_euler(angles) @ self._turned
        position = position + self._places.index_select(0, place)
        qpos[:, :3], qpos[:, 3:7] = position, quaternion
        qpos[:, 2] += self._task.ground_height(position[:, None, :2] + self._footprint).amax(1)
        qvel[:, :3], qvel[:, 3:6] = linear, (angular.unsqueeze(2) * rotation_matrix(quaternion, self._to_matrix)).sum(1)


def from_euler(angles: Tensor) -> Tensor:
    """Rows of roll, pitch and yaw as quaternions, wxyz."""
    (cos_r, cos_p, cos_y), (sin_r, sin_p, sin_y) = (angles / 2).cos().unbind(1), (angles / 2).sin().unbind(1)
    parts = (
        cos_r * cos_p * cos_y + sin_r * sin_p * sin_y,
        sin_r * cos_p * cos_y - cos_r * sin_p * sin_y,
        cos_r * sin_p * cos_y + sin_r * cos_p * sin_y,
        cos_r * cos_p * sin_y - sin_r * sin_p * cos_y,
    )
    return torch.stack(parts, dim=1)


def _limits(model: mujoco.MjModel, name: str, factor: float) -> np.ndarray:
    """That share of a joint's range, about its middle."""
    joint = model.joint(name)
    if not joint.limited[0]:
        return np.array([-np.inf, np.inf])
    return joint.range + np.array([1, -1]) * np.ptp(joint.range) * (1 - factor) / 2
