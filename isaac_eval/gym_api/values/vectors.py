"""Vectors, rotations and poses, one at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Iterator

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured

from isaac_eval.gym_api.values.struct import Struct, number


def _floats(names: str) -> np.dtype:
    return np.dtype([(name, np.float32) for name in names])


@dataclass
class Vec3(Struct):
    """A vector in space."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    dtype: ClassVar[np.dtype] = _floats("xyz")

    def __iter__(self) -> Iterator[float]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: Vec3) -> Vec3:
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Vec3) -> Vec3:
        return self + -other

    def __neg__(self) -> Vec3:
        return self * -1.0

    def __mul__(self, factor: Vec3 | float) -> Vec3:
        return Vec3(*(own * other for own, other in zip(self, _for_each_axis(factor))))

    def __truediv__(self, divisor: Vec3 | float) -> Vec3:
        return Vec3(*(own / other for own, other in zip(self, _for_each_axis(divisor))))

    def dot(self, other: Vec3) -> float:
        return sum(self * other)

    def cross(self, other: Vec3) -> Vec3:
        (a, b, c), (x, y, z) = self, other
        return Vec3(b * z - c * y, c * x - a * z, a * y - b * x)

    def length_sq(self) -> float:
        return self.dot(self)

    def length(self) -> float:
        return math.sqrt(self.length_sq())

    def normalize(self) -> Vec3:
        return self / (self.length() or 1.0)

    @staticmethod
    def from_buffer(buffer: Any) -> Vec3:
        return Vec3(*buffer.tolist())


def _for_each_axis(value: Vec3 | float) -> tuple[float, ...]:
    return tuple(value) if isinstance(value, Vec3) else (number(value),) * 3


@dataclass
class Quat(Struct):
    """A rotation, with the real part last."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    w: float = 1.0
    dtype: ClassVar[np.dtype] = _floats("xyzw")

    def __iter__(self) -> Iterator[float]:
        return iter((self.x, self.y, self.z, self.w))

    def __mul__(self, other: Quat) -> Quat:
        own, theirs = Vec3(self.x, self.y, self.z), Vec3(other.x, other.y, other.z)
        x, y, z = theirs * self.w + own * other.w + own.cross(theirs)
        return Quat(x, y, z, self.w * other.w - own.dot(theirs))

    def inverse(self) -> Quat:
        return Quat(-self.x, -self.y, -self.z, self.w)

    def normalize(self) -> Quat:
        length = math.hypot(*self)
        return Quat(*(part / length for part in self)) if length else Quat()

    def rotate(self, vector: Vec3) -> Vec3:
        turned = self * Quat(vector.x, vector.y, vector.z, 0.0) * self.inverse()
        return Vec3(turned.x, turned.y, turned.z)

    def to_euler_zyx(self) -> tuple[float, float, float]:
        """Roll, pitch and yaw."""
        ahead, left, up = (self.rotate(Vec3(*axis)) for axis in np.eye(3))
        pitch = math.atan2(-ahead.z, math.hypot(ahead.x, ahead.y))
        return math.atan2(left.z, up.z), pitch, math.atan2(ahead.y, ahead.x)

    @staticmethod
    def from_axis_angle(axis: Vec3, angle: float) -> Quat:
        x, y, z = axis.normalize() * math.sin(angle / 2)
        return Quat(x, y, z, math.cos(angle / 2))

    @staticmethod
    def from_euler_zyx(roll: float, pitch: float, yaw: float) -> Quat:
        x, y, z = (Quat.from_axis_angle(Vec3(*axis), angle) for axis, angle in zip(np.eye(3), (roll, pitch, yaw)))
        return z * y * x

    @staticmethod
    def from_buffer(buffer: Any) -> Quat:
        return Quat(*buffer.tolist())


@dataclass(init=False)
class Transform(Struct):
    """A position `p` and a rotation `r`."""

    p: Vec3
    r: Quat
    dtype: ClassVar[np.dtype] = np.dtype([("p", Vec3.dtype), ("r", Quat.dtype)])

    def __init__(self, p: Vec3 | None = None, r: Quat | None = None) -> None:
        self.p, self.r = p or Vec3(), r or Quat()

    def __mul__(self, other: Transform) -> Transform:
        return Transform(self.transform_point(other.p), self.r * other.r)

    def inverse(self) -> Transform:
        return Transform(-self.r.inverse().rotate(self.p), self.r.inverse())

    def transform_vector(self, vector: Vec3) -> Vec3:
        return self.r.rotate(vector)

    def transform_point(self, point: Vec3) -> Vec3:
        return self.p + self.r.rotate(point)

    def transform_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return Transform(r=self.r).transform_points(vectors)

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        axes = np.array([list(self.r.rotate(Vec3(*axis))) for axis in np.eye(3)])
        return unstructured_to_structured(structured_to_unstructured(points) @ axes + list(self.p), Vec3.dtype)

    @staticmethod
    def from_buffer(buffer: Any) -> Transform:
        return Transform(Vec3.from_buffer(buffer["p"]), Quat.from_buffer(buffer["r"]))


@dataclass
class Mat33(Struct):
    """A matrix, by its columns."""

    x: Vec3 = field(default_factory=Vec3)
    y: Vec3 = field(default_factory=Vec3)
    z: Vec3 = field(default_factory=Vec3)


@dataclass
class Velocity(Struct):
    """A body's linear and angular velocity."""

    linear: Vec3 = field(default_factory=Vec3)
    angular: Vec3 = field(default_factory=Vec3)
    dtype: ClassVar[np.dtype] = np.dtype([("linear", Vec3.dtype), ("angular", Vec3.dtype)])


@dataclass
class RigidBodyState(Struct):
    """A body's pose and velocity."""

    pose: Transform = field(default_factory=Transform)
    vel: Velocity = field(default_factory=Velocity)
    dtype: ClassVar[np.dtype] = np.dtype([("pose", Transform.dtype), ("vel", Velocity.dtype)])


@dataclass
class DofState(Struct):
    """A joint's position and velocity."""

    pos: float = 0.0
    vel: float = 0.0
    dtype: ClassVar[np.dtype] = np.dtype([("pos", np.float32), ("vel", np.float32)])
