"""PhysX's hard limit on a joint's speed, which MuJoCo lacks.

A damper cannot stand in for it: the contact solver would see the damper's whole force on a light link, and kick back.
So it is a constraint too. One further hinge, the pacer, turns at a fixed rate, and for each way of each joint a tendon
measures by how much the joint outruns it. That tendon is always beyond its limit, which has no stiffness and so only
keeps the tendon from growing.
"""

from __future__ import annotations

from typing import Sequence

import mujoco
import numpy as np

from isaac_eval.gym_api.sim.actors import Actor
from isaac_eval.gym_api.sim.layout import prefix
from isaac_eval.physics.protocol import State

_PACER = "pacer"
_PACE = 1000.0  # rad/s. A limit as high as this is none, and at this rate the pacer hardly feels a joint.
_ALWAYS_BEYOND = (-2e6, -1e6)
_HARD = (0.99, 0.99, 0.001, 0.5, 2.0)


def add_speed_limits(spec: mujoco.MjSpec, actors: Sequence[Actor]) -> None:
    """Call it last, so that the pacer is the model's last joint, and its tendons follow the actors' own."""
    limits = {
        prefix(index) + name: float(speed)
        for index, actor in enumerate(actors)
        for name, speed in zip(actor.asset.dof_names, actor.properties.dofs["velocity"])
        if speed < _PACE
    }
    if not limits:
        return
    pacer = spec.worldbody.add_body(name=_PACER, mass=1, ipos=np.zeros(3), inertia=np.ones(3), explicitinertial=True)
    pacer.simple = False
    pacer.add_joint(name=_PACER)
    for joint, speed in limits.items():
        for way in (1.0, -1.0):
            tendon = spec.add_tendon(limited=mujoco.mjtLimited.mjLIMITED_TRUE, range=_ALWAYS_BEYOND)
            tendon.solref_limit, tendon.solimp_limit = (0, -1 / spec.option.timestep), _HARD
            tendon.wrap_joint(joint, way)
            tendon.wrap_joint(_PACER, -speed / _PACE)


class Pacer:
    """Keeps the pacer turning, if the model has one."""

    def __init__(self, model: mujoco.MjModel, state: State) -> None:
        self._exists = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, _PACER) >= 0
        self._angle, self._speed = state.qpos[:, -1:], state.qvel[:, -1:]

    def wind(self) -> None:
        """Call it before each step."""
        if self._exists:
            self._angle.zero_()
            self._speed.fill_(_PACE)
