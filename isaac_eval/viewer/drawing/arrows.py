"""Two arrows over the chosen robot: the velocity that it is asked for, and the one that it has."""

from __future__ import annotations

import numpy as np
import viser
from trimesh import creation
from viser.transforms import SO3

from isaac_eval.viewer.drawing.solids import add_solid

COLOURS = {"command": (22, 170, 84), "actual": (30, 90, 235)}
_SHORTEST = 1e-4  # m; a scale of zero has no normals


class Arrows:
    """`size` is the robot's and the length of 1 m/s. `lift` is the height of its top above its base."""

    def __init__(self, api: viser.SceneApi, size: float, lift: float) -> None:
        self._size, self._width = size, size / 45
        self._lifts = lift + self._width * np.array((4.0, 7.0))  # one over the other, so that both show when they agree
        colours = np.array(list(COLOURS.values()))
        solids = creation.cylinder(1, segment=((0, 0, 0), (0, 0, 1)), sections=12), creation.cone(1, 1, sections=12)
        self._shafts, self._heads = (
            add_solid(api, np.roll(solid.vertices, 1, axis=1), solid.faces, colours, 2)  # along x
            for solid in solids
        )

    def draw(self, base: np.ndarray, velocities: np.ndarray) -> None:
        """`base` is a pose as it is drawn, and `velocities` is (2, 3), each ahead, to the left and turning."""
        ahead = SO3(base[3:]).apply(np.array((1.0, 0.0, 0.0)))
        angles = np.arctan2(ahead[1], ahead[0]) + np.arctan2(velocities[:, 1], velocities[:, 0])
        lengths = np.clip(self._size * np.hypot(velocities[:, 0], velocities[:, 1]), _SHORTEST, 5 * self._size)
        heads = np.minimum(6 * self._width, 0.6 * lengths)
        starts, turns = base[:3] + np.outer(self._lifts, (0, 0, 1)), SO3.from_z_radians(angles)
        necks = starts + turns.apply(np.outer(lengths - heads, (1, 0, 0)))
        for mesh, positions, along, across in (
            (self._shafts, starts, lengths - heads, heads / 6),
            (self._heads, necks, heads, heads / 2.4),
        ):
            mesh.batched_positions, mesh.batched_wxyzs = positions, turns.wxyz
            mesh.batched_scales = np.column_stack([along, across, across])
