"""A four-legged runner with IsaacGymEnvs' 60 observations and 8 actions."""

from __future__ import annotations

import math

from torch import Tensor

from isaac_eval.tasks.locomotion import Locomotion

AT_LIMIT = 0.99  # of a joint's range mapped to -1..1; only the upper limit costs


class Ant(Locomotion):
    """IsaacGymEnvs' Ant."""

    mjcf = "models/ant.xml"
    alive_reward = 0.5
    feet = ("front_left_foot", "back_left_foot", "back_right_foot", "front_right_foot")
    keys = {  # noqa: RUF012
        "I": (0.0, 0.5, 0.0, -0.5, 0.0, -0.5, 0.0, 0.5),
        "K": (0.0, -0.5, 0.0, 0.5, 0.0, 0.5, 0.0, -0.5),
        "J": (-0.5, 0.0) * 4,
        "L": (0.5, 0.0) * 4,
    }
    key_labels = {"I": "stand tall", "K": "crouch", "J": "twist left", "L": "twist right"}  # noqa: RUF012

    def setup(self) -> None:
        super().setup()
        self._full_turn, self._at_limit = self.tensor(math.tau), self.tensor(AT_LIMIT)

    def angles(self) -> tuple[Tensor, ...]:
        torso = self.torso
        return torso.yaw_and_roll.remainder_(self._full_turn), torso.bearing() - torso.yaw  # the yaw is in 0..2pi too

    def joint_costs(self, positions: Tensor, velocities: Tensor) -> tuple[Tensor, Tensor]:
        return (self.actions * velocities).abs_().sum(1), (positions > self._at_limit).sum(1, dtype=positions.dtype)
