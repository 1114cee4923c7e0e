"""The ground that all envs share: planes, and terrains that have one height at each point of a grid."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.ndimage import map_coordinates

from isaac_eval.errors import UsageError
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.values.options import GroundParams, HeightFieldParams, PlaneParams, TriangleMeshParams
from isaac_eval.gym_api.values.vectors import Transform
from isaac_eval.scene.ground import Ground

REACH = 40.0  # m from the origin, to which a tile that replaces the plane is repeated
_FLAT_REMEDY = "Score it on flat ground, or in Isaac Gym itself."


class Material(NamedTuple):
    """What the ground is made of."""

    friction: float
    restitution: float

    @classmethod
    def of(cls, params: GroundParams) -> Material:
        # MuJoCo has one coefficient for both.
        return cls((params.static_friction + params.dynamic_friction) / 2, params.restitution)


class Plane(NamedTuple):
    """Flat ground without end."""

    normal: np.ndarray
    point: np.ndarray
    material: Material

    @classmethod
    def of(cls, params: PlaneParams) -> Plane:
        normal = np.array(list(params.normal.normalize()))
        return cls(normal, -params.distance * normal, Material.of(params))


@dataclass(frozen=True, eq=False)
class Terrain:
    """Uneven ground."""

    heights: np.ndarray  # metres; [i, j] lies at `corner + (i, j) * cell`
    cell: np.ndarray  # (2,)
    corner: np.ndarray  # (2,)
    material: Material
    had_walls: bool = False  # its mesh had upright faces, which have become ramps

    def height_at(self, points: np.ndarray) -> np.ndarray:
        """From (..., 2) to (...), and NaN beyond its edge."""
        places = ((points - self.corner) / self.cell).reshape(-1, 2).T
        return map_coordinates(self.heights, places, order=1, cval=np.nan).reshape(points.shape[:-1])

    def as_tile(self) -> tuple[Ground, float]:
        """The terrain as the outputs draw it, and by how much it was raised to lie above zero."""
        cell, raised = float(self.cell.min()), max(0.0, -float(self.heights.min()))
        size = math.ceil(np.multiply(self.heights.shape, self.cell).max() / cell)
        first = np.round(self.corner / cell).astype(int)
        x, y = (
            np.round(((start + np.arange(size)) * cell - corner) / own).astype(int).clip(0, count - 1)
            for start, corner, own, count in zip(first, self.corner, self.cell, self.heights.shape)
        )
        return Ground(np.roll(self.heights[np.ix_(x, y)] + np.float32(raised), first, (0, 1)).T, cell), raised


def repeated(tile: Ground, material: Material) -> Terrain:
    """A tile, repeated around the origin."""
    half = math.ceil(REACH / tile.cell)
    indices = np.arange(-half, half + 1)
    return Terrain(tile.window(indices, indices).T, np.full(2, tile.cell), np.full(2, -half * tile.cell), material)


def from_heightfield(samples: np.ndarray, params: HeightFieldParams) -> Terrain:
    """The terrain of `add_heightfield`. Its samples go column by column, and each column is one x."""
    shape = params.nbColumns, params.nbRows
    if np.size(samples) != math.prod(shape) or min(shape) < 2:
        raise UsageError(f"The task's height field has {np.size(samples)} samples, and says {shape[0]} by {shape[1]}.")
    heights, place = np.reshape(samples, shape) * params.vertical_scale, _position(params.transform)
    cell = np.array([params.column_scale, params.row_scale])
    return Terrain((heights + place[2]).astype(np.float32), cell, place[:2], Material.of(params))


def from_mesh(vertices: np.ndarray, triangles: np.ndarray, params: TriangleMeshParams) -> Terrain:
    """The terrain of `add_triangle_mesh`, which must have been made from a height field.

    Such a mesh lists its points row by row, each at most one cell from its place on the grid.
    """
    points, faces = np.reshape(vertices, (-1, 3)), np.reshape(triangles, (-1, 3))
    columns = int(faces[0].max()) - int(faces[0].min()) - 1 if len(faces) else 0
    rows = len(points) // max(columns, 1)
    if min(rows, columns) < 2 or (rows * columns, 2 * (rows - 1) * (columns - 1)) != (len(points), len(faces)):
        raise unsupported("add_triangle_mesh with a mesh that is no height field's grid", _FLAT_REMEDY)
    grid = points.reshape(rows, columns, 3)
    if np.ptp(grid[0, :, 0]) > np.ptp(grid[0, :, 1]):  # its rows run along x
        grid = grid.transpose(1, 0, 2)
    (x, dx, off_x), (y, dy, off_y) = _spacing(grid[..., 0]), _spacing(grid[..., 1].T)
    if max(off_x, off_y) > 1.1:
        raise unsupported("add_triangle_mesh with a mesh whose points lie on no even grid", _FLAT_REMEDY)
    place = _position(params.transform)
    heights = (grid[..., 2] + place[2]).astype(np.float32)
    return Terrain(heights, np.array([dx, dy]), np.add(place[:2], (x, y)), Material.of(params), max(off_x, off_y) > 0.5)


def _spacing(coordinates: np.ndarray) -> tuple[float, float, float]:
    """The first place and the step along the first axis, and by how many steps a point strays from its place."""
    line, indices = np.median(coordinates, axis=1).astype(float), np.arange(len(coordinates))
    apart = max(1, len(line) // 2)  # over which float32's rounding averages out
    step = float(np.median(line[apart:] - line[:-apart])) / apart
    if step <= 0:
        return 0.0, 0.0, math.inf
    first = float(np.median(line - step * indices))
    return first, step, float(np.abs(coordinates - (first + step * indices)[:, None]).max()) / step


def _position(transform: Transform) -> np.ndarray:
    if not np.allclose(list(transform.r)[:3], 0, atol=1e-6):
        raise unsupported("a terrain whose transform turns it", _FLAT_REMEDY)
    return np.array(list(transform.p))
