"""Makes a mesh coarser. This needs no trimesh, which takes half a second to load."""

from __future__ import annotations

import dataclasses

import numpy as np

from isaac_eval.scene.shapes import Shape

_FEW_FACES = 500


def thinned(shape: Shape, cell: float) -> Shape:
    """A mesh with one vertex for each cube of that side. A robot's meshes, as its maker exports them, draw slowly."""
    if shape.vertices is None or shape.faces is None or len(shape.faces) < _FEW_FACES:
        return shape
    _, groups, counts = np.unique(np.round(shape.vertices / cell), axis=0, return_inverse=True, return_counts=True)
    groups, vertices = groups.ravel(), np.zeros((len(counts), 3), np.float32)
    np.add.at(vertices, groups, shape.vertices / counts[groups, None])
    faces = groups[shape.faces]
    faces = np.unique(faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], axis=0).astype(np.int32)
    return dataclasses.replace(shape, vertices=vertices, faces=faces) if len(faces) >= 4 else shape
