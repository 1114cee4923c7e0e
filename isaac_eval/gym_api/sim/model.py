"""The MuJoCo model of one env, with all its actors and the ground. `properties.py` fills in what envs may differ in."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple, Sequence

import mujoco
import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.sim.actors import Actor, Env
from isaac_eval.gym_api.sim.grounds import Plane, Terrain
from isaac_eval.gym_api.sim.layout import Layout, body_name, make_layout, prefix
from isaac_eval.gym_api.sim.sensors import add_sensors
from isaac_eval.gym_api.sim.speed_limits import add_speed_limits
from isaac_eval.gym_api.values.enums import RIGID_BODY_DISABLE_GRAVITY, RIGID_BODY_DISABLE_SIMULATION, DofDriveMode
from isaac_eval.gym_api.values.options import SimParams
from isaac_eval.gym_api.values.properties import UNLIMITED
from isaac_eval.tasks.robots.simple_shapes import SIMPLE_SHAPE

LONGEST_STEP = 0.005  # seconds; with longer ones, feet sink in and light legs gain energy
LONGEST_SERVO_STEP = 0.0025  # under position drives, which PhysX solves again in each of its iterations
_MOST_SUBSTEPS = 1000
_GROUND_BIT = 30
_YIELD = 0.05  # rad
_LIMIT_DAMPING, _LIMIT_IMPEDANCES = 1.3, (0.7, 0.95)
_DEPTH = 1.0  # m of solid ground under a terrain's lowest point


class Built(NamedTuple):
    """A compiled model."""

    model: mujoco.MjModel
    layout: Layout
    substeps: int  # in one `simulate`
    overlapping: list[tuple[str, str]]  # bodies that were let pass through each other


def build_model(env: Env, grounds: Sequence[Plane | Terrain], params: SimParams) -> Built:
    """The model of this env, which stands for all."""
    spec = mujoco.MjSpec()
    has_servos = any(DofDriveMode.DOF_MODE_POS in actor.properties.dofs["driveMode"] for actor in env.actors)
    substeps = _set_options(spec.option, params, LONGEST_SERVO_STEP if has_servos else LONGEST_STEP)
    # A pyramid gives way at 0.7 of the friction between its edges, and under a round cone a foot creeps unless stiff.
    if not any(actor.asset.description.is_pyramidal for actor in env.actors):
        spec.option.cone, spec.option.impratio = mujoco.mjtCone.mjCONE_ELLIPTIC, 10
    for index, actor in enumerate(env.actors):
        _add_actor(spec, index, actor)
    for index, ground in enumerate(grounds):
        _add_ground(spec, f"ground {index}", ground)
    _set_contacts(spec, env)
    _add_actuators(spec, env.actors)
    add_speed_limits(spec, env.actors)
    add_sensors(spec, env.actors)
    try:
        model = spec.compile()
        overlapping = _overlapping(model, make_layout(model, env.actors))
        for first, second in overlapping:
            spec.add_exclude(bodyname1=first, bodyname2=second)
        model = spec.compile() if overlapping else model
    except ValueError as error:
        raise UsageError(f"MuJoCo cannot build the task's actors: {error}") from None
    _fill_terrains(model, [ground for ground in grounds if isinstance(ground, Terrain)])
    layout = make_layout(model, env.actors)
    _cushion_limits(model, layout, env.actors)
    return Built(model, layout, substeps, overlapping)


def _set_options(option: mujoco.MjOption, params: SimParams, longest: float) -> int:
    substeps = max(params.substeps, 1)
    if not 0 < params.dt <= LONGEST_STEP * _MOST_SUBSTEPS or substeps > _MOST_SUBSTEPS:
        raise UsageError(f"The task's sim has dt={params.dt:g} and substeps={substeps}. Correct its config.")
    substeps *= math.ceil(params.dt / substeps / longest * (1 - 1e-6))
    option.timestep, option.gravity = params.dt / substeps, list(params.gravity)
    option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST  # as PhysX's drives are implicit
    option.disableflags = int(mujoco.mjtDisableBit.mjDSBL_ISLAND)  # looking for them only costs time
    return substeps


def _add_actor(spec: mujoco.MjSpec, index: int, actor: Actor) -> None:
    own = actor.asset.robot.source.spec.copy()
    root = own.worldbody.first_body()
    x, y, z, w = actor.pose.r.normalize()
    root.pos, root.quat, root.alt.type = list(actor.pose.p), (w, x, y, z), mujoco.mjtOrientation.mjORIENTATION_QUAT
    for name, flags in zip(actor.asset.body_names, actor.properties.bodies["flags"]):
        if flags & RIGID_BODY_DISABLE_SIMULATION:
            raise unsupported("RIGID_BODY_DISABLE_SIMULATION")
        own.body(name).gravcomp, own.body(name).simple = float(bool(flags & RIGID_BODY_DISABLE_GRAVITY)), False
    if actor.asset.options.fix_base_link:
        own.delete(root.first_joint())
        root.mocap = True  # so that the task can still move it
        _exclude_children_of_the_base(own, actor.asset.robot.model)
    for name in actor.asset.dof_names:
        joint = own.joint(name)
        joint.limited, joint.range, joint.margin = mujoco.mjtLimited.mjLIMITED_TRUE, (-1, 1), 0
        joint.actfrclimited, joint.springref = mujoco.mjtLimited.mjLIMITED_FALSE, 0
    # Attaching would warn of each option in which the two differ.
    for name in ("timestep", "gravity", "integrator", "cone", "impratio", "disableflags"):
        setattr(own.option, name, getattr(spec.option, name))
    spec.attach(own, prefix=prefix(index), frame=spec.worldbody.add_frame())


def _exclude_children_of_the_base(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """MuJoCo keeps a body from colliding with its parent only if that can move."""
    base = np.flatnonzero(model.body_weldid == 1)
    children = np.flatnonzero(model.body_weldid[model.body_parentid[model.body_weldid]] == 1)
    for first, second in itertools.product(base, children):
        spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)


def _cushion_limits(model: mujoco.MjModel, layout: Layout, actors: Sequence[Actor]) -> None:
    """Softens each joint's limits, as far as its motor then pushes it no further beyond them than `_YIELD`.

    PhysX slows a joint as it nears its limit. A stiff MuJoCo limit would let it pass, and then throw it back.
    """
    torques = np.concatenate([_strongest_torques(actor) for actor in actors])
    stiffness = (2 * model.opt.timestep * _LIMIT_DAMPING) ** -2
    # Under an acceleration a, a limit of impedance d yields by a (1 - d) / stiffness.
    slack = _YIELD * stiffness / np.maximum(torques * model.dof_invweight0[layout.dof_qvel], 1e-9)
    is_hinge = model.jnt_type[layout.joints] == mujoco.mjtJoint.mjJNT_HINGE
    model.jnt_solref[layout.joints] = 2 * model.opt.timestep, _LIMIT_DAMPING
    model.jnt_solimp[layout.joints, :2] = np.clip(1 - slack * is_hinge, *_LIMIT_IMPEDANCES)[:, None]


def _strongest_torques(actor: Actor) -> np.ndarray:
    gears = {each.joint: abs(each.properties.motor_effort) for each in actor.asset.description.actuators}
    efforts = actor.properties.dofs["effort"].astype(float)
    return np.where(efforts < UNLIMITED, efforts, [gears.get(name, UNLIMITED) for name in actor.asset.dof_names])


def _add_ground(spec: mujoco.MjSpec, name: str, ground: Plane | Terrain) -> None:
    geom = spec.worldbody.add_geom(name=name, contype=1 << _GROUND_BIT, conaffinity=0)
    if isinstance(ground, Plane):
        geom.type, geom.size, geom.pos = mujoco.mjtGeom.mjGEOM_PLANE, (0, 0, 1), ground.point
        mujoco.mju_quatZ2Vec(geom.quat, ground.normal)
        return
    columns, rows = ground.heights.shape
    half = ground.cell * (columns - 1, rows - 1) / 2
    size = (*half, max(float(np.ptp(ground.heights)), 1e-4), _DEPTH)
    field = spec.add_hfield(name=name, nrow=rows, ncol=columns, size=size)
    field.userdata = np.zeros(rows * columns, np.float32)
    geom.type, geom.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, name
    geom.pos = *(ground.corner + half), ground.heights.min()


def _fill_terrains(model: mujoco.MjModel, terrains: Sequence[Terrain]) -> None:
    for start, size, terrain in zip(model.hfield_adr, model.hfield_size, terrains):
        heights = (terrain.heights - terrain.heights.min()).T / size[2]
        model.hfield_data[start : start + heights.size] = heights.ravel()


def _set_contacts(spec: mujoco.MjSpec, env: Env) -> None:
    """Turns groups and filters into MuJoCo's bits: one for each kind of shape, with an affinity for those it meets."""
    kinds = {(index, shape.filter): None for index, actor in enumerate(env.actors) for shape in actor.properties.shapes}
    masks = {kind: tuple(env.meets(kind[0], other[0]) and not kind[1] & other[1] for other in kinds) for kind in kinds}
    classes = list(dict.fromkeys(masks.values()))  # kinds that meet the same others share a bit
    if len(classes) > _GROUND_BIT:
        raise unsupported(f"over {_GROUND_BIT} different collision filters in one env")
    bits = {kind: 1 << classes.index(mask) for kind, mask in masks.items()}
    for index, actor in enumerate(env.actors):
        asset = actor.asset
        geoms = [geom for name in asset.body_names for geom in spec.body(body_name(index, name)).geoms]
        for geom, own, shape in zip(geoms, asset.geom_ids, actor.properties.shapes):
            met = sum({bit for bit, meets in zip(bits.values(), masks[index, shape.filter]) if meets})
            geom.contype, geom.conaffinity = bits[index, shape.filter], met
            if SIMPLE_SHAPE in geom.name:  # a guess at a shape, which should not get in the robot's own way
                geom.contype = geom.conaffinity = 0
            body = asset.robot.model.geom_bodyid[own]
            if not asset.options.fix_base_link or asset.robot.model.body_weldid[body] != 1:
                geom.conaffinity |= 1 << _GROUND_BIT
            # With priority, a shape's own friction counts against the ground. It is set to the mean of the two.
            geom.priority, geom.condim, geom.margin, geom.gap, geom.solmix = 1, 3, 0, 0, 1
            # As stiff as the step allows, since PhysX's contacts are rigid.
            geom.solref, geom.solimp = (2 * spec.option.timestep, 1), spec.default.geom.solimp


def _add_actuators(spec: mujoco.MjSpec, actors: Sequence[Actor]) -> None:
    for index, actor in enumerate(actors):
        for name in actor.asset.dof_names:
            actuator = spec.add_actuator(target=prefix(index) + name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
            actuator.biastype, actuator.forcerange = mujoco.mjtBias.mjBIAS_AFFINE, (-1, 1)
            actuator.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE


def _overlapping(model: mujoco.MjModel, layout: Layout) -> list[tuple[str, str]]:
    """Parts of one actor that overlap in each of its resting poses. Their convex hulls would be forced apart."""
    data, found = mujoco.MjData(model), []
    data.warning.number[:] = 2
    for pose in layout.resting_poses:
        data.qpos[layout.dof_qpos] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pairs = np.sort(model.geom_bodyid[data.contact.geom], axis=1).tolist()
        found.append({(one, other) for one, other in pairs if model.body_rootid[one] == model.body_rootid[other]})
    return [(model.body(one).name, model.body(other).name) for one, other in sorted(set.intersection(*found))]
