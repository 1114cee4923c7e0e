"""Balance a pole on a cart, as in IsaacGymEnvs."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from isaac_eval.tasks.base import Task

FALLEN_ANGLE = math.pi / 2  # radians from upright
CART_SPEED_COST = 0.01
POLE_SPEED_COST = 0.005


class Cartpole(Task):
    """IsaacGymEnvs' Cartpole."""

    mjcf = "models/cartpole.xml"
    observation_names = ("cart_position", "cart_velocity", "pole_angle", "pole_velocity")
    keys = {"J": (-0.25,), "K": (0.0,), "L": (0.25,)}  # noqa: RUF012
    key_labels = {"J": "drive left", "K": "coast", "L": "drive right"}  # noqa: RUF012
    termination_reward = -2.0

    def setup(self) -> None:
        self._noise = self.random(4)
        self._spread = self.tensor(self.settings["startSpread"])
        self._alive = self.tensor([1.0]).expand(len(self.qpos))

    def start(self) -> tuple[Tensor, Tensor]:
        start = self._noise * self._spread
        return start[:, 0::2], start[:, 1::2]

    def control(self) -> Tensor:
        return self.actions * self.settings["maxEffort"]

    def observe(self) -> Tensor:
        return torch.stack((self.qpos, self.qvel), dim=2).flatten(1)

    def reward(self, observation: Tensor) -> dict[str, Tensor]:
        _, cart_speed, tilt, pole_speed = observation.abs().unbind(1)
        return {
            "alive": self._alive,
            "pole_angle": -tilt * tilt,
            "cart_speed": -CART_SPEED_COST * cart_speed,
            "pole_speed": -POLE_SPEED_COST * pole_speed,
        }

    def terminated(self, observation: Tensor) -> Tensor:
        distance, tilt = self.qpos.abs().unbind(1)
        return (distance > self.settings["resetDist"]) | (tilt > FALLEN_ANGLE)
