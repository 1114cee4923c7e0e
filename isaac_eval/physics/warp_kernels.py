"""What MuJoCo Warp lacks: a check of each state before its step, a record of lost contacts, and reaction sensors."""

# Kernels are Warp's language, which Warp checks as it compiles them and mypy cannot follow.
# mypy: disable-error-code="arg-type, attr-defined, index, misc, operator, valid-type"
from __future__ import annotations

import mujoco_warp as mjw
import numpy as np
import warp as wp

from isaac_eval.physics.protocol import MAX_SPEED, MUJOCO_FIELDS
from isaac_eval.physics.reactions import ReactionSensors

MAX_VALUE = 1e10  # MuJoCo's own limit

wp.set_module_options({"enable_backward": False})


@wp.func
def _is_wild(values: wp.array2d[float], world: int, limit: float) -> bool:
    for index in range(values.shape[1]):
        if not wp.isfinite(values[world, index]) or wp.abs(values[world, index]) >= limit:
            return True
    return False


@wp.func
def _zero(values: wp.array2d[float], world: int) -> None:
    for index in range(values.shape[1]):
        values[world, index] = 0.0


@wp.kernel
def _clear_diverged(
    rest: wp.array2d[float],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    act: wp.array2d[float],
    ctrl: wp.array2d[float],
    warmstart: wp.array2d[float],
    sensordata: wp.array2d[float],
    qfrc_constraint: wp.array2d[float],
    qfrc_passive: wp.array2d[float],
    reactions: wp.array2d[float],
    diverged: wp.array[bool],
) -> None:
    world = wp.tid()
    if _is_wild(qpos, world, MAX_VALUE) or _is_wild(qvel, world, MAX_SPEED) or _is_wild(ctrl, world, MAX_VALUE):
        diverged[world] = True
        for index in range(qpos.shape[1]):
            qpos[world, index] = rest[world, index]
        _zero(qvel, world)
        _zero(act, world)
        _zero(ctrl, world)
        _zero(warmstart, world)
        _zero(sensordata, world)
        _zero(qfrc_constraint, world)
        _zero(qfrc_passive, world)
        _zero(reactions, world)


def clear_diverged(rest: wp.array, data: mjw.Data, reactions: wp.array, diverged: wp.array) -> None:
    """Flag each world that has blown up, and put it at rest."""
    state = [getattr(data, name) for name in MUJOCO_FIELDS]
    wp.launch(_clear_diverged, dim=data.nworld, inputs=[rest, *state, reactions, diverged])


@wp.kernel
def _note_overflow(
    flags: wp.array[int],
    contacts: wp.array[int],
    candidates: wp.array[int],
    constraints: wp.array[int],
    kinds: int,
    counted: wp.array[bool],
    lost: wp.array[bool],
    overflow: wp.array[int],
) -> None:
    world = wp.tid()
    found = flags[world] & kinds
    flags[world] = 0
    if found != 0 and counted[world]:
        lost[world] = True
        wp.atomic_or(overflow, 0, found)  # type: ignore[call-overload]
        wp.atomic_max(overflow, 1, wp.max(contacts[0], candidates[0]))  # type: ignore[call-overload]
        wp.atomic_max(overflow, 2, constraints[world])  # type: ignore[call-overload]


def note_overflow(data: mjw.Data, kinds: int, counted: wp.array, lost: wp.array, overflow: wp.array) -> None:
    """Move Warp's flags of these kinds into `lost` and `overflow`, for the worlds that are `counted`."""
    fields = [data.overflow, data.nacon, data.ncollision, data.nefc]
    wp.launch(_note_overflow, dim=data.nworld, inputs=[*fields, kinds, counted, lost, overflow])


@wp.kernel
def _add_reactions(
    sites: wp.array[int],
    roots: wp.array[int],
    moved_by: wp.array2d[float],
    inertia: wp.array3d[wp.vec3],
    qacc: wp.array2d[float],
    qacc_smooth: wp.array2d[float],
    cdof: wp.array2d[wp.spatial_vector],
    positions: wp.array2d[wp.vec3],
    frames: wp.array2d[wp.mat33],
    centres: wp.array2d[wp.vec3],
    share: float,
    reactions: wp.array2d[float],
) -> None:
    world, sensor = wp.tid()
    motion = wp.spatial_vector()
    for dof in range(moved_by.shape[1]):
        motion += cdof[world, dof] * (moved_by[sensor, dof] * (qacc[world, dof] - qacc_smooth[world, dof]))
    angular = wp.spatial_top(motion)
    arm = positions[world, sites[sensor]] - centres[world, roots[sensor]]
    to_site = wp.transpose(frames[world, sites[sensor]])
    model = world % inertia.shape[0]
    force = wp.cw_mul(to_site @ (wp.spatial_bottom(motion) + wp.cross(angular, arm)), inertia[model, sensor, 0])
    torque = wp.cw_mul(to_site @ angular, inertia[model, sensor, 1])
    for axis in range(3):
        reactions[world, 6 * sensor + axis] += share * force[axis]
        reactions[world, 6 * sensor + 3 + axis] += share * torque[axis]


def upload(sensors: ReactionSensors, models: int) -> list[wp.array]:
    """The sensors' arrays on the device. `models` is 1, or the number of worlds where each may have its own inertia."""
    sensors = sensors._replace(inertia=np.repeat(sensors.inertia[None], models, axis=0))
    return [wp.array(part, dtype=kind) for part, kind in zip(sensors, (int, int, float, wp.vec3))]


def add_reactions(sensors: list[wp.array], data: mjw.Data, share: float, reactions: wp.array) -> None:
    """Add a share of what `reactions.reader` gives. Run it straight after a step, before new kinematics."""
    fields = [data.qacc, data.qacc_smooth, data.cdof, data.site_xpos, data.site_xmat, data.subtree_com]
    wp.launch(_add_reactions, dim=(data.nworld, len(sensors[0])), inputs=[*sensors, *fields, share, reactions])
