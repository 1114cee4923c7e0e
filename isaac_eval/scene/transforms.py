"""Places shapes with 4x4 matrices, which act on column vectors."""

from __future__ import annotations

import dataclasses

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from isaac_eval.scene.shapes import Shape


def matrix(position: ArrayLike = (0, 0, 0), rotation: Rotation | None = None) -> np.ndarray:
    """The (4, 4) transform of a position and a rotation."""
    result = np.eye(4)
    result[:3, 3] = position
    if rotation is not None:
        result[:3, :3] = rotation.as_matrix()
    return result


def turn(axis: str, angle: float) -> np.ndarray:
    """The (4, 4) transform of a turn about "x", "y" or "z", in radians."""
    return matrix(rotation=Rotation.from_euler(axis, angle))


def from_wxyz(quaternion: ArrayLike) -> Rotation:
    """The rotation of a quaternion in MuJoCo's order, or of each row of several."""
    return Rotation.from_quat(np.roll(quaternion, -1, axis=-1))


def to_wxyz(rotation: Rotation) -> np.ndarray:
    """The quaternion in MuJoCo's order, or a row for each of several rotations."""
    return np.roll(rotation.as_quat(), 1, axis=-1)


def moved(shape: Shape, transform: np.ndarray) -> Shape:
    """The shape under a (4, 4) transform.

    The transform may scale and mirror. A round solid that it squashes takes the larger radius.
    """
    whole = transform @ matrix(shape.position, from_wxyz(shape.quaternion))
    linear, position = whole[:3, :3], tuple(whole[:3, 3].tolist())
    mirrored = np.linalg.det(linear) < 0
    if shape.vertices is not None and shape.faces is not None:
        vertices = (shape.vertices @ linear.T).astype(np.float32)
        faces = shape.faces[:, ::-1].copy() if mirrored else shape.faces
        return dataclasses.replace(
            shape, position=position, quaternion=(1.0, 0.0, 0.0, 0.0), vertices=vertices, faces=faces
        )
    scale = np.linalg.norm(linear, axis=0)
    rotation = Rotation.from_matrix(linear / scale * (-1 if mirrored else 1))  # each solid is its own mirror image
    kind, size = shape.kind, np.multiply(shape.size, scale)
    if kind == "sphere" and np.ptp(scale) > 1e-4 * scale.max():
        kind, size = "ellipsoid", shape.size[0] * scale
    elif kind in ("capsule", "cylinder"):
        size = np.multiply(shape.size, (scale[:2].max(), scale[2], 0))
    quaternion = tuple(to_wxyz(rotation).tolist())
    return dataclasses.replace(shape, kind=kind, size=tuple(size.tolist()), position=position, quaternion=quaternion)
