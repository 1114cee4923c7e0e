"""What the robots stand on, with the ring that marks the chosen one. It slides, and `centre` is drawn at the origin."""

from __future__ import annotations

import numpy as np
import viser

from isaac_eval.scene.ground import Ground
from isaac_eval.scene.meshes import triangles
from isaac_eval.scene.relief import Relief
from isaac_eval.scene.shapes import Shape
from isaac_eval.viewer.drawing.solids import UNTURNED, add_solid, linear, new_name

SKY = (226, 234, 246)
_TILES = ((190, 206, 232), (170, 188, 218))
_TONES = ((142, 164, 202), (134, 157, 196), (94, 118, 162))
_TILES_EACH_WAY = 30
_BLOCK = 8  # squares along the side of a block, which is sent once and shown wherever the ground repeats it
_MARKER = (20, 170, 140)
_DOTS = 40


def _circle(points: int) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, points + 1)
    return np.stack((np.cos(angles), np.sin(angles)), axis=1)


def _flat_mesh(api: viser.SceneApi, quads: np.ndarray, colour: tuple[int, ...]) -> viser.BatchedMeshHandle:
    """A level mesh of these quads: (n, 4, 2), anticlockwise."""
    faces = 4 * np.arange(len(quads))[:, None, None] + np.array(((0, 1, 2), (0, 2, 3)))
    return add_solid(api, np.pad(quads.reshape(-1, 2), ((0, 0), (0, 1))), faces.reshape(-1, 3), colour)


def _tiles(api: viser.SceneApi, side: float, parity: int, colour: tuple[int, ...]) -> viser.BatchedMeshHandle:
    steps = range(-_TILES_EACH_WAY - 2, _TILES_EACH_WAY)
    corners = np.array([(x, y) for x in steps for y in steps if (x + y) % 2 == parity])
    return _flat_mesh(api, side * (corners[:, None] + np.array(((0, 0), (1, 0), (1, 1), (0, 1)))), colour)


class FlatFloor:
    """A chequered floor for a camera at this `distance`. `ring` is the ring's radius and width."""

    def __init__(
        self, api: viser.SceneApi, distance: float, ring: tuple[float, float] | None, ring_height: float
    ) -> None:
        self._tile = 2.0 ** round(np.log2(distance / 10))
        self._tiles = [_tiles(api, self._tile, parity, colour) for parity, colour in enumerate(_TILES)]
        self._ring, self._ring_height = None, max(self._tile / 200, ring_height)
        if ring:
            inner, outer = ring[0] * _circle(64), sum(ring) * _circle(64)
            self._ring = _flat_mesh(api, np.stack((inner[:-1], outer[:-1], outer[1:], inner[1:]), axis=1), _MARKER)
        reach, just_above = self._tile * _TILES_EACH_WAY, (0, 0, self._tile / 100)
        # A grid with no lines takes full shadows, where a mesh takes only a third.
        api.add_grid(
            new_name(), reach, reach, cell_thickness=0, section_thickness=0, shadow_opacity=0.3, position=just_above
        )
        api.configure_fog(0.5 * reach, 1.1 * reach, color=tuple(linear(SKY).tolist()))

    def draw(self, centre: np.ndarray, marked: np.ndarray) -> None:
        """Slide the floor, and put the ring at `marked`: the x and y at which the chosen robot is drawn."""
        for tiles in self._tiles:
            tiles.batched_positions = np.array([(*(-centre[:2] % (2 * self._tile)), 0.0)])
        if self._ring:
            self._ring.batched_positions = np.array([(*marked, self._ring_height)])


class Terrain:
    """Uneven ground, drawn in blocks around the camera. Its ring is made of dots, which follow the ground."""

    def __init__(self, api: viser.SceneApi, ground: Ground, distance: float, ring: tuple[float, float] | None) -> None:
        self._api, self._relief = api, Relief(ground)
        self._reach = max(8.0, 2 * distance)
        self._blocks: dict[tuple[int, ...], list[viser.BatchedMeshHandle]] = {}
        self._dots, self._around = None, _circle(_DOTS)[:-1] * (ring[0] if ring else 0)
        if ring:
            self._dots = add_solid(api, *triangles(Shape("box", 0, (0.6 * ring[1],) * 3)), _MARKER, _DOTS)
        # The sun stands too high for small bumps to show.
        api.add_light_directional(new_name(), intensity=1.6, position=(-4, 2, 1.5))
        api.configure_fog(1.3 * distance, self._reach + 0.3 * distance, color=tuple(linear(SKY).tolist()))

    def draw(self, centre: np.ndarray, marked: np.ndarray) -> None:
        relief = self._relief
        places: dict[tuple[int, ...], list[np.ndarray]] = {}
        for first in _BLOCK * relief.squares_near(centre, self._reach, _BLOCK):
            pattern = relief.pattern(first)
            places.setdefault(pattern, []).append(np.append(first * relief.side, 0) - centre)
            if pattern not in self._blocks:
                self._blocks[pattern] = self._add_block(first)
        for pattern, meshes in self._blocks.items():
            for mesh in meshes:
                mesh.visible = pattern in places
                if pattern in places:
                    mesh.batched_positions = np.array(places[pattern])
                    mesh.batched_wxyzs = np.tile(UNTURNED, (len(places[pattern]), 1))
                    mesh.batched_scales = np.ones((len(places[pattern]), 3), np.float32)
        if self._dots:
            spots = marked + self._around
            heights = relief.ground.height_at(spots + centre[:2]) - centre[2]
            self._dots.batched_positions = np.column_stack([spots, heights])

    def _add_block(self, first: np.ndarray) -> list[viser.BatchedMeshHandle]:
        squares = [first + offset for offset in np.ndindex(_BLOCK, _BLOCK)]
        surface, meshes = self._relief.surface(squares, first * self._relief.side), []
        for tone in np.unique(surface.tones):
            used, faces = np.unique(surface.faces[surface.tones == tone], return_inverse=True)
            vertices, faces = surface.vertices[used], faces.reshape(-1, 3)
            meshes.append(add_solid(self._api, vertices, faces, _TONES[tone], is_terrain=True))
        return meshes
