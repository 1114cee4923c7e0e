"""What can be read from, or done to, a MuJoCo model on the host."""

from __future__ import annotations

import copy
import logging

import mujoco
import numpy as np

from isaac_eval.physics.reactions import reaction_sensors
from isaac_eval.scene.shapes import FIRST_HIDDEN_GROUP, SIZES_USED, Scene, Shape

log = logging.getLogger(__name__)

# Every array that `scaled` changes, the constants that MuJoCo derives included.
SCALED_FIELDS = (
    "geom_friction",
    "pair_friction",
    "body_mass",
    "body_inertia",
    "body_subtreemass",
    "body_invweight0",
    "dof_invweight0",
    "tendon_invweight0",
    "actuator_acc0",
    "actuator_gainprm",
    "actuator_biasprm",
    "actuator_forcerange",
    "jnt_actfrcrange",
)


def scaled(nominal: mujoco.MjModel, friction: float, mass: float, motor: float, payload: float = 0.0) -> mujoco.MjModel:
    """A copy of the model with these multiples of its friction, masses and motors' strength.

    `payload` is kilograms, spread through the base as its own mass is.
    """
    model = copy.copy(nominal)
    model.geom_friction[:, 0] *= friction
    model.pair_friction[:, :2] *= friction
    model.body_mass *= mass
    model.body_inertia *= mass
    # Not the gear, which would also move a position servo's target.
    model.actuator_gainprm[:, :3] *= motor
    model.actuator_biasprm[:, :3] *= motor
    model.actuator_forcerange *= motor
    model.jnt_actfrcrange *= motor
    if payload:
        base = base_body(model)
        model.body_inertia[base] *= 1 + payload / max(model.body_mass[base], 1e-3)
        model.body_mass[base] += payload
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def scales_by_env(model: mujoco.MjModel) -> bool:
    """Whether `SCALED_FIELDS` alone give an env its own payload.

    They do not hold the mass that MuJoCo keeps for a body with no children, or that a reaction sensor reads.
    """
    base = base_body(model)
    is_simple = model.dof_simplenum[model.dof_bodyid == base].any()
    return not is_simple and base not in model.site_bodyid[reaction_sensors(model).sites]


def base_body(model: mujoco.MjModel) -> int:
    """The first body that can move."""
    return int(model.jnt_bodyid[0])


def push_matrix(model: mujoco.MjModel) -> np.ndarray:
    """(3, nv): turns a world velocity of the base into `qvel`. All zero where the base cannot travel."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    matrix = np.zeros((3, model.nv))
    for joint in np.flatnonzero(model.jnt_bodyid == base_body(model)):
        dof = model.jnt_dofadr[joint]
        if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
            matrix[:, dof : dof + 3] = np.eye(3)
        elif model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE:
            matrix[:, dof] = data.xaxis[joint]
    return matrix


def poses_at(model: mujoco.MjModel, data: mujoco.MjData, configurations: np.ndarray) -> np.ndarray:
    """(rows, bodies, 7) for rows of `qpos`: position and wxyz quaternion, without the world body. `data` is scratch."""
    poses = np.empty((len(configurations), model.nbody - 1, 7), np.float32)
    qpos, positions, quaternions = data.qpos, data.xpos[1:], data.xquat[1:]
    for configuration, position, quaternion in zip(configurations, poses[..., :3], poses[..., 3:]):
        qpos[:] = configuration
        mujoco.mj_kinematics(model, data)
        position[:], quaternion[:] = positions, quaternions
    return poses


def scene_of(model: mujoco.MjModel) -> Scene:
    """The model's shapes, for the outputs that draw it."""
    shapes = (_shape(model, geom) for geom in range(model.ngeom) if model.geom_group[geom] < FIRST_HIDDEN_GROUP)
    return Scene(
        bodies=tuple(model.body(body).name or f"body_{body}" for body in range(1, model.nbody)),
        shapes=tuple(shape for shape in shapes if shape is not None),
        focus=base_body(model) - 1,
    )


def _shape(model: mujoco.MjModel, geom: int) -> Shape | None:
    kind = mujoco.mjtGeom(model.geom_type[geom]).name[len("mjGEOM_") :].lower()
    rgba = _colour(model, geom)
    if kind == "plane" or rgba[3] == 0:
        return None
    vertices = faces = None
    if kind == "mesh":
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].copy()
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]].copy()
    elif kind not in SIZES_USED:
        log.warning("The %s geom %r is simulated but not drawn.", kind, model.geom(geom).name)
        return None
    used = SIZES_USED[kind]
    return Shape(
        kind=kind,
        body=int(model.geom_bodyid[geom]) - 1,  # so the world body becomes FIXED
        size=(*model.geom_size[geom, :used].tolist(), *(0.0,) * (3 - used)),
        position=tuple(model.geom_pos[geom].tolist()),
        quaternion=tuple(model.geom_quat[geom].tolist()),
        rgba=rgba,
        vertices=vertices,
        faces=faces,
    )


def _colour(model: mujoco.MjModel, geom: int) -> tuple[float, ...]:
    own, material = model.geom_rgba[geom], model.geom_matid[geom]
    unset = own.tolist() == [0.5, 0.5, 0.5, 1.0]
    return tuple((model.mat_rgba[material] if unset and material >= 0 else own).tolist())
