"""Run toward a far target: what Ant and Humanoid share.

A model has a free torso and then hinges, with one motor for each hinge. Joints are observed in the motors' order. At 64
envs a torch op costs more to start than to run, so views are made once, and constants are tensors: a Python number
doubles an op's cost.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.base import Task
from isaac_eval.tasks.torso import Torso
from isaac_eval.trees import Tree

START_ANGLE_SPREAD = 0.2  # radians
START_SPEED_SPREAD = 0.1  # radians a second
UPRIGHT = 0.93  # the cosine of the tilt that still earns upWeight
ON_COURSE = 0.8  # the cosine of the heading error that still earns all of headingWeight

TORSO_NAMES = (
    "height",
    *(f"{kind}_{axis}" for kind in ("velocity", "angular_velocity") for axis in "xyz"),
    *("yaw", "roll", "angle_to_target", "up_projection", "heading_projection"),
)


class Locomotion(Task):
    """A task that rewards progress toward a far target."""

    alive_reward: ClassVar[float]
    feet: ClassVar[tuple[str, ...]]

    @abstractmethod
    def angles(self) -> tuple[Tensor, ...]:
        """Yaw, roll and the angle to the target, in the ranges that this task observes."""

    @abstractmethod
    def joint_costs(self, positions: Tensor, velocities: Tensor) -> tuple[Tensor, Tensor]:
        """Energy, and nearness to the limits, from the joints' observations and before the settings weigh them."""

    def force_names(self) -> list[str]:
        return [f"{foot}_{kind}_{axis}" for foot in self.feet for kind in ("force", "torque") for axis in "xyz"]

    def forces(self) -> Tensor:
        return self._state.reactions

    def joint_state(self) -> tuple[Tensor, ...]:
        """The joints' positions and velocities."""
        return self._joint_state

    def reward_settings(self) -> Tree:
        """The settings, with the two weights that IsaacGymEnvs fixes in its code."""
        return {**self.settings, "progress": 1 / self.step_time, "alive": self.alive_reward}

    def setup(self) -> None:
        model, settings = self.model, self.settings
        self.torso = Torso(self.qpos, self.qvel)
        driven = model.actuator_trnid[:, 0]
        self.joints = [model.joint(joint).name for joint in driven]
        self.observation_names = (
            *TORSO_NAMES,
            *(f"{joint}_{kind}" for kind in ("position", "velocity") for joint in self.joints),
            *self.force_names(),
            *(f"{joint}_action" for joint in self.joints),
        )
        self.termination_reward = settings["deathCost"]

        low, high = model.jnt_range[1:].T
        self._low, self._high = self.tensor(low), self.tensor(high)
        self._rest_angles = self.tensor(np.clip(0.0, low, high))
        self._angle_noise, self._speed_noise = self.random(model.nu), self.random(model.nu)
        self._torso_at_start = self.tensor(model.qpos0[:7]).expand(len(self.qpos), 7)
        self._power = self.tensor(settings["powerScale"])
        self._setup_observation(*model.jnt_range[driven].T)

        self._place, self._previous_place = self.qpos[:, :2], self.previous_qpos[:, :2]
        weights = self.reward_settings()
        self._alive = self.tensor([weights["alive"]]).expand(len(self.qpos))
        self._upright, self._fallen = self.tensor(UPRIGHT), self.tensor(settings["terminationHeight"])
        self._weights = self.tensor(
            [
                weights["progress"],
                weights["upWeight"],
                weights["headingWeight"] / ON_COURSE,
                *(-weights[cost] for cost in ("actionsCost", "energyCost", "jointsAtLimitCost")),
            ]
        ).unbind()

    def _setup_observation(self, low: np.ndarray, high: np.ndarray) -> None:
        size, joints = len(self.observation_names), len(self.joints)
        positions = slice(len(TORSO_NAMES), len(TORSO_NAMES) + joints)
        velocities = slice(positions.stop, positions.stop + joints)
        scale, offset = np.ones(size), np.zeros(size)
        scale[4:7] = self.settings.get("angularVelocityScale", 1.0)
        scale[positions], offset[positions] = 2 / (high - low), (low + high) / (low - high)
        scale[velocities] = self.settings["dofVelocityScale"]
        scale[velocities.stop : -joints] = self.settings["contactForceScale"]
        self._scale, self._offset = self.tensor(scale), self.tensor(offset)
        self._joint_state = (self.qpos[:, 7:], self.qvel[:, 6:])

        # `observe` always returns this buffer, so the rewards read it through these views.
        self._observation = self.qpos.new_zeros(len(self.qpos), size)
        self._joint_observations = (self._observation[:, positions], self._observation[:, velocities])
        self._height, self._up, self._heading = (
            self._observation[:, TORSO_NAMES.index(name)] for name in ("height", "up_projection", "heading_projection")
        )

    def start(self) -> tuple[Tensor, Tensor]:
        angles = (self._rest_angles + START_ANGLE_SPREAD * self._angle_noise).clamp(self._low, self._high)
        speeds = torch.nn.functional.pad(START_SPEED_SPREAD * self._speed_noise, (6, 0))
        return torch.cat((self._torso_at_start, angles), dim=1), speeds

    def control(self) -> Tensor:
        return self.actions * self._power

    def observe(self) -> Tensor:
        torso = self.torso
        torso.update()
        parts = (torso.height, torso.velocity(), torso.spin, *self.angles(), torso.up, torso.heading())
        unscaled = torch.cat((*parts, *self.joint_state(), self.forces(), self.actions), dim=1)
        return torch.addcmul(self._offset, unscaled, self._scale, out=self._observation)

    def reward(self, observation: Tensor) -> dict[str, Tensor]:
        per_second, up_weight, heading_weight, action_weight, energy_weight, limit_weight = self._weights
        energy, at_limit = self.joint_costs(*self._joint_observations)
        # Not a difference of distances, which float32 blurs at 1000 m.
        advance = torch.linalg.vecdot(self._place - self._previous_place, self.torso.course)
        return {
            "progress": advance * per_second,
            "alive": self._alive,
            "upright": (self._up > self._upright) * up_weight,
            "heading": self._heading.clamp_max(ON_COURSE) * heading_weight,
            "actions": torch.linalg.vecdot(self.actions, self.actions) * action_weight,
            "energy": energy * energy_weight,
            "joints_at_limit": at_limit * limit_weight,
        }

    def terminated(self, observation: Tensor) -> Tensor:
        return self._height < self._fallen
