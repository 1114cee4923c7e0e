"""What goes into the import of a file, and what it finds there beside the MuJoCo model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from isaac_eval.gym_api.values.enums import DofDriveMode
from isaac_eval.gym_api.values.options import AssetOptions
from isaac_eval.gym_api.values.properties import UNLIMITED, ActuatorProperties


class ImportOptions(NamedTuple):
    """Those of an asset's options that decide its model."""

    collapse: bool
    capsules: bool
    density: float
    override_com: bool
    override_inertia: bool
    with_looks: bool = False  # the visual meshes take most of the time to read, and only drawing needs them

    @classmethod
    def of(cls, options: AssetOptions) -> ImportOptions:
        return cls(
            options.collapse_fixed_joints,
            options.replace_cylinder_with_capsule,
            options.density,
            options.override_com,
            options.override_inertia,
        )


@dataclass
class StatedJoint:
    """A joint's properties as its file gives them, by their names in Isaac Gym."""

    effort: float = UNLIMITED
    velocity: float = UNLIMITED
    stiffness: float = 0.0
    damping: float = 0.0
    friction: float = 0.0
    armature: float = 0.0
    driveMode: int = DofDriveMode.DOF_MODE_NONE


class Actuator(NamedTuple):
    """An actuator of an MJCF."""

    name: str
    joint: str
    properties: ActuatorProperties


@dataclass
class Description:
    """What a file states that its MuJoCo model does not keep."""

    joints: dict[str, StatedJoint] = field(default_factory=dict)  # those that move
    joint_above: dict[str, str] = field(default_factory=dict)  # by link; only a URDF has these, and is ordered by them
    actuators: list[Actuator] = field(default_factory=list)
    is_pyramidal: bool = False  # an MJCF asks for that friction cone
