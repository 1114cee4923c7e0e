"""The MuJoCo model of a robot under a contract: with the run's motors, ground and timing in place of its own."""

from __future__ import annotations

import math
from typing import Container, NamedTuple

import mujoco
import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import PASSIVE, Contract
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.model.action_terms import ActionTerm, action_terms
from isaac_eval.tasks.rebuilt.model.checks import check_contract
from isaac_eval.tasks.rebuilt.model.doubts import doubts
from isaac_eval.tasks.rebuilt.model.feet import add_foot_sensors
from isaac_eval.tasks.rebuilt.model.masses import set_masses
from isaac_eval.tasks.rebuilt.model.motors import Motors
from isaac_eval.tasks.rebuilt.model.sensors import GROUND, Sensors, add_sensors
from isaac_eval.tasks.rebuilt.model.stability import keep_stable, steady_brakes
from isaac_eval.tasks.rebuilt.model.stance import Stance, stance_in
from isaac_eval.tasks.rebuilt.model.terrain import Terrain, make_terrain
from isaac_eval.tasks.robots.proportions import check_upright
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.tasks.robots.simple_shapes import SIMPLE_SHAPE
from isaac_eval.tasks.robots.stance import height_above_lowest_point

_REACH = 2.5  # m of ground beyond the tile, on which a robot at its edge stands
_CLEARANCE = 0.02  # m under the feet, where the contract gives no height
_ANY_GEOM = 2**31 - 1
_USUAL_CONTACT = (0.02, 1.0)


class RobotModel(NamedTuple):
    """The compiled model, with all that went into it."""

    contract: Contract
    robot: Robot
    joints: Joints
    actions: list[ActionTerm]
    motors: Motors
    model: mujoco.MjModel
    terrain: Terrain | None
    start_height: float
    pose: np.ndarray  # `qpos` in the default pose
    armature: np.ndarray  # of each of `joints.names`
    stance: Stance
    sensors: Sensors
    notes: list[str]  # whole sentences on what was assumed, or cannot work

    @property
    def substeps(self) -> int:
        return self.contract.substeps


def build_model(
    contract: Contract, robot: Robot, probed: bool = False, has_run_contacts: bool = False, warp: bool = False
) -> RobotModel:
    """Raises UsageError for all that is wrong with the contract on this robot, but for its terms.

    A model that is `probed` also has the sensors that a preflight reads. One that `has_run_contacts` has the contact
    sensors of the saved env, for terms from the source. With `warp` it is for MuJoCo Warp.
    """
    joints = Joints(contract, robot)
    check_contract(contract, joints)
    actions = action_terms(joints)
    motors, terrain, spec = Motors(joints, robot, actions), make_terrain(contract), robot.source.spec.copy()
    if contract.fixed_base:
        _fix_base(spec, contract)
    else:
        check_upright(robot.model, joints.named("default_pose"), contract.reset.rotation, robot.path.name)
    _set_options(spec.option, contract, motors)
    set_masses(spec, contract, robot)
    rigid = _set_joints(spec, joints, robot)
    motors.add_to(spec)
    _set_contacts(spec, contract)
    _add_ground(spec, contract.friction, terrain)
    stance = stance_in(robot, joints.named("default_pose"), contract.reset.rotation)
    feet = stance.feet if contract.needs_foot_sensors else ()
    sensors = add_sensors(spec, contract, motors, robot, feet, joints.names, has_run_contacts)
    if probed and not contract.fixed_base:
        add_foot_sensors(spec, robot, stance)
    model, data = _compiled(spec, joints, robot, rigid, terrain)
    if _exclude_overlaps(spec, model, data):
        model, data = _compiled(spec, joints, robot, rigid, terrain)
    armature, notes = keep_stable(model, data, joints, motors)
    notes += [*steady_brakes(model, data, joints, motors, warp), *motors.notes(), *doubts(contract, robot, joints)]
    height = contract.reset.height
    if height is None:
        height = 0.0 if contract.fixed_base else height_above_lowest_point(model, data) + _CLEARANCE
    return RobotModel(
        contract,
        robot,
        joints,
        actions,
        motors,
        model,
        terrain,
        height,
        data.qpos.copy(),
        armature,
        stance,
        sensors,
        notes,
    )


