"""Writes the properties of one env's actors into the MuJoCo model, with a scenario's changes over them."""

from __future__ import annotations

import copy
from typing import NamedTuple, Sequence

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from isaac_eval.gym_api.sim.actors import Properties
from isaac_eval.gym_api.sim.model import Built
from isaac_eval.gym_api.values.enums import DofDriveMode

NO_LIMIT = 1e9
_LEAST_MASS, _LEAST_INERTIA, _LEAST_FRICTION = 1e-6, 1e-10, 1e-3
_LENGTHS = ("body_pos", "jnt_pos", "geom_pos", "geom_size", "geom_rbound", "geom_aabb")


class Tuning(NamedTuple):
    """A scenario's changes: multiples of what the task sets, and kilograms on the robot's base."""

    friction: float = 1.0
    mass: float = 1.0
    motor: float = 1.0
    payload: float = 0.0


def drive_gains(dofs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stiffness and the damping that follow the task's targets. Those of other joints are a spring and a damper."""
    holds = dofs["driveMode"] == DofDriveMode.DOF_MODE_POS
    turns = dofs["driveMode"] == DofDriveMode.DOF_MODE_VEL
    return np.where(holds, dofs["stiffness"], 0.0), np.where(holds | turns, dofs["damping"], 0.0)


def is_driven(dofs: np.ndarray) -> np.ndarray:
    """Which joints follow a target."""
    return np.isin(dofs["driveMode"], (DofDriveMode.DOF_MODE_POS, DofDriveMode.DOF_MODE_VEL))


class ModelWriter:
    """Holds one model, which it changes to that of any env."""

    def __init__(self, built: Built, robot: int, ground_friction: float | None, physx_step: float) -> None:
        self.model, self._layout = copy.copy(built.model), built.layout
        self._data = mujoco.MjData(self.model)
        self._ground_friction, self._physx_step = ground_friction, physx_step
        self._lengths = {name: getattr(built.model, name).copy() for name in _LENGTHS}
        on_base = np.flatnonzero(built.model.body_weldid == built.model.body_weldid[built.layout.roots[robot]])
        on_base = on_base[built.model.body_rootid[on_base] == built.layout.roots[robot]]
        self._base = on_base[built.model.body_mass[on_base].argmax()]  # the root itself may be a mere frame

    def write(
        self, actors: Sequence[Properties], gravity: Sequence[float], tuning: Tuning, armature: np.ndarray | float = 0.0
    ) -> mujoco.MjModel:
        """The model for these actors. No joint has less than `armature`."""
        model, layout = self.model, self._layout
        model.opt.gravity[:] = gravity
        self._write_sizes([actor.scale for actor in actors])
        self._write_bodies(np.concatenate([actor.bodies for actor in actors]), tuning)
        friction = np.array([shape.friction for actor in actors for shape in actor.shapes])
        if self._ground_friction is not None:
            friction = (friction + self._ground_friction) / 2  # as PhysX combines them
        model.geom_friction[layout.geoms, 0] = np.maximum(friction * tuning.friction, _LEAST_FRICTION)
        dofs = np.concatenate([actor.dofs for actor in actors])
        self._write_joints(dofs, armature)
        _write_actuators(model, dofs, tuning.motor)
        for index, tendon in enumerate(tendon for actor in actors for tendon in actor.tendons):
            model.tendon_stiffness[index], model.tendon_damping[index] = tendon.stiffness, tendon.damping
        mujoco.mj_setConst(model, self._data)
        # These shortcuts hold only for one centre of mass, and envs share them.
        model.body_sameframe[:] = model.geom_sameframe[:] = model.site_sameframe[:] = 0
        return model

    def _write_sizes(self, scales: Sequence[float]) -> None:
        model, by_body = self.model, np.ones(self.model.nbody)
        for root, scale in zip(self._layout.roots, scales):
            by_body[model.body_rootid == root] = scale
        owners = {"body": model.body_parentid, "jnt": model.jnt_bodyid, "geom": model.geom_bodyid}
        for name, lengths in self._lengths.items():
            getattr(model, name)[:] = (lengths.T * by_body[owners[name.partition("_")[0]]]).T

    def _write_bodies(self, bodies: np.ndarray, tuning: Tuning) -> None:
        model, ids = self.model, self._layout.bodies
        moments, axes = np.linalg.eigh(bodies["inertia"])
        axes[:, :, 0] *= np.sign(np.linalg.det(axes))[:, None]
        model.body_iquat[ids] = np.roll(Rotation.from_matrix(axes).as_quat(), 1, axis=1)
        model.body_inertia[ids] = np.maximum(moments * tuning.mass, _LEAST_INERTIA)
        model.body_mass[ids] = np.maximum(bodies["mass"] * tuning.mass, _LEAST_MASS)
        model.body_ipos[ids] = bodies["com"]
        loaded = max(1 + tuning.payload / model.body_mass[self._base], _LEAST_MASS)
        model.body_mass[self._base] *= loaded
        model.body_inertia[self._base] *= loaded

    def _write_joints(self, dofs: np.ndarray, armature: np.ndarray | float) -> None:
        model, joints, columns = self.model, self._layout.joints, self._layout.dof_qvel
        bounds = np.sort(np.column_stack([dofs["lower"], dofs["upper"]]), axis=1).clip(-NO_LIMIT, NO_LIMIT)
        model.jnt_range[joints] = np.where(dofs["hasLimits"][:, None], bounds, (-NO_LIMIT, NO_LIMIT))
        model.dof_armature[columns] = np.maximum(dofs["armature"], armature)
        model.dof_frictionloss[columns] = dofs["friction"]
        passive = ~is_driven(dofs)
        model.jnt_stiffness[joints] = dofs["stiffness"] * passive
        # PhysX's springs are implicit, which damps by their stiffness times about half a step, and keeps any stable.
        springs = model.jnt_stiffness[joints] + drive_gains(dofs)[0]
        model.dof_damping[columns] = dofs["damping"] * passive + springs * max(self._physx_step / 2, model.opt.timestep)


def _write_actuators(model: mujoco.MjModel, dofs: np.ndarray, motor: float) -> None:
    """A motor's control is its torque with the joint at rest at zero."""
    model.actuator_gainprm[:, 0] = motor
    model.actuator_biasprm[:, 1:3] = -motor * np.column_stack(drive_gains(dofs))
    model.actuator_forcerange[:] = np.outer(motor * dofs["effort"].clip(0, NO_LIMIT), (-1, 1))
