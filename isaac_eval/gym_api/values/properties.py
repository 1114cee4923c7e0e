"""The properties of joints, bodies, shapes, tendons and motors."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from isaac_eval.gym_api.values.struct import Struct
from isaac_eval.gym_api.values.vectors import Mat33, Vec3

UNLIMITED = float(np.finfo(np.float32).max)  # how Isaac Gym gives a limit that there is not

DOF_PROPERTIES = np.dtype(
    [
        ("hasLimits", "?"),
        ("lower", "f4"),
        ("upper", "f4"),
        ("driveMode", "i4"),
        ("velocity", "f4"),
        ("effort", "f4"),
        ("stiffness", "f4"),
        ("damping", "f4"),
        ("friction", "f4"),
        ("armature", "f4"),
    ]
)
# How an asset or an actor keeps its bodies' properties. The inertia is about the centre of mass, in the body's axes.
BODY_PROPERTIES = np.dtype([("mass", "f8"), ("com", "f8", 3), ("inertia", "f8", (3, 3)), ("flags", "i4")])


@dataclass
class RigidBodyProperties(Struct):
    """A body's mass, and how that is spread."""

    mass: float = 0.0
    com: Vec3 = field(default_factory=Vec3)
    inertia: Mat33 = field(default_factory=Mat33)
    invMass: float = 0.0
    invInertia: Mat33 = field(default_factory=Mat33)
    flags: int = 0


@dataclass
class RigidShapeProperties(Struct):
    """A collision shape's material. Two shapes whose filters share a bit pass through each other."""

    friction: float = 1.0
    rolling_friction: float = 0.0
    torsion_friction: float = 0.0
    restitution: float = 0.0
    compliance: float = 0.0
    thickness: float = 0.0
    contact_offset: float = -1.0
    rest_offset: float = -1.0
    filter: int = 0


@dataclass
class TendonProperties(Struct):
    """A tendon of an MJCF, which couples joints."""

    stiffness: float = 0.0
    damping: float = 0.0
    limit_stiffness: float = 0.0
    fixed_spring_rest_length: float = 0.0
    is_fixed_limited: bool = False
    fixed_lower_limit: float = 0.0
    fixed_upper_limit: float = 0.0


@dataclass
class ActuatorProperties(Struct):
    """An actuator of an MJCF."""

    motor_effort: float = 0.0
    kp: float = 0.0
    kv: float = 0.0
    control_limited: bool = False
    lower_control_limit: float = 0.0
    upper_control_limit: float = 0.0
    force_limited: bool = False
    lower_force_limit: float = 0.0
    upper_force_limit: float = 0.0


@dataclass
class IndexRange(Struct):
    """Consecutive indices."""

    start: int = 0
    count: int = 0
