"""The calls that load an asset and describe it."""

from __future__ import annotations

import copy
import math
from typing import Iterable, Sequence

import numpy as np

from isaac_eval.gym_api.assets.asset import Asset, ForceSensor
from isaac_eval.gym_api.assets.loading import file_origin, solid_origin
from isaac_eval.gym_api.calls.properties import checked_shapes
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.sim.sim import Sim
from isaac_eval.gym_api.values.enums import INVALID_HANDLE
from isaac_eval.gym_api.values.options import AssetOptions, ForceSensorProperties
from isaac_eval.gym_api.values.properties import ActuatorProperties, IndexRange, RigidShapeProperties, TendonProperties
from isaac_eval.gym_api.values.vectors import Transform


def numbered(names: Iterable[str]) -> dict[str, int]:
    """Each name's index."""
    return {name: index for index, name in enumerate(names)}


def find(names: Iterable[str], name: str, first: int = 0) -> int:
    """The index of a name, counted from `first`, or -1."""
    index = numbered(names).get(name)
    return INVALID_HANDLE if index is None else first + index


class AssetCalls:
    """Part of the `Gym`."""

    def load_asset(self, sim: Sim, rootpath: str, filename: str, options: AssetOptions | None = None) -> Asset:
        return Asset(file_origin(rootpath, filename), options)

    load_urdf = load_mjcf = load_asset

    def create_box(
        self, sim: Sim, width: float, height: float, depth: float, options: AssetOptions | None = None
    ) -> Asset:
        return Asset(solid_origin("box", size=f"{float(width)} {float(height)} {float(depth)}"), options)

    def create_sphere(self, sim: Sim, radius: float, options: AssetOptions | None = None) -> Asset:
        return Asset(solid_origin("sphere", radius=float(radius)), options)

    def create_capsule(self, sim: Sim, radius: float, width: float, options: AssetOptions | None = None) -> Asset:
        along_x = f"0 {math.pi / 2} 0"
        return Asset(solid_origin("capsule", along_x, radius=float(radius), length=float(width)), options)

    def create_asset_force_sensor(
        self, asset: Asset, body_idx: int, local_pose: Transform, props: ForceSensorProperties | None = None
    ) -> int:
        props = props or ForceSensorProperties()
        if not props.enable_constraint_solver_forces:
            raise unsupported("a force sensor without enable_constraint_solver_forces")
        if not 0 <= body_idx < len(asset.body_names):
            return INVALID_HANDLE
        asset.sensors.append(ForceSensor(int(body_idx), copy.deepcopy(local_pose), copy.copy(props)))
        return len(asset.sensors) - 1

    def get_asset_rigid_body_count(self, asset: Asset) -> int:
        return len(asset.body_names)

    def get_asset_rigid_body_names(self, asset: Asset) -> list[str]:
        return list(asset.body_names)

    def get_asset_rigid_body_name(self, asset: Asset, index: int) -> str:
        return asset.body_names[index]

    def get_asset_rigid_body_dict(self, asset: Asset) -> dict[str, int]:
        return numbered(asset.body_names)

    def find_asset_rigid_body_index(self, asset: Asset, name: str) -> int:
        return find(asset.body_names, name)

    def get_asset_dof_count(self, asset: Asset) -> int:
        return len(asset.dof_names)

    def get_asset_dof_names(self, asset: Asset) -> list[str]:
        return list(asset.dof_names)

    def get_asset_dof_name(self, asset: Asset, index: int) -> str:
        return asset.dof_names[index]

    def get_asset_dof_dict(self, asset: Asset) -> dict[str, int]:
        return numbered(asset.dof_names)

    def find_asset_dof_index(self, asset: Asset, name: str) -> int:
        return find(asset.dof_names, name)

    def get_asset_dof_type(self, asset: Asset, index: int) -> int:
        return asset.dof_type(index)

    def get_asset_dof_properties(self, asset: Asset) -> np.ndarray:
        return asset.dofs.copy()

    def get_asset_joint_count(self, asset: Asset) -> int:
        return len(asset.joints())

    def get_asset_joint_names(self, asset: Asset) -> list[str]:
        return list(asset.joints())

    def get_asset_joint_name(self, asset: Asset, index: int) -> str:
        return list(asset.joints())[index]

    def get_asset_joint_dict(self, asset: Asset) -> dict[str, int]:
        return numbered(asset.joints())

    def find_asset_joint_index(self, asset: Asset, name: str) -> int:
        return find(asset.joints(), name)

    def get_asset_joint_type(self, asset: Asset, index: int) -> int:
        return list(asset.joints().values())[index]

    def get_asset_rigid_shape_count(self, asset: Asset) -> int:
        return len(asset.shapes)

    def get_asset_rigid_body_shape_indices(self, asset: Asset) -> list[IndexRange]:
        return asset.shape_ranges()

    def get_asset_rigid_shape_properties(self, asset: Asset) -> list[RigidShapeProperties]:
        return [copy.copy(shape) for shape in asset.shapes]

    def set_asset_rigid_shape_properties(self, asset: Asset, props: Sequence[RigidShapeProperties]) -> bool:
        asset.shapes = checked_shapes(props, asset)
        return True

    def get_asset_actuator_count(self, asset: Asset) -> int:
        return len(asset.description.actuators)

    def get_asset_actuator_name(self, asset: Asset, index: int) -> str:
        return asset.description.actuators[index].name

    def get_asset_actuator_joint_name(self, asset: Asset, index: int) -> str:
        return asset.description.actuators[index].joint

    def find_asset_actuator_index(self, asset: Asset, name: str) -> int:
        return find((actuator.name for actuator in asset.description.actuators), name)

    def get_asset_actuator_properties(self, asset: Asset) -> list[ActuatorProperties]:
        return [copy.copy(actuator.properties) for actuator in asset.description.actuators]

    def get_asset_tendon_count(self, asset: Asset) -> int:
        return len(asset.tendons)

    def get_asset_tendon_name(self, asset: Asset, index: int) -> str:
        return asset.tendon_names[index]

    def get_asset_tendon_properties(self, asset: Asset) -> list[TendonProperties]:
        return [copy.copy(tendon) for tendon in asset.tendons]

    def set_asset_tendon_properties(self, asset: Asset, props: Sequence[TendonProperties]) -> bool:
        asset.tendons = [copy.copy(props[index]) for index in range(len(asset.tendons))]
        return True
