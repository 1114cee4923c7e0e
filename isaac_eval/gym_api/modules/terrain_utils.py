"""`isaacgym.terrain_utils`: the shapes that tasks build their terrain from.

Lengths are metres. Each function changes its terrain in place and returns it, and draws from NumPy's global generator.
A length is cut down to whole cells, and a height to whole units, as in Isaac Gym.
"""

from __future__ import annotations

import numpy as np  # projects take it from here with `import *`
from scipy import interpolate

from isaac_eval.scene.ground import grid_faces as _grid_faces


class SubTerrain:
    """One patch: `width` cells along x by `length` along y, with heights in units of `vertical_scale`."""

    def __init__(
        self,
        terrain_name: str = "terrain",
        width: int = 256,
        length: int = 256,
        vertical_scale: float = 1.0,
        horizontal_scale: float = 1.0,
    ) -> None:
        self.terrain_name, self.width, self.length = terrain_name, width, length
        self.vertical_scale, self.horizontal_scale = vertical_scale, horizontal_scale
        self.height_field_raw = np.zeros((width, length), np.int16)


def _cells(terrain: SubTerrain, metres: float) -> int:
    return int(metres / terrain.horizontal_scale)


def _units(terrain: SubTerrain, metres: float) -> int:
    return int(metres / terrain.vertical_scale)


def _add(terrain: SubTerrain, heights: np.ndarray) -> SubTerrain:
    terrain.height_field_raw += heights.astype(terrain.height_field_raw.dtype)
    return terrain


