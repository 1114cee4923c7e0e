"""Two repairs to the collision code of MuJoCo Warp 3.14, which otherwise loses contacts that no buffer could hold."""

# Kernels are Warp's language, which Warp checks as it compiles them and mypy cannot follow.
# mypy: disable-error-code="no-untyped-def, valid-type"
from __future__ import annotations

import contextlib
from typing import Iterator

import warp as wp
from mujoco_warp._src import collision_convex
from mujoco_warp._src.collision_core import Geom
from mujoco_warp._src.collision_gjk import ccd

wp.set_module_options({"enable_backward": False})


@wp.func
def _touching_only(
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
    """Warp's test of a geom against one triangle of a terrain, with no contact where the two are apart."""
    # fmt: off
    distance, count, point1, point2, face = ccd(
        tolerance, cutoff, gjk_iterations, epa_iterations, geom1, geom2, type1, type2, centre1, centre2,
        vertices, indices, faces, projections, norms, horizon, warns, world, overflow,
    )
    # fmt: on
    return distance, wp.where(distance < 0.0, count, 0), point1, point2, face


@contextlib.contextmanager
def collisions_repaired(ccd_iterations: int) -> Iterator[None]:
    """Put it around `mujoco_warp.step`, which builds its kernels from these names. Other users of Warp keep theirs.

    MuJoCo stops at 50 triangles of a terrain that touch a geom. Warp also counts those that are only near, so a trunk
    on stairs, which lies over a hundred, can sink in untouched.

    Warp drops a contact if the horizon of its polytope has over 24 edges. This gives room for all of its edges.
    """
    repairs = {"ccd": _touching_only, "MJ_MAX_EPAHORIZON": 3 * (5 + ccd_iterations)}
    originals = {name: getattr(collision_convex, name) for name in repairs}
    vars(collision_convex).update(repairs)
    try:
        yield
    finally:
        vars(collision_convex).update(originals)
