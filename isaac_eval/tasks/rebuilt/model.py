"""The MuJoCo model of a robot under a contract: with the run's motors, ground and timing in place of its own."""

from __future__ import annotations

import math
from typing import NamedTuple

import mujoco
import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.checks import check_contract
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.motors import Motors
from isaac_eval.tasks.rebuilt.sensors import GROUND, Sensors, add_sensors
from isaac_eval.tasks.rebuilt.stance import Stance, stance_of
from isaac_eval.tasks.rebuilt.terrain import Terrain, make_terrain
from isaac_eval.tasks.robots.proportions import check_upright
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.tasks.robots.simple_shapes import SIMPLE_SHAPE
from isaac_eval.tasks.robots.stance import height_above_lowest_point

LONGEST_STEP = 0.005  # s; with longer ones, MuJoCo's contacts are too soft for a policy from PhysX
USUAL_ARMATURE = 0.01  # kg m^2
_REACH = 2.5  # m of ground beyond the tile, on which a robot at its edge stands
_CLEARANCE = 0.02  # m under the feet, where the contract gives no height
_ANY_GEOM = 2**31 - 1
_USUAL_CONTACT = (0.02, 1.0)


class RobotModel(NamedTuple):
    contract: Contract
    robot: Robot
    joints: Joints
    motors: Motors
    model: mujoco.MjModel
    substeps: int
    terrain: Terrain | None
    start_height: float
    notes: list[str]
    stance: Stance
    sensors: Sensors


def build_model(contract: Contract, robot: Robot) -> RobotModel:
    joints = Joints(contract, robot)
    check_contract(contract, joints)
    check_upright(robot.model, joints.named("default_pose"), contract.reset.rotation, robot.path.name)
    motors, terrain, spec = Motors(joints, robot), make_terrain(contract), robot.source.spec.copy()
    substeps = math.ceil(contract.control_period / min(contract.physics_step, LONGEST_STEP) * (1 - 1e-6))
    spec.option.timestep, spec.option.gravity = contract.control_period / substeps, contract.gravity
    # Euler takes an actuator's damping as it stood before the step, like a PD controller that runs outside the physics.
    is_implicit = "implicit" in motors.kinds
    spec.option.integrator = getattr(mujoco.mjtIntegrator, "mjINT_IMPLICITFAST" if is_implicit else "mjINT_EULER")
    _keep_full_solver(spec.option)
    # A pyramid gives way at 0.7 of the friction between its edges, and under a round cone a foot creeps unless stiff.
    spec.option.cone = getattr(mujoco.mjtCone, f"mjCONE_{contract.friction_cone.upper()}")
    spec.option.impratio = 10 if contract.friction_cone == "elliptic" else 1
    rigid = _set_joints(spec, joints, robot)
    motors.add_to(spec)
    _set_contacts(spec, contract)
    _add_ground(spec, contract.friction, terrain)
    stance = stance_of(contract, robot, joints)
    sensors = add_sensors(spec, contract, motors, robot, stance.feet)
    model, data = _compiled(spec, joints, robot, rigid, terrain)
    if _exclude_overlaps(spec, model, data):
        model, data = _compiled(spec, joints, robot, rigid, terrain)
    notes = [] if is_implicit else _keep_stable(model, data, joints, motors)
    if contract.terrain == "saved" and not terrain:
        notes.append("The run describes no terrain, so the ground is flat. Try eval.task.terrain=rough.")
    height = contract.reset.height
    if height is None:
        height = height_above_lowest_point(model, data) + _CLEARANCE
    return RobotModel(contract, robot, joints, motors, model, substeps, terrain, height, notes, stance, sensors)


def _keep_full_solver(option: mujoco.MjOption) -> None:
    """A model made for MJX cuts these short, and relies on actuators and a time step that have been replaced."""
    option.iterations, option.ls_iterations = max(option.iterations, 50), max(option.ls_iterations, 20)
    option.disableflags = option.noslip_iterations = 0


def _set_joints(spec: mujoco.MjSpec, joints: Joints, robot: Robot) -> list[str]:
    """Returns the joints that were taken out: those with no motor, unless a linkage or a spring moves them."""
    own = [float(robot.model.joint(name).armature[0]) for name in joints.names]
    values = joints.values("armature", own), joints.values("joint_damping", 0), joints.values("joint_friction", 0)
    for name, armature, damping, friction in zip(joints.names, *values):
        joint = spec.joint(name)
        joint.armature, joint.frictionloss, joint.actgravcomp = armature, friction, False
        joint.damping[:] = 0
        joint.damping[0] = damping
    has_loops = any(equality.type != mujoco.mjtEq.mjEQ_JOINT for equality in spec.equalities) or bool(spec.tendons)
    coupled = {name for equality in spec.equalities for name in (equality.name1, equality.name2)}
    unpowered = [name for name in robot.joints if name not in joints.names and not has_loops]
    rigid = [name for name in unpowered if name not in coupled and not robot.model.joint(name).stiffness[0]]
    for name in rigid:
        spec.delete(spec.joint(name))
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
        spec.nconmax = max(spec.nconmax, 200)  # for MuJoCo Warp: a geom touches several cells at once


def _half_width(terrain: Terrain) -> int:
    return math.ceil((terrain.ground.period / 2 + _REACH) / terrain.ground.cell)


def _compiled(
    spec: mujoco.MjSpec, joints: Joints, robot: Robot, rigid: list[str], terrain: Terrain | None
) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """With the robot in its default pose, high above the ground."""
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
    data.qpos[:7] = 0, 0, 100, 1, 0, 0, 0
    for name, angle in zip(joints.names, joints.values("default_pose", 0)):
        data.joint(name).qpos = angle
    mujoco.mj_fwdPosition(model, data)
    return model, data


def _exclude_overlaps(spec: mujoco.MjSpec, model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    """MuJoCo collides a mesh by its convex hull, so parts that only nest in each other would be forced apart."""
    pairs = sorted({tuple(sorted(model.geom_bodyid[geoms])) for geoms in data.contact.geom})
    for first, second in pairs:
        spec.add_exclude(bodyname1=model.body(first).name, bodyname2=model.body(second).name)
    return bool(pairs)


def _keep_stable(model: mujoco.MjModel, data: mujoco.MjData, joints: Joints, motors: Motors) -> list[str]:
    """Explicit damping overshoots on a light joint, and grows once a step takes over twice the joint's momentum."""
    dofs = [int(model.joint(name).dofadr[0]) for name in joints.names]
    response = np.empty((len(dofs), model.nv))
    mujoco.mj_solveM(model, data, response, np.eye(model.nv)[dofs])
    step = model.opt.timestep
    damping = np.maximum(
        motors.damping + motors.stiffness * step / 2, motors.slopes
    )  # which a DC motor has at its limit
    taken = response[:, dofs] * damping * step
    if np.abs(np.linalg.eigvals(taken)).max() < 2:
        return []
    stated = joints.named("armature")
    unstated = [
        dof for dof, name in zip(dofs, joints.names) if name not in stated and model.dof_armature[dof] < USUAL_ARMATURE
    ]
    if not unstated:
        return [
            f"An explicit PD controller with these gains is unstable on {joints.names[int(np.diag(taken).argmax())]}. "
            f"Give the rotor's inertia, as in eval.task.armature={USUAL_ARMATURE}, or use eval.task.motor=implicit."
        ]
    model.dof_armature[unstated] = USUAL_ARMATURE
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return [
        f"Neither the run nor the model gives an armature, and its PD controller is unstable without, so "
        f"{USUAL_ARMATURE} kg m^2 is assumed. eval.task.armature= sets another."
    ]