def _level_the_middle(terrain: SubTerrain, metres: float) -> SubTerrain:
    side = _cells(terrain, metres)
    x, y = (slice(max(0, (size - side) // 2), (size + side) // 2) for size in (terrain.width, terrain.length))
    terrain.height_field_raw[x, y] = 0
    return terrain


def random_uniform_terrain(
    terrain: SubTerrain, min_height: float, max_height: float, step: float = 1, downsampled_scale: float | None = None
) -> SubTerrain:
    """Adds bumps: heights in steps of `step`, drawn every `downsampled_scale` and interpolated between."""
    lowest, highest, step = (_units(terrain, each) for each in (min_height, max_height, step))
    spacing = (downsampled_scale or terrain.horizontal_scale) / terrain.horizontal_scale
    sizes = terrain.width, terrain.length
    coarse = [max(2, int(size / spacing + 1e-9)) for size in sizes]
    heights = np.random.choice(np.arange(lowest, highest + max(step, 1), max(step, 1)), coarse)
    for axis, size in enumerate(sizes):
        line = interpolate.make_interp_spline(np.linspace(0, 1, coarse[axis]), heights, k=1, axis=axis)
        heights = line(np.linspace(0, 1, size))
    return _add(terrain, np.rint(heights))


def sloped_terrain(terrain: SubTerrain, slope: float = 1) -> SubTerrain:
    """Adds a slope that rises along x."""
    rise = _units(terrain, slope * terrain.width * terrain.horizontal_scale)
    return _add(terrain, rise * np.arange(terrain.width)[:, None] / terrain.width)


def pyramid_sloped_terrain(terrain: SubTerrain, slope: float = 1, platform_size: float = 1.0) -> SubTerrain:
    """Adds a hill, or for a negative slope a hollow, which is cut level where it reaches the platform's corner."""
    peak = _units(terrain, slope * terrain.width / 2 * terrain.horizontal_scale)
    middle = terrain.width // 2, terrain.length // 2
    x, y = (1 - np.abs(np.arange(size) / half - 1) for size, half in zip((terrain.width, terrain.length), middle))
    heights = _add(terrain, peak * np.outer(x, y)).height_field_raw
    reach = _cells(terrain, platform_size / 2)
    level = heights[max(0, middle[0] - reach), max(0, middle[1] - reach)]
    heights[:] = heights.clip(min(level, 0), max(level, 0))
    return terrain


def wave_terrain(terrain: SubTerrain, num_waves: int = 1, amplitude: float = 1.0) -> SubTerrain:
    """Adds a wave along x and one along y. Together they reach `amplitude`."""
    per_cell = 2 * np.pi * num_waves / terrain.length
    waves = np.sin(per_cell * np.arange(terrain.width))[:, None] + np.cos(per_cell * np.arange(terrain.length))
    return _add(terrain, _units(terrain, amplitude / 2) * waves * (num_waves > 0))


def stairs_terrain(terrain: SubTerrain, step_width: float, step_height: float) -> SubTerrain:
    """Adds as many whole steps along x as fit."""
    tread = _cells(terrain, step_width)
    steps = np.arange(terrain.width) // tread + 1
    steps[steps > terrain.width // tread] = 0
    return _add(terrain, _units(terrain, step_height) * steps[:, None])


def pyramid_stairs_terrain(
    terrain: SubTerrain, step_width: float, step_height: float, platform_size: float = 1.0
) -> SubTerrain:
    """Stairs from all four sides, which end once their top is no wider than the platform."""
    tread, sizes = _cells(terrain, step_width), (terrain.width, terrain.length)
    count = max(0, -((_cells(terrain, platform_size) - min(sizes)) // (2 * tread)))
    x, y = (np.minimum(np.arange(size), np.arange(size)[::-1]) for size in sizes)
    steps = np.minimum(np.minimum.outer(x, y) // tread, count)
    np.copyto(terrain.height_field_raw, _units(terrain, step_height) * steps, "unsafe", where=steps > 0)
    return terrain


def discrete_obstacles_terrain(
    terrain: SubTerrain, max_height: float, min_size: float, max_size: float, num_rects: int, platform_size: float = 1.0
) -> SubTerrain:
    """Blocks and pits of the whole or half the height, around a level platform."""
    grain = 4  # cells, of which their places and the differences of their sizes are multiples
    height, sizes = _units(terrain, max_height), np.arange(_cells(terrain, min_size), _cells(terrain, max_size), grain)
    for _ in range(num_rects):
        sides = np.random.choice(sizes, 2)
        x, y = (np.random.choice(np.arange(0, room, grain)) for room in terrain.height_field_raw.shape - sides)
        level = np.random.choice([-height, -height // 2, height // 2, height])
        terrain.height_field_raw[x : x + sides[0], y : y + sides[1]] = level
    return _level_the_middle(terrain, platform_size)


def stepping_stones_terrain(
    terrain: SubTerrain,
    stone_size: float,
    stone_distance: float,
    max_height: float,
    platform_size: float = 1.0,
    depth: float = -10,
) -> SubTerrain:
    """Square stones over a deep pit, in rows that are shifted against each other, around a level platform."""
    stone, height = _cells(terrain, stone_size), _units(terrain, max_height)
    pitch = stone + _cells(terrain, stone_distance)
    heights = terrain.height_field_raw if terrain.length >= terrain.width else terrain.height_field_raw.T
    heights[:] = _units(terrain, depth)
    for row in range(0, heights.shape[1], pitch):
        for start in range(np.random.randint(stone) - pitch, len(heights), pitch):
            heights[max(0, start) : max(0, start + stone), row : row + stone] = np.random.randint(-height - 1, height)
    return _level_the_middle(terrain, platform_size)


def convert_heightfield_to_trimesh(
    height_field_raw: np.ndarray, horizontal_scale: float, vertical_scale: float, slope_threshold: float | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (n, 3) and triangles (m, 3). The foot of a slope over the threshold moves under its top, as a wall."""
    heights = np.asarray(height_field_raw, np.float32)
    cells = np.indices(heights.shape, np.float32)
    if slope_threshold is not None:
        steep = slope_threshold * horizontal_scale / vertical_scale
        along_x, along_y, across = (_towards_walls(heights, way, steep) for way in ((1, 0), (0, 1), (1, 1)))
        cells += [np.where(along_x, along_x, across), np.where(along_y, along_y, across)]
    vertices = np.dstack([*cells * horizontal_scale, heights * vertical_scale]).reshape(-1, 3)
    return vertices.astype(np.float32), _grid_faces(*heights.shape)[:, ::-1].astype(np.uint32)


def _towards_walls(heights: np.ndarray, way: tuple[int, int], steep: float) -> np.ndarray:
    """1 where the next point this way is much higher, and -1 where the one before is."""
    near = np.s_[: len(heights) - way[0], : heights.shape[1] - way[1]]
    far = np.s_[way[0] :, way[1] :]
    rise, shift = heights[far] - heights[near], np.zeros_like(heights)
    shift[near] += rise > steep
    shift[far] -= rise < -steep
    return shift
