"""How a robot stands in its task's default pose: on which shapes, and how high."""

from __future__ import annotations

from typing import Mapping, NamedTuple, Sequence

import mujoco
import numpy as np

from isaac_eval.tasks.robots.proportions import standing_rotation
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.tasks.robots.stance import lowest_points

_FOOT_HEIGHT = 0.15  # of the trunk's height: a shape that reaches this near the ground is a foot


class Stance(NamedTuple):
    """A robot's feet, and the place of its trunk, which is the base with all that is fixed to it."""

    feet: list[int]  # geoms of the robot's own model
    trunk_centre: np.ndarray  # its centre of mass, in the base's frame
    trunk_height: float  # of that point above the soles
    straight_height: float  # the same with all joints at zero, which straightens most legs, if that is higher
    up: np.ndarray  # the unit vector that points up, in the base's frame


def stance_in(robot: Robot, pose: Mapping[str, float], rotation: Sequence[float]) -> Stance:
    """The stance of a robot with these angles of its joints, which starts with this rotation of its base."""
    model, data = robot.model, mujoco.MjData(robot.model)
    data.qpos[:7] = 0, 0, 0, *standing_rotation(model, pose, rotation)
    _, _, height_at_zero = _measured(model, data)
    for name, angle in pose.items():
        data.joint(name).qpos = angle
    centre, lowest, height = _measured(model, data)
    feet = np.flatnonzero(lowest <= lowest.min() + _FOOT_HEIGHT * max(height, 0.0))
    to_world = data.xmat[1].reshape(3, 3)
    return Stance(feet.tolist(), centre @ to_world, height, max(height, height_at_zero), to_world[2].copy())


def _measured(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[np.ndarray, np.ndarray, float]:
    """The trunk's centre, the bottom of each geom, and the height of the first above the lowest, as `data` is posed."""
    mujoco.mj_kinematics(model, data)
    trunk, lowest = model.body_weldid == 1, lowest_points(model, data)
    centre = np.average(data.xipos[trunk], axis=0, weights=model.body_mass[trunk])
    return centre, lowest, float(centre[2] - lowest.min())
