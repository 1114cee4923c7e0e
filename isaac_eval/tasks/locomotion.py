"""Run toward a far target: what Ant and Humanoid share.

A model has a free torso and then hinges, with one motor for each hinge, in the same order. At 64 envs a torch op costs
more to start than to run, so constants are folded and views are made once.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.base import Task

TARGET = (1000.0, 0.0, 0.0)  # metres
START_ANGLE_SPREAD = 0.2  # radians
START_SPEED_SPREAD = 0.1  # radians a second
UPRIGHT = 0.93  # the cosine of the tilt that still earns upWeight
ON_COURSE = 0.8  # the cosine of the heading error that still earns all of headingWeight

TORSO_NAMES = (
    "height",
    *(f"{kind}_{axis}" for kind in ("velocity", "angular_velocity") for axis in "xyz"),
    *("yaw", "roll", "angle_to_target", "up_projection", "heading_projection"),
)
UP, HEADING = TORSO_NAMES.index("up_projection"), TORSO_NAMES.index("heading_projection")


class Locomotion(Task):
    alive_reward: ClassVar[float]
    feet: ClassVar[tuple[str, ...]]

    @abstractmethod
    def angles(self, yaw_and_roll: Tensor, bearing: Tensor) -> tuple[Tensor, ...]:
        """Yaw, roll and the angle to the target, in the ranges that this task observes."""

    @abstractmethod
    def joint_costs(self, positions: Tensor, velocities: Tensor) -> tuple[Tensor, Tensor]:
        """Energy, and nearness to the limits, from the joints' observations and before the settings weigh them."""

    def force_names(self) -> list[str]:
        return [f"{foot}_{kind}_{axis}" for foot in self.feet for kind in ("force", "torque") for axis in "xyz"]

    def forces(self) -> Tensor:
        return self._state.reactions

    def setup(self) -> None:
        model = self.model
        self.joints = [model.joint(joint).name for joint in range(1, model.njnt)]
        self.observation_names = (
            *TORSO_NAMES,
            *(f"{joint}_{kind}" for kind in ("position", "velocity") for joint in self.joints),
            *self.force_names(),
            *(f"{joint}_action" for joint in self.joints),
        )
        self.termination_reward = self.settings["deathCost"]

        low, high = model.jnt_range[1:].T
        self._low, self._high = self.tensor(low), self.tensor(high)
        self._rest_angles = self.tensor(np.clip(0.0, low, high))
        self._angle_noise, self._speed_noise = self.random(model.nu), self.random(model.nu)
        self._torso_at_start = self.tensor(model.qpos0[:7]).expand(len(self.qpos), 7)
        self._alive = self.tensor([self.alive_reward]).expand(len(self.qpos))
        self._target = self.tensor(TARGET)
        self._ground_target = self._target[:2].double()  # at 1000 m, float32 would blur a step's progress
        self._products_to_rotation = self.tensor(_products_to_rotation()).double()

        self._positions = slice(len(TORSO_NAMES), len(TORSO_NAMES) + model.nu)
        self._velocities = slice(self._positions.stop, self._positions.stop + model.nu)
        scale, offset = np.ones(len(self.observation_names)), np.zeros(len(self.observation_names))
        scale[4:7] = self.settings.get("angularVelocityScale", 1.0)
        scale[self._positions], offset[self._positions] = 2 / (high - low), (low + high) / (low - high)
        scale[self._velocities] = self.settings["dofVelocityScale"]
        scale[self._velocities.stop : -model.nu] = self.settings["contactForceScale"]
        self._scale, self._offset = self.tensor(scale), self.tensor(offset)

        self._place, self._ground_place, self._height = self.qpos[:, :3], self.qpos[:, :2], self.qpos[:, 2:3]
        self._previous_ground_place = self.previous_qpos[:, :2]
        self._quaternion, self._joint_angles = self.qpos[:, 3:7], self.qpos[:, 7:]
        self._velocity, self._spin, self._joint_speeds = self.qvel[:, :3, None], self.qvel[:, 3:6], self.qvel[:, 6:]

    def start(self) -> tuple[Tensor, Tensor]:
        angles = (self._rest_angles + START_ANGLE_SPREAD * self._angle_noise).clamp(self._low, self._high)
        speeds = torch.nn.functional.pad(START_SPEED_SPREAD * self._speed_noise, (6, 0))
        return torch.cat((self._torso_at_start, angles), dim=1), speeds

    def control(self) -> Tensor:
        return self.actions * self.settings["powerScale"]

    def observe(self) -> Tensor:
        quaternion = self._quaternion.double()  # a float32 product would be rounded where a trainer allows TF32
        products = (quaternion.unsqueeze(2) * quaternion.unsqueeze(1)).view(-1, 16)
        rotation = (products @ self._products_to_rotation).float()
        xx, _, _, yx, _, _, _, zy, zz = rotation.split(1, dim=1)
        dx, dy, dz = (self._target - self._place).split(1, dim=1)
        yaw_and_roll = torch.cat((torch.atan2(yx, xx), torch.atan2(zy, zz)), dim=1)
        parts = (
            self._height,
            (rotation.view(-1, 3, 3) * self._velocity).sum(1),
            self._spin,  # MuJoCo keeps it in the torso's frame
            *self.angles(yaw_and_roll, torch.atan2(dz, dx)),  # dz, not dy: trained policies expect this slip
            zz,
            torch.addcmul(xx * dx, yx, dy) / torch.hypot(dx, dy),
            self._joint_angles,
            self._joint_speeds,
            self.forces(),
            self.actions,
        )
        return torch.addcmul(self._offset, torch.cat(parts, dim=1), self._scale)

    def reward(self, observation: Tensor) -> dict[str, Tensor]:
        settings = self.settings
        before = torch.linalg.vector_norm(self._ground_target - self._previous_ground_place, dim=1)
        after = torch.linalg.vector_norm(self._ground_target - self._ground_place, dim=1)
        energy, at_limit = self.joint_costs(observation[:, self._positions], observation[:, self._velocities])
        return {
            "progress": (before - after).float() / self.step_time,
            "alive": self._alive,
            "upright": (observation[:, UP] > UPRIGHT) * settings["upWeight"],
            "heading": observation[:, HEADING].clamp(max=ON_COURSE) * (settings["headingWeight"] / ON_COURSE),
            "actions": (self.actions * self.actions).sum(1) * -settings["actionsCost"],
            "energy": energy * -settings["energyCost"],
            "joints_at_limit": at_limit * -settings["jointsAtLimitCost"],
        }

    def terminated(self, observation: Tensor) -> Tensor:
        return observation[:, 0] < self.settings["terminationHeight"]


def _products_to_rotation() -> np.ndarray:
    """(16, 9): a rotation matrix is linear in the products of its quaternion's parts. Found by polarisation."""

    def rotation(quaternion: np.ndarray) -> np.ndarray:
        matrix = np.zeros(9)
        mujoco.mju_quat2Mat(matrix, quaternion)
        return matrix

    return np.array([(rotation(a + b) - rotation(a - b)) / 4 for a in np.eye(4) for b in np.eye(4)])
