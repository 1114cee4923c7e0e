"""Draws a task's markers for the chosen robot: arrows over it, and points in its world."""

from __future__ import annotations

from typing import Sequence

import numpy as np
import viser
from trimesh import creation
from viser.transforms import SO3

from isaac_eval.task_spec import Marker
from isaac_eval.viewer.drawing.solids import add_solid

COMMANDED, MEASURED = (22, 170, 84), (30, 90, 235)
_SHORTEST = 1e-4  # m; a scale of zero has no normals


def colour_of(marker: Marker) -> tuple[int, int, int]:
    """Green for what is asked of the robot, and blue for what it does."""
    return MEASURED if marker.is_measured else COMMANDED


class MarkerView:
    """All markers. `size` is the robot's, and `lift` the height of its top above its base."""

    def __init__(self, api: viser.SceneApi, markers: Sequence[Marker], size: float, lift: float) -> None:
        self._is_arrow = np.array([marker.kind == "arrow" for marker in markers])
        colours = np.array([colour_of(marker) for marker in markers])
        self._arrows = _Arrows(api, colours[self._is_arrow], size, lift) if self._is_arrow.any() else None
        self._points = None
        if not self._is_arrow.all():
            ball, own = creation.icosphere(2, size / 14), colours[~self._is_arrow]
            self._points = add_solid(api, ball.vertices, ball.faces, own, len(own))

    def draw(self, vectors: np.ndarray, base: np.ndarray, shift: np.ndarray) -> None:
        """`base` is the robot's pose in its own env, and `shift` is where that env is drawn."""
        if self._arrows:
            self._arrows.draw(vectors[self._is_arrow], base[:3] + shift, SO3(base[3:]))
        if self._points:
            self._points.batched_positions = vectors[~self._is_arrow] + shift


class _Arrows:
    """Arrows that float over a robot. A vector of length 1 is as long as the robot."""

    def __init__(self, api: viser.SceneApi, colours: np.ndarray, size: float, lift: float) -> None:
        self._size, self._width = size, size / 45
        # One over the other, so that all show when they agree.
        self._lifts = lift + self._width * (4.0 + 3.0 * np.arange(len(colours)))
        solids = creation.cylinder(1, segment=((0, 0, 0), (0, 0, 1)), sections=12), creation.cone(1, 1, sections=12)
        self._shafts, self._heads = (
            add_solid(api, np.roll(solid.vertices, 1, axis=1), solid.faces, colours, len(colours))  # along x
            for solid in solids
        )

    def draw(self, vectors: np.ndarray, position: np.ndarray, orientation: SO3) -> None:
        """`vectors` is (arrows, 3): ahead of the robot, to its left and up."""
        ahead, (x, y, z) = orientation.apply(np.array((1.0, 0.0, 0.0))), vectors.T
        yaw, pitch = np.arctan2(ahead[1], ahead[0]) + np.arctan2(y, x), -np.arctan2(z, np.hypot(x, y))
        turns = SO3.from_z_radians(yaw).multiply(SO3.from_y_radians(pitch))
        lengths = np.clip(self._size * np.linalg.norm(vectors, axis=1), _SHORTEST, 5 * self._size)
        heads = np.minimum(6 * self._width, 0.6 * lengths)
        starts = position + np.outer(self._lifts, (0, 0, 1))
        necks = starts + turns.apply(np.outer(lengths - heads, (1, 0, 0)))
        for mesh, positions, along, across in (
            (self._shafts, starts, lengths - heads, heads / 6),
            (self._heads, necks, heads, heads / 2.4),
        ):
            mesh.batched_positions, mesh.batched_wxyzs = positions, turns.wxyz
            mesh.batched_scales = np.column_stack([along, across, across])
