"""The state in which a robot begins an episode."""

from __future__ import annotations

from typing import Callable

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.base import Task
from isaac_eval.tasks.rebuilt.contract import Axis
from isaac_eval.tasks.rebuilt.model import RobotModel
from isaac_eval.tasks.rebuilt.robot_state import rotation_matrix

_AXES: tuple[Axis, ...] = ("x", "y", "z", "roll", "pitch", "yaw")
_FOOTPRINT = np.stack(np.meshgrid(*[np.linspace(-0.4, 0.4, 9)] * 2), axis=-1).reshape(-1, 2)  # m around the base


def _narrowed(bounds: np.ndarray, factor: float) -> np.ndarray:
    return bounds + np.array([1, -1]) * np.ptp(bounds) * (1 - factor) / 2


class Starts:
    """Draws each episode's first state from the contract's `reset`."""

    def __init__(self, task: Task, built: RobotModel, ground_height: Callable[[Tensor], Tensor]) -> None:
        reset, model, names = built.contract.reset, built.model, built.joints.names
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
        self._draws, self._sizes = task.random(len(ranges)), [3, 3, 3, 3, *[len(names)] * 3, 1]
        self._places = task.tensor(np.pad(places, ((0, 0), (0, 1))))
        self._footprint, self._ground_height = task.tensor(_FOOTPRINT), ground_height
        joints = [model.joint(name) for name in names]
        limits = [
            _narrowed(joint.range, reset.joint_limit_factor) if joint.limited[0] else (-np.inf, np.inf)
            for joint in joints
        ]
        self._low, self._high = task.tensor(np.array(limits).T)
        self._default_pose, self._rest = task.tensor(built.joints.values("default_pose", 0)), task.tensor(built.pose)
        self._positions = torch.tensor([int(joint.qposadr[0]) for joint in joints], device=task.qpos.device)
        self._velocities = torch.tensor([int(joint.dofadr[0]) for joint in joints], device=task.qpos.device)
        turned = np.empty((4, 4))
        for row, unit in zip(turned, np.eye(4)):
            mujoco.mju_mulQuat(row, np.divide(reset.rotation, np.linalg.norm(reset.rotation)), unit)
        self._turned, self._task = task.tensor(turned), task

    def state(self, to_matrix: Tensor) -> tuple[Tensor, Tensor]:
        drawn = self._draws * self._half + self._middle
        position, angles, linear, angular, scale, offset, speed, place = drawn.split(self._sizes, dim=1)
        (cos_r, cos_p, cos_y), (sin_r, sin_p, sin_y) = (angles / 2).cos().unbind(1), (angles / 2).sin().unbind(1)
        parts = (
            cos_r * cos_p * cos_y + sin_r * sin_p * sin_y,
            sin_r * cos_p * cos_y - cos_r * sin_p * sin_y,
            cos_r * sin_p * cos_y + sin_r * cos_p * sin_y,
            cos_r * cos_p * sin_y - sin_r * sin_p * cos_y,
        )
        quaternion = torch.stack(parts, dim=1) @ self._turned
        position = position + self._places.index_select(0, place[:, 0].long())
        qpos, qvel = self._rest.expand_as(self._task.qpos).clone(), torch.zeros_like(self._task.qvel)
        qpos[:, :3], qpos[:, 3:7] = position, quaternion
        qpos[:, 2] += self._ground_height(position[:, None, :2] + self._footprint).amax(1)
        qvel[:, :3], qvel[:, 3:6] = linear, (angular.unsqueeze(2) * rotation_matrix(quaternion, to_matrix)).sum(1)
        qpos.index_copy_(1, self._positions, (self._default_pose * scale + offset).clamp(self._low, self._high))
        return qpos, qvel.index_copy_(1, self._velocities, speed)
