"""The poses and velocities of frames on the robot, such as its bodies and sensors, worked out from its joints."""

from __future__ import annotations

from functools import cached_property
from typing import Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.scene.transforms import matrix
from isaac_eval.tasks.rebuilt.mdp.kinematics import Kinematics
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.source.lab_math import LabMath
from isaac_eval.tasks.robots.source import Frame


class Rig:
    """Some frames, with the joints that move each."""

    def __init__(self, task: RobotTask, frames: Sequence[Frame]) -> None:
        model = task.model
        chains = [_joints_above(model, frame.body) for frame in frames]
        joints = sorted({joint for chain in chains for joint in chain})
        self.is_compound = any(model.body_jntnum[model.jnt_bodyid[joint]] > 1 for joint in joints)
        anchors = [Frame(model.body(model.jnt_bodyid[joint]).name, matrix(model.jnt_pos[joint])) for joint in joints]
        self.kinematics = Kinematics(model, [*frames, *anchors], task.qpos.device)
        self.count = len(frames)
        self.moves = task.tensor(np.array([[joint in chain for joint in joints] for chain in chains], float))
        self.axes = task.tensor(model.jnt_axis[joints]).unsqueeze(2)
        self.slides = task.tensor(model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE).unsqueeze(1)
        self.columns = task.indices(model.jnt_dofadr[joints].tolist()).long()


def _joints_above(model: mujoco.MjModel, name: str) -> list[int]:
    joints: list[int] = []
    body = model.body(name).id
    while body > 1:
        joints += range(model.body_jntadr[body], model.body_jntadr[body] + model.body_jntnum[body])
        body = model.body_parentid[body]
    return joints


class Motion:
    """Some frames at one moment, in the world. Each tensor is (num_envs, frames, ...)."""

    def __init__(self, rig: Rig, task: RobotTask, robot: RobotState, math: LabMath) -> None:
        self._rig, self._qvel, self._robot, self._math = rig, task.qvel, robot, math
        self._poses = rig.kinematics(task.configuration())
        self.position, self.rotation = self._poses[:, : rig.count, :3, 3], self._poses[:, : rig.count, :3, :3]

    @cached_property
    def quaternion(self) -> Tensor:
        """With the sign that lies nearer to the base's, as the product of the joints' rotations has."""
        own = self._math.quat_from_matrix(self.rotation)
        base = self._math.from_wxyz(self._robot.quaternion).unsqueeze(1)
        return torch.where((own * base).sum(2, keepdim=True) < 0, -own, own)

    @cached_property
    def velocity(self) -> Tensor:
        """The linear one of each frame's origin, and then the angular one."""
        rig, robot, qvel = self._rig, self._robot, self._qvel
        if rig.is_compound:
            raise UsageError("it needs the velocity of a body beyond one that has several joints")
        joints, base = self._poses[:, rig.count :], robot.position.unsqueeze(1)
        rates = (joints[..., :3, :3] @ rig.axes)[..., 0] * qvel[:, rig.columns, None]
        turning, sliding = rates * (1 - rig.slides), rates * rig.slides
        angular = (robot.rotation @ robot.angular_velocity.unsqueeze(2)).transpose(1, 2) + rig.moves @ turning
        at_base = qvel[:, None, :3] + rig.moves @ (sliding + torch.linalg.cross(joints[..., :3, 3] - base, turning))
        return torch.cat((at_base + torch.linalg.cross(angular, self.position - base), angular), dim=2)

    def local(self, vectors: Tensor) -> Tensor:
        """Vectors of the world, each in its frame."""
        return (vectors.unsqueeze(-1) * self.rotation).sum(-2)
