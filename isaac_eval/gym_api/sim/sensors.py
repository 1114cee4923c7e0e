"""The net contact force on each body, and a task's force sensors.

A force sensor that feels forward dynamics reads as `physics/reactions.py` describes, along the principal axes of its
body's inertia. One that feels only the solver's forces reads the contacts of its body.
"""

from __future__ import annotations

import math
from typing import Sequence

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from isaac_eval.gym_api.sim.actors import Actor
from isaac_eval.gym_api.sim.layout import body_name
from isaac_eval.gym_api.values.quaternions import quat_apply, quat_conjugate, quat_mul
from isaac_eval.physics.protocol import State

_FIELDS = mujoco.mjtConDataField
_FORCE = 1 << int(_FIELDS.mjCONDATA_FORCE)
_WRENCH = _FORCE | 1 << int(_FIELDS.mjCONDATA_TORQUE) | 1 << int(_FIELDS.mjCONDATA_POS)
_NET = 3  # MuJoCo's reduction to one contact, in the world's frame. It gives what the body does to all else.
_JACOBI_TURNS = 24


def add_sensors(spec: mujoco.MjSpec, actors: Sequence[Actor]) -> None:
    """Adds a contact sensor for each body that has a shape, and then what the force sensors need."""
    for index, actor in enumerate(actors):
        for name, shapes in zip(actor.asset.body_names, actor.asset.shape_ranges()):
            if shapes.count:
                _add_contact_sensor(spec, body_name(index, name), _FORCE)
    sites: list[str] = []
    for index, actor in enumerate(actors):
        for sensor in actor.sensors:
            name, body = body_name(index, actor.asset.body_names[sensor.body]), actor.asset.bodies[sensor.body]
            if sensor.properties.enable_forward_dynamics_forces:
                sites.append(f"force sensor {len(sites)}")
                turn = _principal_axes(body["inertia"]) * Rotation.from_quat(list(sensor.pose.r))
                spec.body(name).add_site(name=sites[-1], pos=body["com"], quat=np.roll(turn.as_quat(), 1))
            else:
                _add_contact_sensor(spec, name, _WRENCH)
    if sites:
        kinds = [mujoco.mjtObj.mjOBJ_SITE] * len(sites)
        spec.add_tuple(name="reaction_sensors", objtype=kinds, objname=sites, objprm=[0.0] * len(sites))


def _add_contact_sensor(spec: mujoco.MjSpec, body: str, fields: int) -> None:
    kind = mujoco.mjtSensor.mjSENS_CONTACT
    spec.add_sensor(type=kind, objtype=mujoco.mjtObj.mjOBJ_BODY, objname=body, intprm=[fields, _NET, 1])


def _principal_axes(inertia: np.ndarray) -> Rotation:
    """By Jacobi's method, whose small turns decide between axes of equal moments as PhysX does."""
    axes, small = np.eye(3), 1e-6 * np.trace(inertia)
    for _ in range(_JACOBI_TURNS):
        turned = axes.T @ inertia @ axes
        coupling, about = max((abs(turned[axis - 2, axis - 1]), axis) for axis in range(3))
        if coupling <= small:
            break
        gap = turned[about - 2, about - 2] - turned[about - 1, about - 1]
        angle = math.atan(2 * turned[about - 2, about - 1] / (gap if abs(gap) > small else small * 1e-6)) / 2
        axes = axes @ Rotation.from_rotvec(angle * np.eye(3)[about]).as_matrix()
    return Rotation.from_matrix(axes)


class Sensors:
    """Reads what `add_sensors` added."""

    def __init__(self, model: mujoco.MjModel, actors: Sequence[Actor], state: State) -> None:
        self._state, device = state, state.qpos.device
        counts = [shapes.count for actor in actors for shapes in actor.asset.shape_ranges()]
        self._with_shapes = torch.tensor(np.flatnonzero(counts), device=device)
        self._body_count = len(counts)
        firsts = np.cumsum([0, *(len(actor.asset.body_names) for actor in actors)])
        self._sensors = [(int(first), sensor) for first, actor in zip(firsts, actors) for sensor in actor.sensors]
        self._places = [state.qpos.new_tensor([*sensor.pose.p, *sensor.pose.r]) for _, sensor in self._sensors]
        sites = [site for site in range(model.nsite) if model.site(site).name.startswith("force sensor ")]
        sites.sort(key=lambda site: int(model.site(site).name.rpartition(" ")[2]))
        self._site_turns = state.qpos.new_tensor(np.roll(model.site_quat[sites], -1, axis=1))
        self.needs_bodies = any(
            each.properties.use_world_frame or not each.properties.enable_forward_dynamics_forces
            for _, each in self._sensors
        )

    def contact_forces(self) -> Tensor:
        """(num_envs, bodies, 3): on each body, in the world's frame."""
        data = self._state.sensordata
        forces = data.new_zeros(len(data), self._body_count, 3)
        forces[:, self._with_shapes] = -data[:, : 3 * len(self._with_shapes)].view(len(data), len(self._with_shapes), 3)
        return forces

    def force_sensors(self, bodies: Tensor | None) -> Tensor:
        """(num_envs, sensors * 6). `bodies` are their states, where `needs_bodies` is set."""
        if bodies is None:
            return self._state.reactions
        reactions = zip(self._state.reactions.split(6, 1), self._site_turns)
        wrenches = iter(self._state.sensordata[:, 3 * len(self._with_shapes) :].split(9, 1))
        readings = []
        for (first, sensor), place in zip(self._sensors, self._places):
            position, turn = bodies[:, first + sensor.body, :7].split((3, 4), 1)
            if sensor.properties.enable_forward_dynamics_forces:
                reading, own_turn = next(reactions)
                force, torque = reading.split(3, 1)
                back = quat_mul(turn, own_turn.expand_as(turn)) if sensor.properties.use_world_frame else None
            else:
                force, torque, point = next(wrenches).split(3, 1)
                arm = point - position - quat_apply(turn, place[:3].expand_as(position))
                force, torque = -force, -torque - torch.linalg.cross(arm, force)
                own_frame = quat_conjugate(quat_mul(turn, place[3:].expand_as(turn)))
                back = None if sensor.properties.use_world_frame else own_frame
            readings += [part if back is None else quat_apply(back, part) for part in (force, torque)]
        return torch.cat(readings, 1)
