"""How a robot stands in its task's default pose: on which shapes, and how high."""

from __future__ import annotations

from typing import NamedTuple

import mujoco
import numpy as np

from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.tasks.robots.stance import lowest_points

_FOOT_HEIGHT = 0.15  # of the trunk's height: a shape that reaches this near the ground is a foot


class Stance(NamedTuple):
    """A robot's feet, and the place of its trunk, which is the base with all that is fixed to it."""

    feet: list[int]  # geoms of the robot's own model
    trunk_centre: np.ndarray  # its centre of mass, in the base's frame
    trunk_height: float  # of that point above the soles
    up: np.ndarray  # the unit vector that points up, in the base's frame


def stance_of(contract: Contract, robot: Robot, joints: Joints) -> Stance:
    model, data = robot.model, mujoco.MjData(robot.model)
    data.qpos[:7] = 0, 0, 0, *contract.reset.rotation
    for name, angle in joints.named("default_pose").items():
        data.joint(name).qpos = angle
    mujoco.mj_kinematics(model, data)
    trunk, lowest, to_world = model.body_weldid == 1, lowest_points(model, data), data.xmat[1].reshape(3, 3)
    centre = np.average(data.xipos[trunk], axis=0, weights=model.body_mass[trunk])
    height = float(centre[2] - lowest.min())
    feet = np.flatnonzero(lowest <= lowest.min() + _FOOT_HEIGHT * max(height, 0.0))
    return Stance(feet.tolist(), centre @ to_world, height, to_world[2].copy())
