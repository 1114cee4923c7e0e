"""One moment of what is on show, whether simulated or replayed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from isaac_eval.scene.shapes import Scene
from isaac_eval.task_spec import Marker


@dataclass(frozen=True, eq=False)
class PosedScene:
    """A scene, and the poses of its bodies in each env that is drawn."""

    scene: Scene
    poses: np.ndarray  # (envs, bodies, 7)


@dataclass(frozen=True, eq=False)
class Markers:
    """The task's markers for the chosen robot."""

    described: tuple[Marker, ...]
    vectors: np.ndarray  # (markers, 3)


@dataclass(frozen=True, eq=False)
class Frame:
    """All that is drawn at one moment: robots, or else an env's own picture."""

    robots: PosedScene | None = None
    ghosts: PosedScene | None = None  # one for each robot
    chosen: int = 0
    beside: bool = False  # each ghost stands next to its robot, and not in its place
    follow_ghost: bool = False
    follow_both: bool = False  # keep the one robot and its ghost in view, however far they part
    markers: Markers | None = None
    picture: np.ndarray | None = None  # (height, width, 3) uint8
