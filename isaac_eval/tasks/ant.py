"""A four-legged runner with IsaacGymEnvs' 60 observations and 8 actions."""

from __future__ import annotations

import math

from torch import Tensor

from isaac_eval.tasks.locomotion import Locomotion

AT_LIMIT = 0.99  # of a joint's range mapped to -1..1; only the upper limit costs


class Ant(Locomotion):
    mjcf = "models/ant.xml"
    alive_reward = 0.5
    feet = ("front_left_foot", "back_left_foot", "back_right_foot", "front_right_foot")
    keys = {  # noqa: RUF012
        "I": (0.0, 0.5, 0.0, -0.5, 0.0, -0.5, 0.0, 0.5),  # stand tall
        "K": (0.0, -0.5, 0.0, 0.5, 0.0, 0.5, 0.0, -0.5),  # crouch
        "J": (-0.5, 0.0) * 4,  # twist left
        "L": (0.5, 0.0) * 4,  # twist right
    }

    def angles(self, yaw_and_roll: Tensor, bearing: Tensor) -> tuple[Tensor, ...]:
        yaw_and_roll = yaw_and_roll % math.tau
        return yaw_and_roll, bearing - yaw_and_roll[:, :1]

    def joint_costs(self, positions: Tensor, velocities: Tensor) -> tuple[Tensor, Tensor]:
        return (self.actions * velocities).abs().sum(1), (positions > AT_LIMIT).sum(1)
