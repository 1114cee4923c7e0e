"""Where things are drawn: shapes on their bodies, envs on a grid or on one ground, all about the followed point."""

from __future__ import annotations

import math

import numpy as np
from viser.transforms import SO3

from isaac_eval.scene.ground import Ground
from isaac_eval.scene.meshes import triangles
from isaac_eval.scene.shapes import FIXED, Scene

_IDENTITY = (0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0)
_LEVEL = ((0, 0), (0, 1))  # pads x and y with a z of zero
_CUT_CELLS = 1.5  # the camera cuts to a robot that is farther off than this, and glides to a nearer one
_GLIDE_SECONDS = 0.1
_CLIMB_SECONDS = 0.4  # slower, or the world would jolt at every stair
_STRAY_CELLS = 0.15  # how far from its cell a robot is drawn, at most, while another is followed
_PAIR_CELLS = 0.5  # the same for the second env's robot, whose drift is what one wants to see


class ShapePlacer:
    """Turns body poses into shape poses."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._bodies = np.array([shape.body for shape in scene.shapes], int)
        self._fixed = self._bodies == FIXED
        self._offsets = np.array([shape.position for shape in scene.shapes], np.float32).reshape(-1, 3)
        self._turns = SO3(np.array([shape.quaternion for shape in scene.shapes], np.float32).reshape(-1, 4))

    def place(self, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From (envs, bodies, 7) to positions (envs, shapes, 3) and quaternions (envs, shapes, 4)."""
        bodies = poses[:, self._bodies]
        bodies[:, self._fixed] = _IDENTITY
        turns = SO3(bodies[..., 3:])
        return bodies[..., :3] + turns.apply(self._offsets), turns.multiply(self._turns).wxyz

    def bounds(self, pose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest corner of one env's shapes."""
        positions, turns = self.place(pose[None])
        points = [pose[:, :3]]
        for shape, position, turn in zip(self.scene.shapes, positions[0], turns[0]):
            points.append(position + SO3(turn).apply(triangles(shape)[0]))
        return np.concatenate(points).min(0), np.concatenate(points).max(0)


class Grid:
    """Spreads envs over cells, the first in the middle, and follows one of them.

    The camera never moves: the world slides beneath it, so a user's orbit and zoom stay as they are.
    """

    def __init__(self, count: int, spacing: np.ndarray, roaming: bool) -> None:
        """`roaming` robots have nothing fixed about them, so nothing shows if their envs are slid along."""
        columns = min(count, max(1, round(math.sqrt(count * spacing[1] / spacing[0]))))  # for a square field
        rows = math.ceil(count / columns)
        cells = np.array([(x - columns // 2, y - (rows - 1) // 2) for x in range(columns) for y in range(rows)])
        self._cells = cells[np.argsort(np.hypot(*cells.T), kind="stable")[:count]] * spacing
        self._spacing = spacing
        self._roaming = roaming
        self._followed: np.ndarray | None = None
        self.centre = np.zeros(2)

    def shifts(self, spots: np.ndarray, chosen: int, follow: bool, seconds: float) -> np.ndarray:
        """What to add to each env's positions. `spots` (envs, 2) is where each robot is in its own env.

        Robots run at different speeds and start over far behind, so while one is followed, the others are held
        near their cells.
        """
        if not follow:
            return np.pad(self._cells - self.centre, _LEVEL)
        target = spots[chosen] + self._cells[chosen]
        cut = self._followed is None or np.abs((target - self._followed) / self._spacing).max() > _CUT_CELLS
        self.centre = self.centre + (target - self.centre) * (1.0 if cut else 1 - math.exp(-seconds / _GLIDE_SECONDS))
        self._followed = target
        return np.pad(self._cells - self.centre + self.pull(spots - spots[chosen], _STRAY_CELLS), _LEVEL)

    def pull(self, offsets: np.ndarray, cells: float = _PAIR_CELLS) -> np.ndarray:
        """What to add to these x and y to keep them within so many cells. Small ones stay nearly as they are."""
        limit = cells * self._spacing
        return (limit * np.tanh(offsets / limit) - offsets) * self._roaming


class SharedGround:
    """In place of a Grid, where the ground is not flat: every robot stays where it is, and the world also sinks."""

    def __init__(self, ground: Ground, size: float) -> None:
        self._ground = ground
        self._cut = 3 * size
        self._followed: np.ndarray | None = None
        self.centre = np.zeros(3)

    def shifts(self, spots: np.ndarray, chosen: int, follow: bool, seconds: float) -> np.ndarray:
        if follow or self._followed is None:
            target = np.append(spots[chosen], self._ground.height_at(spots[chosen]))
            cut = self._followed is None or np.abs(target - self._followed).max() > self._cut
            shares = 1 - np.exp(-seconds / np.array((_GLIDE_SECONDS, _GLIDE_SECONDS, _CLIMB_SECONDS)))
            self.centre, self._followed = target if cut else self.centre + (target - self.centre) * shares, target
        return np.tile(-self.centre, (len(spots), 1))


def pointed_at(positions: np.ndarray, origin: np.ndarray, direction: np.ndarray, within: float) -> int | None:
    """The env with a shape nearest to this ray, if one is that near. `positions` is (envs, shapes, 3)."""
    gaps = np.linalg.norm(np.cross(positions - origin, direction / np.linalg.norm(direction)), axis=2)
    nearest = gaps.min(axis=1, initial=np.inf)
    return int(nearest.argmin()) if nearest.min() <= within else None
