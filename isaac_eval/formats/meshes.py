"""Reads a mesh file, unless it is too large."""

from __future__ import annotations

from pathlib import Path
from typing import cast
from xml.etree import ElementTree

import numpy as np

MOST_MEGABYTES = 256
_STL_HEADER, _STL_FACE = 84, 50  # bytes


class MeshTooLarge(ValueError):
    """A mesh that is over a limit, though it may be sound."""


def read_mesh(path: Path, scale: np.ndarray, most_faces: int) -> tuple[np.ndarray, np.ndarray]:
    """Scaled vertices, and faces that are wound as before even where the scale mirrors them."""
    import trimesh  # which is slow to load, and many robots come without meshes

    check_faces(count_faces(path), most_faces)
    try:
        mesh = cast(trimesh.Trimesh, trimesh.load(path, force="mesh"))
        if path.suffix.lower() == ".dae":  # the only format whose unit ROS obeys
            scale = scale * _collada_unit(path)
        vertices, faces = np.asarray(mesh.vertices) * scale, np.asarray(mesh.faces)
    except Exception as error:  # trimesh passes on whatever its readers raise
        raise ValueError(str(error)) from None
    check_faces(len(faces), most_faces)
    return vertices, faces[:, ::-1] if scale.prod() < 0 and len(faces) else faces


def count_faces(path: Path) -> int:
    """The faces of an STL or an OBJ, found without parsing it. Any other format gives 0."""
    size, suffix = path.stat().st_size, path.suffix.lower()
    if size > MOST_MEGABYTES * 2**20:
        raise MeshTooLarge(f"it is larger than the limit of {MOST_MEGABYTES} MB")
    if suffix == ".obj":
        return path.read_bytes().count(b"\nf ")
    if suffix == ".stl":
        return path.read_bytes().count(b"endfacet") or max(0, size - _STL_HEADER) // _STL_FACE
    return 0


def check_faces(faces: int, most_faces: int) -> None:
    """Raises MeshTooLarge for too many."""
    if faces > most_faces:
        raise MeshTooLarge(f"it has {faces:,} faces, and the limit is {most_faces:,}")


def _collada_unit(path: Path) -> float:
    """The file's unit of length, in metres."""
    unit = ElementTree.parse(path).find("{*}asset/{*}unit")
    return 1.0 if unit is None else float(unit.get("meter", 1))
