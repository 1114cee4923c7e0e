"""Draws a part of a picture alone. A software GL's time goes by the pixels that it covers."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import mujoco
import numpy as np

_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
_MARGIN = 2  # pixels


class Crop(NamedTuple):
    """A part of a picture, in pixels from its top left."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def area(self) -> int:
        return (self.right - self.left) * (self.bottom - self.top)

    def of(self, picture: np.ndarray) -> np.ndarray:
        return picture[self.top : self.bottom, self.left : self.right]


def corners(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """(points, 3): the corners of a box around each geom but the world's."""
    geoms = model.geom_bodyid > 0
    centres, halves = model.geom_aabb[geoms, None, :3], model.geom_aabb[geoms, None, 3:]
    turned = (centres + _CORNERS * halves) @ data.geom_xmat[geoms].reshape(-1, 3, 3).transpose(0, 2, 1)
    return (turned + data.geom_xpos[geoms, None]).reshape(-1, 3)


def crop_around(points: np.ndarray, scene: mujoco.MjvScene, size: tuple[int, int]) -> Crop:
    """The part of the picture that shows all that lies between these points."""
    camera = mujoco.mjv_averageCamera(*scene.camera)
    axes = np.array([np.cross(camera.forward, camera.up), -camera.up, camera.forward])
    seen = (points - camera.pos) @ axes.T
    if not len(seen) or not seen[:, 2].min() > camera.frustum_near:
        return Crop(0, 0, *size)
    focal_length = size[1] * camera.frustum_near / (camera.frustum_top - camera.frustum_bottom)
    pixels = np.divide(size, 2) + focal_length * seen[:, :2] / seen[:, 2:]
    ends = np.clip([pixels.min(axis=0) - _MARGIN, pixels.max(axis=0) + _MARGIN], 0, size)
    return Crop(*np.round(ends).astype(int).ravel().tolist())


def draw_crop(crop: Crop, scene: mujoco.MjvScene, context: mujoco.MjrContext, picture: np.ndarray) -> None:
    """Draws this part of the scene into the picture, as it would look in the whole. The GL context must be current."""
    if not crop.area:
        return
    height, width = picture.shape[:2]
    frusta = [(camera.frustum_center, camera.frustum_top, camera.frustum_bottom) for camera in scene.camera]
    for camera, (centre, top, bottom) in zip(scene.camera, frusta):
        pixel = (top - bottom) / height
        camera.frustum_center = centre + pixel * (crop.left + crop.right - width) / 2
        camera.frustum_top, camera.frustum_bottom = top - pixel * crop.top, top - pixel * crop.bottom
    viewport = mujoco.MjrRect(0, 0, crop.right - crop.left, crop.bottom - crop.top)
    upside_down = np.empty((viewport.height, viewport.width, 3), np.uint8)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    mujoco.mjr_render(viewport, scene, context)
    mujoco.mjr_readPixels(upside_down, None, viewport, context)
    crop.of(picture)[:] = upside_down[::-1]
    for camera, frustum in zip(scene.camera, frusta):
        camera.frustum_center, camera.frustum_top, camera.frustum_bottom = frustum
