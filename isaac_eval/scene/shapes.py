"""What there is to draw, as plain arrays: shapes once, then body poses for each frame.

Lengths are metres and z is up. A pose is 7 floats, a position and then a wxyz quaternion, in its own env's frame:
every env has its origin at zero, and whoever draws several spreads them out.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from isaac_eval.scene.ground import Ground

FIXED = -1
FIRST_HIDDEN_GROUP = 3  # of MJCF geoms, as in MuJoCo's own viewer, so that collision shapes stay unseen
SIZES_USED = {"sphere": 1, "capsule": 2, "cylinder": 2, "box": 3, "ellipsoid": 3, "mesh": 0}  # by each kind of shape
_FRAME_TIME = 1 / 30


@dataclass(frozen=True, eq=False)
class Shape:
    """One solid, placed in its body's frame.

    `size` by kind: sphere (radius, 0, 0); capsule and cylinder (radius, half length along z, 0); box and ellipsoid
    (half extents). A mesh has `vertices` (n, 3) and triangular `faces` (m, 3) instead.
    """

    kind: str
    body: int  # an index into the poses, or FIXED
    size: tuple[float, ...] = (0.0, 0.0, 0.0)
    position: tuple[float, ...] = (0.0, 0.0, 0.0)
    quaternion: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)
    rgba: tuple[float, ...] = (0.7, 0.7, 0.7, 1.0)
    vertices: np.ndarray | None = None
    faces: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    """One env's shapes. Flat ground at z = 0 is no shape: each output draws its own."""

    bodies: tuple[str, ...]
    shapes: tuple[Shape, ...]
    focus: int = 0  # the body that a camera follows
    ground: Ground | None = None  # where it is not flat
    ghost_bodies: int = 0  # so many of the last bodies are a ghost, which shows what the robot is asked to do

    def is_ghost(self, shape: Shape) -> bool:
        return shape.body >= len(self.bodies) - self.ghost_bodies


def frame_stride(step_time: float) -> int:
    """How many steps lie between two frames of a recording or a video."""
    return max(1, round(_FRAME_TIME / step_time))


@dataclass(frozen=True, eq=False)
class Episode:
    """A scored episode, recorded."""

    label: str  # worst, median or best
    total_return: float
    length: int  # control steps
    ending: str  # terminated, timed out, capped or diverged
    poses: np.ndarray  # (frames, bodies, 7) float32; a long episode keeps only its start
    frame_time: float  # seconds from one frame to the next
    ended_by: tuple[str, ...] = ()  # the terminations that held in its last step, where the task names them


@dataclass(frozen=True, eq=False)
class Replays:
    """The worst, median and best episode of one score."""

    scene: Scene
    episodes: tuple[Episode, ...]

    def episode(self, label: str) -> Episode:
        return next(episode for episode in self.episodes if episode.label == label)