def _fix_base(spec: mujoco.MjSpec, contract: Contract) -> None:
    base = spec.worldbody.first_body()
    spec.delete(base.first_joint())
    base.pos, base.quat = (0, 0, contract.reset.height or 0), contract.reset.rotation
    base.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
    for child in base.bodies:  # MuJoCo keeps a body from colliding with its parent only if that can move
        spec.add_exclude(bodyname1=base.name, bodyname2=child.name)


def _set_options(option: mujoco.MjOption, contract: Contract, motors: Motors) -> None:
    option.timestep, option.gravity = contract.timestep, contract.gravity
    # Euler takes an actuator's damping as it stood before the step, like a PD controller that runs outside the physics.
    integrators = mujoco.mjtIntegrator
    option.integrator = integrators.mjINT_IMPLICITFAST if motors.is_implicit else integrators.mjINT_EULER
    # A model made for MJX cuts these short, and relies on actuators and a time step that have been replaced.
    option.iterations, option.ls_iterations = max(option.iterations, 50), max(option.ls_iterations, 20)
    option.disableflags = option.noslip_iterations = 0
    # A pyramid gives way at 0.7 of the friction between its edges, and under a round cone a foot creeps unless stiff.
    option.cone = getattr(mujoco.mjtCone, f"mjCONE_{contract.friction_cone.upper()}")
    option.impratio = 10 if contract.friction_cone == "elliptic" else 1


def _set_joints(spec: mujoco.MjSpec, joints: Joints, robot: Robot) -> list[str]:
    """Gives the joints their armature and friction, and holds those that no motor, linkage or spring moves.

    Returns the joints that were taken out for that. A passive one stays, since it is observed.
    """
    own = [float(robot.model.joint(name).armature[0]) for name in joints.names]
    values = joints.values("armature", own), joints.values("joint_damping", 0), joints.values("joint_friction", 0)
    for name, armature, damping, friction in zip(joints.names, *values):
        if joints.motors[name] == PASSIVE:
            continue
        joint = spec.joint(name)
        joint.armature, joint.frictionloss, joint.actgravcomp = armature, friction, False
        joint.damping[:] = 0
        joint.damping[0] = damping
    has_loops = any(equality.type != mujoco.mjtEq.mjEQ_JOINT for equality in spec.equalities) or bool(spec.tendons)
    coupled = {name for equality in spec.equalities for name in (equality.name1, equality.name2)}
    unpowered = [name for name in robot.joints if joints.motors.get(name, PASSIVE) == PASSIVE and not has_loops]
    held = [name for name in unpowered if name not in coupled and not robot.model.joint(name).stiffness[0]]
    rigid, pose = [name for name in held if name not in joints.names], joints.named("default_pose")
    for name in held:
        if name in rigid:
            spec.delete(spec.joint(name))
        else:
            lock = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, solref=(2 * spec.option.timestep, 1))
            lock.data[:5] = pose.get(name, 0.0) - robot.model.joint(name).qpos0[0], 0, 0, 0, 0
    for joint in spec.joints:
        if tuple(joint.solref_limit) == _USUAL_CONTACT:
            joint.solref_limit = 2 * spec.option.timestep, 1
    return rigid


def _set_contacts(spec: mujoco.MjSpec, contract: Contract) -> None:
    for geom in spec.geoms:
        if not (geom.contype or geom.conaffinity):
            continue
        # A run's feet meet no friction against rolling or turning, and Menagerie's would hold each step back.
        geom.friction[0], geom.condim = contract.friction, min(geom.condim, 3) if geom.priority else 3
        if tuple(geom.solref) == _USUAL_CONTACT and not geom.priority:
            geom.solref = 2 * spec.option.timestep, 1  # as stiff as the step allows, since PhysX's contacts are rigid
        if not contract.self_collisions or geom.name.startswith(SIMPLE_SHAPE):
            geom.contype, geom.conaffinity = 2**30, 0


