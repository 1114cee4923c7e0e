"""Ground that is not flat, for MuJoCo's renderer: a mesh for each tone, refilled with the squares that are in view."""

from __future__ import annotations

import math

import mujoco
import numpy as np

from isaac_eval.scene.ground import Ground
from isaac_eval.scene.relief import TONES, Relief

_COLOURS = ("0.58 0.66 0.78", "0.545 0.625 0.75", "0.40 0.48 0.62")
_ROOM = 200_000  # faces, and as many vertices; the farthest squares give way
_SOLID = 'vertex="0 0 0 1 0 0 0 1 0 0 0 1{}" face="0 2 1 0 1 3 0 3 2 1 2 3{}"'

GEOMS = "".join(f'<geom type="mesh" mesh="tone{tone}" rgba="{_COLOURS[tone]} 1" material="earth"/>' for tone in TONES)


def assets() -> str:
    """The MJCF assets of the ground, which go before all other meshes. The first holds the room that all three use."""
    solids = (_SOLID.format(" 0 0 0" * room, " 0 0 0" * room) for room in (_ROOM, 0, 0))
    meshes = "".join(f'<mesh name="tone{tone}" {solid}/>' for tone, solid in zip(TONES, solids))
    return f'{meshes}<material name="earth" specular="0"/>'


class GroundMeshes:
    """Keeps the ground's meshes filled with the squares that the camera sees.

    `depth` is how far it sees, and `slopes` are the tangents of half its view, across and upward.
    """

    def __init__(
        self, ground: Ground, model: mujoco.MjModel, context: mujoco.MjrContext, depth: float, slopes: np.ndarray
    ) -> None:
        self._relief = Relief(ground)
        self._model, self._context = model, context
        self._depth, self._slopes = depth, slopes
        self._shown = np.zeros((0, 2), int)
        self._origin = np.zeros(2)

    def show(self, scene: mujoco.MjvScene, shift: np.ndarray) -> None:
        """Puts the ground into a scene whose first geoms are ours, and whose world is moved by `-shift`."""
        squares = self._in_view(scene, shift)
        if len(squares) and not np.array_equal(squares, self._shown):
            self._shown, self._origin = squares, squares[0] * self._relief.side
            self._fill()
        for tone in TONES:
            geom = scene.geoms[tone]
            geom.pos[:], geom.mat[:] = (*(self._origin - shift[:2]), 0), np.eye(3).reshape(geom.mat.shape)
            geom.category = mujoco.mjtCatBit.mjCAT_DECOR  # which casts no shadow: its own would speckle it

    def _in_view(self, scene: mujoco.MjvScene, shift: np.ndarray) -> np.ndarray:
        left, right = scene.camera
        eye, ahead, up = (left.pos + right.pos) / 2 + shift, left.forward, left.up
        squares = self._relief.squares_near(eye, self._depth * math.hypot(1, *self._slopes))
        centres = (squares + 0.5) * self._relief.side
        offsets = np.column_stack([centres, self._relief.ground.height_at(centres)]) - eye
        depths, margin = offsets @ ahead, 1.1 * self._relief.side
        asides = np.abs(offsets @ np.stack([np.cross(ahead, up), up], axis=1))
        within = asides < depths[:, None] * self._slopes + margin * np.hypot(1, self._slopes)
        seen = np.flatnonzero(within.all(axis=1) & (depths < self._depth + margin))
        fitting = _ROOM // (2 * (self._relief.cells + 1) ** 2)
        return squares[np.sort(seen[np.argsort(depths[seen])[:fitting]])]

    def _fill(self) -> None:
        model = self._model
        surface = self._relief.surface(self._shown.tolist(), self._origin)
        model.mesh_vert[: len(surface.vertices)] = surface.vertices
        for tone in TONES:
            chosen = np.flatnonzero(surface.tones == tone)
            count = len(chosen)
            model.mesh_face[:count], model.mesh_normal[:count] = surface.faces[chosen], surface.normals[chosen]
            model.mesh_facenormal[:count] = np.arange(count)[:, None]
            model.mesh_vertadr[tone] = model.mesh_normaladr[tone] = model.mesh_faceadr[tone] = 0
            model.mesh_facenum[tone] = count
            mujoco.mjr_uploadMesh(model, self._context, tone)
