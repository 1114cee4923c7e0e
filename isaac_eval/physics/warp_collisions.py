"""Repairs to the collision code of MuJoCo Warp 3.14, which loses and invents contacts that the CPU gets right."""

# Kernels are Warp's language, which Warp checks as it compiles them and mypy cannot follow.
# mypy: disable-error-code="attr-defined, index, no-untyped-def, operator, valid-type"
from __future__ import annotations

import contextlib
from typing import Iterator

import mujoco
import warp as wp
from mujoco_warp._src import collision_convex
from mujoco_warp._src.collision_core import Geom
from mujoco_warp._src.collision_gjk import ccd

wp.set_module_options({"enable_backward": False})

_MESH = int(mujoco.mjtGeom.mjGEOM_MESH)


@wp.func
def _touch_prism(
    tolerance: float,
    cutoff: float,
    gjk_iterations: int,
    epa_iterations: int,
    geom1: Geom,
    geom2: Geom,
    type1: int,
    type2: int,
    centre1: wp.vec3,
    centre2: wp.vec3,
    vertices: wp.array[wp.vec3],
    indices: wp.array[int],
    faces: wp.array[int],
    projections: wp.array[wp.vec3],
    norms: wp.array[float],
    horizon: wp.array[int],
    warns: bool,
    world: int,
    overflow: wp.array[int],
):
    """Tests a geom against the prism under one triangle of a terrain, as against a mesh with those six corners."""
    # The corners take the room of the polytope's last three iterations. Both shapes move to the origin, for precision.
    origin = wp.vec3(centre2[0], centre2[1], centre2[2])
    first = vertices.shape[0] - 6
    for corner in range(6):
        vertices[first + corner] = geom1.polyvert[corner] - origin
    prism = geom1
    geom = geom2
    prism.vert = vertices
    prism.vertadr = first
    prism.vertnum = 6
    prism.graphadr = -1
    prism.index = -1
    geom.pos = wp.vec3(0.0)
    # fmt: off
    distance, count, point1, point2, face = ccd(
        tolerance, cutoff, gjk_iterations, epa_iterations - 3, prism, geom, _MESH, type2, centre1 - origin, geom.pos,
        vertices, indices, faces, projections, norms, horizon, warns, world, overflow,
    )
    # fmt: on
    return distance, wp.where(distance < 0.0, count, 0), point1 + origin, point2 + origin, face


@contextlib.contextmanager
def collisions_repaired(ccd_iterations: int) -> Iterator[None]:
    """Mends three faults of Warp's collisions while the block runs.

    Put it around `mujoco_warp.step`, which builds its kernels from these names. Other users of Warp keep theirs.

    - MuJoCo stops at 50 triangles of a terrain that touch a geom. Warp also counts those that are only near, and a
      trunk on stairs lies over a hundred, so it can miss those that touch.
    - Where a geom touches the side of a terrain's prism, Warp moves the contact. It can come out centimetres deep and
      upside down, which throws the robot into the air. A mesh gets the contact that MuJoCo finds.
    - Warp drops a contact if the horizon of its polytope has over 24 edges. This gives room for all of its edges.
    """
    repairs = {"ccd": _touch_prism, "MJ_MAX_EPAHORIZON": 3 * (5 + ccd_iterations)}
    originals = {name: getattr(collision_convex, name) for name in repairs}
    vars(collision_convex).update(repairs)
    try:
        yield
    finally:
        vars(collision_convex).update(originals)
