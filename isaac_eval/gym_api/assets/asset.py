"""An asset: its bodies, joints and shapes in Isaac Gym's order, with the properties that its actors start from."""

from __future__ import annotations

import copy
import dataclasses
from pathlib import Path
from typing import Iterator, NamedTuple

import mujoco
import numpy as np

from isaac_eval.gym_api.assets.description import ImportOptions
from isaac_eval.gym_api.assets.loading import Origin, import_asset
from isaac_eval.gym_api.values.enums import RIGID_BODY_DISABLE_GRAVITY, DofDriveMode, DofType, JointType
from isaac_eval.gym_api.values.options import AssetOptions, ForceSensorProperties
from isaac_eval.gym_api.values.properties import (
    BODY_PROPERTIES,
    DOF_PROPERTIES,
    UNLIMITED,
    IndexRange,
    RigidShapeProperties,
    TendonProperties,
)
from isaac_eval.gym_api.values.vectors import Transform
from isaac_eval.scene.shapes import Scene
from isaac_eval.scene.transforms import from_wxyz


class ForceSensor(NamedTuple):
    """A sensor on one of an asset's bodies."""

    body: int
    pose: Transform
    properties: ForceSensorProperties


class Asset:
    """What `load_asset` gives. `body_ids`, `joint_ids` and `geom_ids` lead from Isaac Gym's order to `robot.model`."""

    def __init__(self, origin: Origin, options: AssetOptions | None) -> None:
        self.origin, self.options = origin, copy.deepcopy(options or AssetOptions())
        self.robot, self.description = import_asset(origin, ImportOptions.of(self.options))
        model = self.robot.model
        self.body_ids = list(self._depth_first(1))
        self.joint_ids = [joint for body in self.body_ids[1:] for joint in _own(model.jnt_bodyid, body)]
        self.geom_ids = [geom for body in self.body_ids for geom in _own(model.geom_bodyid, body)]
        self.body_names = [model.body(body).name for body in self.body_ids]
        self.dof_names = [model.joint(joint).name for joint in self.joint_ids]
        self.tendon_names = [model.tendon(tendon).name for tendon in range(model.ntendon)]
        self.dofs, self.bodies = self._dof_properties(), self._body_properties()
        # An MJCF keeps a robot's shapes from each other by giving them no conaffinity.
        self.shapes = [RigidShapeProperties(filter=not model.geom_conaffinity[geom]) for geom in self.geom_ids]
        self.tendons = [self._tendon_properties(tendon) for tendon in range(model.ntendon)]
        self.sensors: list[ForceSensor] = []

    @property
    def path(self) -> Path:
        return self.origin.path

    @property
    def files(self) -> list[Path]:
        """All that were read for its physics."""
        return [path for path, signature in self.robot.source.files.items() if signature is not None]

    def looks(self) -> Scene:
        """Its visual shapes, on the bodies of `robot.model`. Once its file is gone, its collision shapes."""
        if not (self.origin.solid or self.path.is_file()):  # a task may write one only to load it
            return self.robot.scene
        return import_asset(self.origin, ImportOptions.of(self.options)._replace(with_looks=True)).robot.scene

    def _depth_first(self, body: int) -> Iterator[int]:
        """Siblings go by their joints' names in a URDF, and as they stand in an MJCF."""
        model, joint_above = self.robot.model, self.description.joint_above
        yield body
        for child in sorted(
            _own(model.body_parentid, body), key=lambda each: joint_above.get(model.body(each).name, "")
        ):
            yield from self._depth_first(child)

    def _dof_properties(self) -> np.ndarray:
        model, options, dofs = self.robot.model, self.options, np.zeros(len(self.joint_ids), DOF_PROPERTIES)
        for dof, joint, name in zip(dofs, self.joint_ids, self.dof_names):
            for key, value in dataclasses.asdict(self.description.joints[name]).items():
                dof[key] = min(value, UNLIMITED)
            dof["hasLimits"] = model.jnt_limited[joint]
            dof["lower"], dof["upper"] = model.jnt_range[joint] if dof["hasLimits"] else (-UNLIMITED, UNLIMITED)
            if dof["driveMode"] in (DofDriveMode.DOF_MODE_NONE, DofDriveMode.DOF_MODE_EFFORT):
                dof["driveMode"] = options.default_dof_drive_mode or dof["driveMode"]
            if options.use_physx_armature and not dof["armature"]:
                dof["armature"] = options.armature
        return dofs

    def _body_properties(self) -> np.ndarray:
        model, ids, bodies = self.robot.model, self.body_ids, np.zeros(len(self.body_ids), BODY_PROPERTIES)
        bodies["mass"], bodies["com"] = model.body_mass[ids], model.body_ipos[ids]
        for inertia, body in zip(bodies["inertia"], ids):
            axes = from_wxyz(model.body_iquat[body]).as_matrix()
            inertia[:] = axes * model.body_inertia[body] @ axes.T
        if not self.options.use_physx_armature:
            bodies["inertia"] += self.options.armature * np.eye(3)
        bodies["flags"] = RIGID_BODY_DISABLE_GRAVITY if self.options.disable_gravity else 0
        return bodies

    def _tendon_properties(self, tendon: int) -> TendonProperties:
        model = self.robot.model
        return TendonProperties(
            stiffness=model.tendon_stiffness[tendon],
            damping=model.tendon_damping[tendon],
            limit_stiffness=self.options.tendon_limit_stiffness,
            is_fixed_limited=model.tendon_limited[tendon],
            fixed_lower_limit=model.tendon_range[tendon, 0],
            fixed_upper_limit=model.tendon_range[tendon, 1],
        )

    def dof_type(self, dof: int) -> int:
        slides = self.robot.model.jnt_type[self.joint_ids[dof]] == mujoco.mjtJoint.mjJNT_SLIDE
        return DofType.DOF_TRANSLATION if slides else DofType.DOF_ROTATION

    def ball_joints(self) -> list[int]:
        """The first DOF of each three square hinges at one point, of which Isaac Gym makes a ball joint."""
        model, firsts = self.robot.model, []
        for body in self.body_ids[1:]:
            joints = _own(model.jnt_bodyid, body)
            if len(joints) == 3 and (model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_HINGE).all():
                is_square = np.allclose(model.jnt_axis[joints] @ model.jnt_axis[joints].T, np.eye(3), atol=1e-3)
                if is_square and not np.ptp(model.jnt_pos[joints], axis=0).any():
                    firsts.append(self.joint_ids.index(joints[0]))
        return firsts

    def joints(self) -> dict[str, int]:
        """The name and the type of the joint above each body but the first, be it fixed."""
        model = self.robot.model
        joints: dict[str, int] = {}
        for body, name in zip(self.body_ids[1:], self.body_names[1:]):
            dofs = [self.joint_ids.index(joint) for joint in _own(model.jnt_bodyid, body)]
            if not dofs:
                joints[self.description.joint_above.get(name, name)] = JointType.JOINT_FIXED
            elif len(dofs) > 1:
                joints[self.dof_names[dofs[0]]] = JointType.JOINT_BALL
            else:
                turns = self.dof_type(dofs[0]) == DofType.DOF_ROTATION
                joints[self.dof_names[dofs[0]]] = JointType.JOINT_REVOLUTE if turns else JointType.JOINT_PRISMATIC
        return joints

    def shape_ranges(self) -> list[IndexRange]:
        """For each body, which of the shapes are its own."""
        counts = self.robot.model.body_geomnum[self.body_ids]
        return [IndexRange(end - count, count) for end, count in zip(counts.cumsum(), counts)]


def _own(owners: np.ndarray, body: int) -> list[int]:
    return np.flatnonzero(owners == body).tolist()
