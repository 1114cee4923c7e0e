"""A shape as triangles, for the outputs that have no solid of its kind."""

from __future__ import annotations

import numpy as np
from trimesh import Trimesh, creation

from isaac_eval.errors import UsageError, suggest
from isaac_eval.scene.shapes import SIZES_USED, Shape

AROUND = 24  # flat sides that stand for a circle


def triangles(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (n, 3) float32 and faces (m, 3) int32, wound anticlockwise from outside.

    They are in the shape's own frame: its `position` and `quaternion` are left to the caller.
    """
    vertices, faces = _surface(shape)
    return np.array(vertices, np.float32).reshape(-1, 3), np.array(faces, np.int32).reshape(-1, 3)


def _surface(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    if shape.kind == "mesh":
        if shape.vertices is None or shape.faces is None:
            raise UsageError("A mesh shape has no vertices or no faces. Give it both.")
        return shape.vertices, shape.faces
    if shape.kind == "box":
        solid, scale = creation.box(extents=(2, 2, 2)), shape.size
    elif shape.kind in ("sphere", "ellipsoid"):
        solid, scale = _capsule(0), shape.size if shape.kind == "ellipsoid" else (shape.size[0],) * 3
    elif shape.kind == "cylinder":
        solid = creation.cylinder(radius=1, height=2, sections=AROUND)
        scale = (shape.size[0], shape.size[0], shape.size[1])
    elif shape.kind == "capsule":
        solid, scale = _capsule(shape.size[1] / shape.size[0] if shape.size[0] else 0), (shape.size[0],) * 3
    else:
        raise UsageError(f"There is no shape of kind {shape.kind!r}. {suggest(shape.kind, SIZES_USED)}")
    return solid.vertices * scale, solid.faces


def _capsule(half_length: float) -> Trimesh:
    """Of radius 1. trimesh's own capsule is centred in some of its versions only."""
    angles = np.linspace(0, np.pi / 2, AROUND // 4 + 1)
    top = np.stack([np.cos(angles).round(12), np.sin(angles) + half_length], axis=1)
    bottom = top[::-1] * (1, -1)
    return creation.revolve(np.concatenate([bottom, top if half_length else top[1:]]), sections=AROUND)
