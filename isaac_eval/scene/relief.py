"""Ground that is not flat, as it is drawn: squares of two tones, and a third for the edges of steps."""

from __future__ import annotations

from typing import Iterable, NamedTuple, Sequence

import numpy as np
from scipy.ndimage import maximum_filter

from isaac_eval.scene.ground import Ground, grid_faces

LIGHT, DARK, EDGE = TONES = range(3)
_SQUARE = 1.0  # m, to the nearest cell
_STEEP_SLOPE = 0.75
_LEVEL = 1e-5  # m; a smaller bend is rounding


class Surface(NamedTuple):
    """A piece of terrain, as triangles to draw."""

    vertices: np.ndarray  # (n, 3) float32
    faces: np.ndarray  # (m, 3) int32, anticlockwise from above
    normals: np.ndarray  # (m, 3) float32
    tones: np.ndarray  # (m,)


class Relief:
    """A terrain, cut into squares that are drawn one by one.

    Square (i, j) reaches from x = i * side and y = j * side to the next.
    """

    def __init__(self, ground: Ground) -> None:
        self.ground = ground
        self.cells = max(1, round(_SQUARE / ground.cell))  # along a square's side
        self.side = self.cells * ground.cell
        self._edges = _edges(ground)
        self._made: dict[tuple[int, ...], Surface] = {}

    def squares_near(self, point: np.ndarray, reach: float, group: int = 1) -> np.ndarray:
        """(n, 2): the squares, or the blocks of `group` by `group` squares, that come within reach of this x and y."""
        side = group * self.side
        lines = (np.arange((middle - reach) // side, (middle + reach) // side + 1) for middle in point[:2])
        squares = np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2).astype(int)
        gaps = np.maximum(np.abs((squares + 0.5) * side - point[:2]) - side / 2, 0)
        return squares[np.hypot(*gaps.T) <= reach]

    def pattern(self, square: Sequence[int]) -> tuple[int, ...]:
        """Squares with the same pattern look alike, and so do their neighbours."""
        return (*(int(index) * self.cells % len(self.ground.heights) for index in square), int(sum(square)) % 2)

    def surface(self, squares: Iterable[Sequence[int]], origin: np.ndarray | float = 0.0) -> Surface:
        """One square or more, with x and y measured from `origin`."""
        parts, count = [], 0
        for square in squares:
            part = self._square(self.pattern(square))
            corner = np.append(np.multiply(square, self.side) - origin, 0).astype(np.float32)
            parts.append(part._replace(vertices=part.vertices + corner, faces=part.faces + count))
            count += len(part.vertices)
        return Surface(*map(np.concatenate, zip(*parts)))

    def _square(self, pattern: tuple[int, ...]) -> Surface:
        if pattern not in self._made:
            column, row, tone = pattern
            lines = np.arange(self.cells + 1)
            heights = self.ground.window(row + lines, column + lines)
            edges = self._edges.take(row + lines[:-1], 0, mode="wrap").take(column + lines[:-1], 1, mode="wrap")
            rows, columns = _needed_rows(heights, edges), _needed_rows(heights.T, edges.T)
            x, y = np.meshgrid(columns * self.ground.cell, rows * self.ground.cell)
            vertices = np.stack([x, y, heights[np.ix_(rows, columns)]], axis=-1).reshape(-1, 3).astype(np.float32)
            faces = grid_faces(len(rows), len(columns))
            first, second, third = vertices[faces.T]
            normals = np.cross(second - first, third - first)
            normals /= np.linalg.norm(normals, axis=1, keepdims=True)
            tones = np.where(edges[np.ix_(rows[:-1], columns[:-1])], EDGE, tone).repeat(2)
            self._made[pattern] = Surface(vertices, faces, normals, tones)
        return self._made[pattern]


def _edges(ground: Ground) -> np.ndarray:
    """For each cell, whether it is a step's riser or the rim above one. From upstairs, only the rims show."""
    heights = ground.heights
    corners = np.stack([np.roll(heights, shift, (0, 1)) for shift in ((0, 0), (0, -1), (-1, 0), (-1, -1))])
    low, high = corners.min(axis=0), corners.max(axis=0)
    is_level, is_steep = high - low < _LEVEL, high - low > _STEEP_SLOPE * ground.cell
    is_riser = is_steep & maximum_filter(is_level, 3, mode="wrap")
    drop_nearby = maximum_filter(np.where(is_riser, -low, -np.inf), 3, mode="wrap") + low
    return is_riser | (is_level & (drop_nearby > _STEEP_SLOPE * ground.cell))


def _needed_rows(heights: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Those that cannot be left out without a change of shape or tone. Stairs and slopes need few."""
    rises = np.diff(heights, axis=0)
    bends = (np.abs(np.diff(rises, axis=0)) > _LEVEL).any(axis=1)
    twists = np.abs(np.diff(rises, axis=1)).max(axis=1) > _LEVEL
    changes = (edges[1:] != edges[:-1]).any(axis=1)
    return np.flatnonzero(np.concatenate([[True], bends | changes | twists[:-1] | twists[1:], [True]]))
