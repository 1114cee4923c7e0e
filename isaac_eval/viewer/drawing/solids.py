"""What all that is drawn in viser's scene shares."""

from __future__ import annotations

import itertools

import numpy as np
import viser

ROOT = "/shown"  # removing this node removes all that is drawn
UNTURNED = (1.0, 0.0, 0.0, 0.0)
_names = itertools.count()


def new_name() -> str:
    """A name under ROOT that no node has had."""
    return f"{ROOT}/{next(_names)}"


def linear(colours: np.ndarray | tuple[int, ...]) -> np.ndarray:
    """sRGB colours as linear light, which viser expects for instances and for fog."""
    return np.round(255 * (np.clip(colours, 0, 255) / 255) ** 2.2).astype(np.uint8)


def add_solid(
    api: viser.SceneApi,
    vertices: np.ndarray,
    faces: np.ndarray,
    colours: np.ndarray | tuple[int, ...],
    count: int = 1,
    is_terrain: bool = False,
) -> viser.BatchedMeshHandle:
    """Adds `count` copies of a mesh. Even one is a batch, so that it moves in the same frame as the robots."""
    return api.add_batched_meshes_simple(
        new_name(),
        vertices,
        faces,
        batched_wxyzs=np.tile(UNTURNED, (count, 1)),
        batched_positions=np.zeros((count, 3)),
        batched_scales=np.ones((count, 3)),
        batched_colors=linear(colours),
        flat_shading=is_terrain,
        cast_shadow=False,
        receive_shadow=is_terrain,
        lod="off",
    )