def _add_ground(spec: mujoco.MjSpec, friction: float, terrain: Terrain | None) -> None:
    ground = spec.worldbody.add_geom(name=GROUND, type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, 0))
    ground.contype = ground.conaffinity = _ANY_GEOM
    ground.friction[0], ground.condim, ground.priority, ground.solmix, ground.margin = friction, 3, 0, 0, 0
    if terrain:
        half, heights = _half_width(terrain), terrain.ground.heights
        size = (half * terrain.ground.cell,) * 2 + (max(float(heights.max()), 1e-4), 1.0)
        field = spec.add_hfield(name=GROUND, nrow=2 * half + 1, ncol=2 * half + 1, size=size)
        field.userdata = np.zeros((2 * half + 1) ** 2, np.float32)
        ground.type, ground.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, GROUND


def _half_width(terrain: Terrain) -> int:
    return math.ceil((terrain.ground.period / 2 + _REACH) / terrain.ground.cell)


def _compiled(
    spec: mujoco.MjSpec, joints: Joints, robot: Robot, rigid: list[str], terrain: Terrain | None
) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """The model, and its data with the robot in its default pose, and high above the ground unless it is fixed."""
    try:
        model = spec.compile()
    except ValueError as error:
        raise UsageError(f"MuJoCo cannot build {robot.path.name} for this task: {error}. Check eval.task.*") from None
    pose, posed = joints.named("default_pose"), mujoco.MjData(robot.model)
    for name in rigid:
        posed.joint(name).qpos = pose.get(name, robot.model.joint(name).qpos0)
    mujoco.mj_kinematics(robot.model, posed)
    for body in {int(robot.model.joint(name).bodyid[0]) for name in rigid if pose.get(name)}:
        parent, inverse = robot.model.body_parentid[body], np.empty(4)
        mujoco.mju_negQuat(inverse, posed.xquat[parent])
        mujoco.mju_mulQuat(model.body_quat[body], inverse, posed.xquat[body])
        mujoco.mju_rotVecQuat(model.body_pos[body], posed.xpos[body] - posed.xpos[parent], inverse)
    if terrain:
        indices = np.arange(-_half_width(terrain), _half_width(terrain) + 1)
        model.hfield_data[:] = terrain.ground.window(indices, indices).ravel() / model.hfield_size[0, 2]
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    if model.body_weldid[1]:
        data.qpos[:7] = 0, 0, 100, 1, 0, 0, 0
    angles = {**dict.fromkeys(joints.names, 0.0), **pose}
    for name in angles.keys() - rigid:
        data.joint(name).qpos = angles[name]
    _pose_followers(model, data, angles)
    mujoco.mj_fwdPosition(model, data)
    return model, data


def _pose_followers(model: mujoco.MjModel, data: mujoco.MjData, posed: Container[str]) -> None:
    """Puts each joint that mimics another, and has no angle of its own, where its leader has it."""
    for index in np.flatnonzero((model.eq_type == mujoco.mjtEq.mjEQ_JOINT) & (model.eq_obj2id >= 0)):
        follower, leader = model.joint(model.eq_obj1id[index]), model.joint(model.eq_obj2id[index])
        if follower.name not in posed:
            moved = data.qpos[leader.qposadr] - leader.qpos0
            data.qpos[follower.qposadr] = follower.qpos0 + np.polyval(model.eq_data[index, 4::-1], moved)


def _exclude_overlaps(spec: mujoco.MjSpec, model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    """Lets parts that touch in the default pose pass through each other. Returns whether there were any.

    MuJoCo collides a mesh by its convex hull, so parts that only nest in each other would be forced apart.
    """
    pairs = sorted({tuple(sorted(model.geom_bodyid[geoms])) for geoms in data.contact.geom})
    pairs = [pair for pair in pairs if pair[0] > 0]  # a fixed robot may touch the ground
    for first, second in pairs:
        spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
    return bool(pairs)
