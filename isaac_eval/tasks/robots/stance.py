"""A pose to stand in, for a robot whose file has none."""

from __future__ import annotations

import mujoco
import numpy as np

from isaac_eval.tasks.robots.robot import Robot

_CROUCH = {True: 0.06, False: 0.25}  # of the leg's length, by whether the robot stands on two


def lowest_points(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """The height of the bottom of each geom's box, as `data` is posed."""
    axes, boxes = data.geom_xmat.reshape(-1, 3, 3)[:, 2], model.geom_aabb
    return data.geom_xpos[:, 2] + (axes * boxes[:, :3] - np.abs(axes) * boxes[:, 3:]).sum(axis=1)


def height_above_lowest_point(model: mujoco.MjModel, data: mujoco.MjData) -> float:
    """The base's height above the robot's lowest point, as `data` is posed."""
    return float(data.qpos[2] - lowest_points(model, data)[model.geom_bodyid > 0].min())


def _at_zero(robot: Robot) -> mujoco.MjData:
    """The robot with its joints at zero, and its trunk at the origin."""
    data = mujoco.MjData(robot.model)
    data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
    mujoco.mj_kinematics(robot.model, data)
    if data.xipos[1, 2] > height_above_lowest_point(robot.model, data):  # the root link is a footprint on the ground
        data.qpos[2] = -data.xipos[1, 2]
        mujoco.mj_kinematics(robot.model, data)
    return data


def feet_of(robot: Robot) -> list[int]:
    """The lowest geom of each body that is near the ground while all joints are at zero."""
    model, lowest = robot.model, lowest_points(robot.model, _at_zero(robot))
    by_body = {
        int(model.geom_bodyid[geom]): int(geom) for geom in np.argsort(-lowest) if lowest[geom] < 0.9 * lowest.min()
    }
    return [geom for body, geom in by_body.items() if body not in model.body_parentid[list(by_body)]]


def standing_pose(robot: Robot) -> dict[str, float]:
    """A crouch, in which the legs bend until the feet have risen straight up. A biped's feet stay level."""
    from scipy.optimize import least_squares  # which is slow to load, and a saved run has its pose

    model, data, feet = robot.model, _at_zero(robot), feet_of(robot)
    joints = [model.joint(name) for name in robot.joints]
    columns = [int(joint.qposadr[0]) for joint in joints]
    low, high = (
        np.array([joint.range if joint.limited[0] else (-np.pi, np.pi) for joint in joints]).clip(-np.pi, np.pi).T
    )
    is_biped = len(feet) <= 2
    places, turns = data.geom_xpos[feet] * (1, 1, 1 - _CROUCH[is_biped]), data.geom_xmat[feet].copy()

    def misses(angles: np.ndarray) -> np.ndarray:
        data.qpos[columns] = angles
        mujoco.mj_kinematics(model, data)
        tilts = (data.geom_xmat[feet] - turns) * is_biped
        return np.concatenate([(data.geom_xpos[feet] - places).ravel(), tilts.ravel(), 0.01 * angles])

    # A straight leg could bend either way, so each joint starts toward the side on which it has more room.
    start = np.clip(0.3 * (low + high) / 2 + 0.01, low + 1e-3, np.maximum(high - 1e-3, low + 1e-3))
    angles = least_squares(misses, start, bounds=(low, np.maximum(high, low + 1e-2))).x
    return {name: round(float(angle), 2) + 0.0 for name, angle in zip(robot.joints, angles)}
