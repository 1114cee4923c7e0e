"""The Ant of OmniIsaacGymEnvs: the same body, with another joint order, other angles, sensors and costs."""

from __future__ import annotations

from operator import itemgetter

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.ant import Ant
from isaac_eval.tasks.loading import Variant
from isaac_eval.trees import Tree

START_HEIGHT = 0.5  # metres
BREADTH_FIRST = (0, 2, 4, 6, 1, 3, 5, 7)  # of the model's joints: the hips, then the ankles


class OmniAnt2022(Variant, Ant):
    """The Ant up to release 2022.2, whose feet have the same sensors as in Isaac Gym."""

    keys = {key: itemgetter(*BREADTH_FIRST)(action) for key, action in Ant.keys.items()}  # noqa: RUF012

    @classmethod
    def edit_model(cls, spec: mujoco.MjSpec) -> None:
        spec.body("torso").pos[2] = START_HEIGHT
        joints = [motor.target for motor in spec.actuators]
        for motor, joint in zip(spec.actuators, BREADTH_FIRST):
            motor.target = joints[joint]

    def setup(self) -> None:
        super().setup()
        self._order = torch.tensor(BREADTH_FIRST, device=self.qpos.device)

    def joint_state(self) -> tuple[Tensor, ...]:
        return tuple(part.index_select(1, self._order) for part in super().joint_state())

    def angles(self) -> tuple[Tensor, ...]:
        return self.torso.wrapped_angles()

    def reward_settings(self) -> Tree:
        # Its code takes a step to last 1/60 s, and never reads jointsAtLimitCost: each joint at its limit costs 1.
        return {**self.settings, "progress": 60, "alive": self.settings["alive_reward_scale"], "jointsAtLimitCost": 1}


class OmniAnt(OmniAnt2022):
    """The Ant from release 2023.1.

    A foot reports what its ankle passes to it, in a frame whose x is the ankle's axis.
    """

    @classmethod
    def edit_model(cls, spec: mujoco.MjSpec) -> None:
        super().edit_model(spec)
        spec.delete(spec.tuple("reaction_sensors"))
        for foot in cls.feet:
            x, y, _ = spec.body(foot).first_joint().axis
            site, turn = spec.site(foot), np.arctan2(y, x)
            site.pos, site.alt.euler = (0, 0, 0), (0, 0, np.degrees(turn))
            for kind in (mujoco.mjtSensor.mjSENS_FORCE, mujoco.mjtSensor.mjSENS_TORQUE):
                spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=foot)

    def forces(self) -> Tensor:
        return self._state.sensordata
