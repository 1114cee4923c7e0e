"""Where the envs stand and where a camera looks. Video and USD share it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from isaac_eval.scene.shapes import FIXED, Scene, Shape
from isaac_eval.scene.transforms import from_wxyz

FIELD_OF_VIEW = 34.0  # degrees, from the bottom of the picture to its top
_STEADY_SECONDS = 0.25
_OVER_TERRAIN = -22.0  # degrees of elevation; from lower down, one bump hides the next
_FAR = 1e5  # metres; physics that blew up must not overflow a matrix


class View(NamedTuple):
    """Where a camera stands, from the point that it looks at."""

    azimuth: float  # degrees from +x to the line of sight, about z
    elevation: float  # degrees; negative looks down
    distance: float


class Framing:
    """Fits a camera to a robot in `pose`, (bodies, 7)."""

    def __init__(self, scene: Scene, pose: np.ndarray) -> None:
        self._focus, self._ground = scene.focus, scene.ground
        moving = [shape for shape in scene.shapes if shape.body != FIXED]
        centres = np.array([_centre(shape, pose) for shape in moving] or [pose[scene.focus, :3]])
        reaches = np.array([_reach(shape) for shape in moving] or [0.5])
        middle = float((centres[:, 2] + reaches).max() + (centres[:, 2] - reaches).min()) / 2
        gaps = np.linalg.norm(centres - (*pose[scene.focus, :2], middle), axis=1)
        self._rise = middle - float(pose[scene.focus, 2])  # from the focus to the robot's middle
        self.radius = max(0.05, float((gaps + reaches).max()))
        fixed = [_half_extents(shape) for shape in scene.shapes if shape.body == FIXED]
        self._fixed = np.max(fixed or [np.zeros(3)], axis=0)[:2]

    def lanes(self, envs: int) -> np.ndarray:
        """(envs, 3): where each env's origin goes, side by side as for a race. The first stays at zero."""
        if self._ground:  # each robot belongs where it walked
            return np.zeros((envs, 3))
        steps = np.outer(np.arange(envs), (-1, 0) if self._runs_along_y else (0, 1))
        spacing = np.maximum(2.4 * self.radius, 2 * self._fixed + self.radius)
        return np.pad(steps * spacing, ((0, 0), (0, 1)))

    @property
    def _runs_along_y(self) -> bool:
        return bool(self._fixed[1] > 2 * self._fixed[0])  # as a cart on its rail

    def view(self, camera: str, offsets: np.ndarray) -> View:
        spread = float(np.linalg.norm(np.ptp(offsets, axis=0))) / 2
        distance = (1.35 * self.radius + 0.6 * spread) / math.tan(math.radians(FIELD_OF_VIEW / 2))
        azimuth = 180.0 if self._runs_along_y else 90.0
        if camera == "top":
            return View(azimuth, -89.9, 1.6 * distance)
        elevation = -11.0 - 12.0 * spread / (spread + 2 * self.radius)
        return View(azimuth + 25, _OVER_TERRAIN if self._ground else elevation, distance)

    def track(self, poses: np.ndarray, offsets: np.ndarray, frame_time: float) -> np.ndarray:
        """(frames, 3): the point to look at, for poses (frames, bodies, 7). It glides, and cuts at a reset."""
        path = poses[:, self._focus, :3].astype(np.float64)
        jumps = np.linalg.norm(np.diff(path, axis=0), axis=1) > max(2 * self.radius, 30 * frame_time)
        pieces = [_steadied(piece, frame_time) for piece in np.split(path, np.flatnonzero(jumps) + 1)]
        path = np.concatenate(pieces) + (offsets.max(axis=0) + offsets.min(axis=0)) / 2
        path[:, 2] += self._rise
        return path

    def elevations(self, view: View, targets: np.ndarray, frame_time: float) -> np.ndarray:
        """(frames,): the view's own, or a steeper one while ground would stand between the camera and the robot."""
        if not self._ground:
            return np.full(len(targets), view.elevation)
        gaps, azimuth = np.linspace(min(2 * self.radius, view.distance), view.distance, 16), math.radians(view.azimuth)
        below = targets[:, None, :2] - np.outer(gaps, (math.cos(azimuth), math.sin(azimuth)))
        rises = self._ground.height_at(below) - (targets[:, 2:] - self.radius)  # as seen from the robot's feet
        needed = np.clip(np.degrees(np.arctan2(rises, gaps)).max(axis=1), -view.elevation, 89.9)
        sigma = 2 * _STEADY_SECONDS / frame_time
        return -gaussian_filter1d(maximum_filter1d(needed, 2 * math.ceil(sigma) + 1), sigma)


def tamed(poses: np.ndarray) -> np.ndarray:
    """A copy that is fit to draw, whatever the physics did: finite, and with unit quaternions."""
    poses = np.clip(np.nan_to_num(np.asarray(poses, np.float32)), -_FAR, _FAR)
    turns = poses[..., 3:]
    lengths = np.linalg.norm(turns, axis=-1)
    turns[lengths < 1e-6] = (1, 0, 0, 0)
    off = (lengths >= 1e-6) & (np.abs(lengths - 1) > 1e-5)
    turns[off] /= lengths[off][:, None]
    return poses


def _steadied(path: np.ndarray, frame_time: float) -> np.ndarray:
    sigma = _STEADY_SECONDS / frame_time
    margin = math.ceil(4 * sigma)
    # Mirrored through its ends, so that a steady run is followed without lag to its last frame.
    padded = np.pad(path, ((margin, margin), (0, 0)), "reflect", reflect_type="odd")
    return gaussian_filter1d(padded, sigma, axis=0)[margin:-margin]


def _own_box(shape: Shape) -> tuple[np.ndarray, np.ndarray]:
    """The centre and half extents, in the shape's own frame."""
    if shape.vertices is not None and len(shape.vertices):
        low, high = shape.vertices.min(axis=0), shape.vertices.max(axis=0)
        return (low + high) / 2, (high - low) / 2
    radius, half_length = shape.size[:2]
    halves = {
        "sphere": (radius, radius, radius),
        "capsule": (radius, radius, radius + half_length),
        "cylinder": (radius, radius, half_length),
    }
    return np.zeros(3), np.array(halves.get(shape.kind, shape.size))


def _reach(shape: Shape) -> float:
    return float(_own_box(shape)[1].max())


def _centre(shape: Shape, pose: np.ndarray) -> np.ndarray:
    in_body = from_wxyz(shape.quaternion).apply(_own_box(shape)[0]) + shape.position
    return pose[shape.body, :3] + from_wxyz(pose[shape.body, 3:]).apply(in_body)


def _half_extents(shape: Shape) -> np.ndarray:
    return np.abs(from_wxyz(shape.quaternion).as_matrix()) @ _own_box(shape)[1]
