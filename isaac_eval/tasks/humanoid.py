"""A two-legged runner with IsaacGymEnvs' 108 observations and 21 actions."""

from __future__ import annotations

import torch
from torch import Tensor

from isaac_eval.tasks.locomotion import Locomotion

NEAR_LIMIT = 0.98  # of a joint's range mapped to -1..1


class Humanoid(Locomotion):
    """IsaacGymEnvs' Humanoid."""

    mjcf = "models/humanoid.xml"
    alive_reward = 2.0
    feet = ("right_foot", "left_foot")
    keys = {  # noqa: RUF012
        "I": (0.0, -0.3, 0.0) + (0.0,) * 18,
        "K": (0.0, 0.3, 0.0) + (0.0,) * 18,
        "J": (-0.3, 0.0, 0.0) + (0.0,) * 18,
        "L": (0.3, 0.0, 0.0) + (0.0,) * 18,
    }
    key_labels = {"I": "bend forward", "K": "bend back", "J": "twist left", "L": "twist right"}  # noqa: RUF012

    def setup(self) -> None:
        super().setup()
        gears = self.model.actuator_gear[:, 0]
        self._strength = self.tensor(gears / gears.max())

    def force_names(self) -> list[str]:
        return [*(f"{joint}_force" for joint in self.joints), *super().force_names()]

    def forces(self) -> Tensor:
        # Isaac Gym's joint sensors feel contacts, limits, springs and damping, and not the motors.
        joint_forces = self._state.qfrc_constraint + self._state.qfrc_passive
        return torch.cat((joint_forces[:, 6:], super().forces()), dim=1)

    def angles(self) -> tuple[Tensor, ...]:
        return self.torso.wrapped_angles()

    def joint_costs(self, positions: Tensor, velocities: Tensor) -> tuple[Tensor, Tensor]:
        energy = ((self.actions * velocities).abs() * self._strength).sum(1)
        excess = (positions.abs() - NEAR_LIMIT).clamp(min=0.0)
        return energy, (excess * self._strength).sum(1) / (1 - NEAR_LIMIT)
