"""Turns the policy's actions into a target for each motor."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.model.action_terms import held_targets


class ActionManager:
    """Applies all of a task's action terms in one step. A motor that none of them drives holds the default pose."""

    def __init__(self, task: RobotTask) -> None:
        built, joints = task.built, task.built.joints
        self._task, pose = task, joints.values("default_pose", 0)
        is_driven, offsets = np.isin(np.arange(len(pose)), joints.driven), held_targets(built.actions, pose)
        # Each has one entry for each of `joints.names`.
        self.scales = joints.values("action_scale", np.where(is_driven & ~built.motors.is_passive, math.nan, 0))
        self.offsets = np.where(is_driven, joints.values("action_offset", offsets), pose)
        self.bounds = joints.values("target_low", -math.inf), joints.values("target_high", math.inf)
        gains, spare = np.zeros((len(joints.driven), built.model.nu)), (0, built.model.nu - len(pose))
        gains[np.arange(len(gains)), joints.driven] = self.scales[joints.driven]
        self._gains, self._offsets = task.tensor(gains), task.tensor(np.pad(self.offsets, spare))
        self._bounds = [task.tensor(np.pad(side, spare)) for side in self.bounds if np.isfinite(self.bounds).any()]

    def targets(self) -> Tensor:
        """(num_envs, the model's actuators), for the task's last actions."""
        targets = torch.addmm(self._offsets, self._task.actions, self._gains)
        return targets.clamp(*self._bounds) if self._bounds else targets
