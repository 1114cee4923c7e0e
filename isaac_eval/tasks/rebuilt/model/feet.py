"""The sensors that tell how a robot's feet meet the ground. Only the model of a preflight has them."""

from __future__ import annotations

import mujoco
import numpy as np

from isaac_eval.tasks.rebuilt.model.sensors import GROUND
from isaac_eval.tasks.rebuilt.model.stance import Stance
from isaac_eval.tasks.robots.robot import Robot

_FIELDS = mujoco.mjtConDataField
# The sum of a body's contacts and the point at which it acts, in the world's frame.
_NET_FORCE_AND_POINT = [1 << int(_FIELDS.mjCONDATA_FORCE) | 1 << int(_FIELDS.mjCONDATA_POS), 3, 1]
_MOTION = (mujoco.mjtSensor.mjSENS_FRAMEPOS, mujoco.mjtSensor.mjSENS_FRAMELINVEL, mujoco.mjtSensor.mjSENS_FRAMEANGVEL)
_READINGS = 15  # numbers for each body: the force, its point, and those three


def feet_by_leg(robot: Robot, stance: Stance) -> dict[str, list[str]]:
    """The bodies that each leg stands on, such as a heel and a toe, by the name of the outermost."""
    model = robot.model
    bodies = sorted({int(body) for body in model.geom_bodyid[stance.feet] if model.body_weldid[body] > 1})
    legs: dict[int, list[str]] = {}
    for body in bodies:
        innermost = ancestor = body
        while ancestor := int(model.body_parentid[ancestor]):
            innermost = ancestor if ancestor in bodies else innermost
        legs.setdefault(innermost, []).append(model.body(body).name)
    return {names[-1]: names for names in legs.values()}


def _sensor_name(body: str) -> str:
    return f"footfall of {body}"


def add_foot_sensors(spec: mujoco.MjSpec, robot: Robot, stance: Stance) -> None:
    """Adds, for each body of a foot, the ground's force on it and its own motion."""
    for body in (body for bodies in feet_by_leg(robot, stance).values() for body in bodies):
        spec.add_sensor(
            name=_sensor_name(body),
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_BODY,
            objname=body,
            reftype=mujoco.mjtObj.mjOBJ_GEOM,
            refname=GROUND,
            intprm=_NET_FORCE_AND_POINT,
        )
        for kind in _MOTION:
            spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_XBODY, objname=body)


class Feet:
    """Reads the sensors that `add_foot_sensors` gave a model."""

    def __init__(self, model: mujoco.MjModel, robot: Robot, stance: Stance) -> None:
        legs = feet_by_leg(robot, stance)
        self.names = list(legs)
        bodies = [body for own in legs.values() for body in own]
        starts = np.array([model.sensor(_sensor_name(body)).adr[0] for body in bodies], int)
        self._columns = starts[:, None, None] + np.arange(_READINGS).reshape(-1, 3)
        owners = [[body in own for own in legs.values()] for body in bodies]
        self._to_feet = np.array(owners, float).reshape(len(bodies), len(legs))

    def force_and_slip(self, sensordata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each is (rows, feet). Slip is that of the point that touches, so a wheel or a ball that rolls has none."""
        force, point, origin, linear, angular = np.moveaxis(sensordata[:, self._columns], 2, 0)
        load = np.abs(force[..., 2])
        sliding = np.linalg.norm((linear + np.cross(angular, point - origin))[..., :2], axis=-1)
        total = load @ self._to_feet
        return total, (load * sliding) @ self._to_feet / np.maximum(total, 1e-9)
