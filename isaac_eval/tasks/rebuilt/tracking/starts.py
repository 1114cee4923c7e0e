"""The state in which a robot begins a clip."""

from __future__ import annotations

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.scene.transforms import from_wxyz
from isaac_eval.tasks.rebuilt.mdp.robot_state import rotation_matrix
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.mdp.starts import Starts, from_euler


class ClipStarts(Starts):
    """Adds the ranges of the contract's `reset` to one state of the reference, in the world's frame."""

    def __init__(self, task: RobotTask, is_standing: bool) -> None:
        """A robot that `is_standing` takes only the reference's place and heading, as at a controller's hand-over."""
        super().__init__(task)
        self._is_standing = is_standing
        self._middle[2] -= task.built.start_height

    def begin_at(self, qpos: np.ndarray, qvel: np.ndarray) -> None:
        """Makes this the state that later episodes start about."""
        task, turn = self._task, from_wxyz(qpos[3:7])
        qvel = np.concatenate((qvel[:3], turn.apply(qvel[3:6].copy()), qvel[6:]))
        if self._is_standing:
            x, y, _ = turn.apply((1.0, 0.0, 0.0))
            half = np.arctan2(y, x) / 2
            base = (*qpos[:2], task.built.start_height, np.cos(half), 0, 0, np.sin(half))
            qpos, qvel = np.concatenate((base, task.built.pose[7:])), np.zeros_like(qvel)
        turned = np.empty((4, 4))
        for row, unit in zip(turned, np.eye(4)):
            mujoco.mju_mulQuat(row, unit, qpos[3:7])
        self._rest, self._speeds, self._turned = task.tensor(qpos), task.tensor(qvel), task.tensor(turned)

    def origin(self) -> Tensor:
        """(num_envs, 3): where the clip's own origin lies on uneven ground, in each env's episode."""
        place = self._places.index_select(0, self._drawn()[-1][:, 0].long())[:, :2]
        level = self._task.ground_height(place.unsqueeze(1) + self._footprint).amax(1, keepdim=True)
        return torch.cat((place - self._rest[:2], level), dim=1)

    def state(self) -> tuple[Tensor, Tensor]:
        task = self._task
        base, _, offset, speed, _ = self._drawn()
        position, angles, linear, angular = base.split(3, dim=1)
        qpos, qvel = self._rest.expand_as(task.qpos).clone(), self._speeds.expand_as(task.qvel).clone()
        qpos[:, :3] += position + self.origin() if task.built.terrain else position
        qpos[:, 3:7] = from_euler(angles) @ self._turned
        qvel[:, :3] += linear
        qvel[:, 3:6] = ((qvel[:, 3:6] + angular).unsqueeze(2) * rotation_matrix(qpos[:, 3:7], self._to_matrix)).sum(1)
        joints = (qpos.index_select(1, task.position_columns) + offset).clamp(self._low, self._high)
        return qpos.index_copy_(1, task.position_columns, joints), qvel.index_add_(1, task.velocity_columns, speed)
