"""Makes the frames of a live env: its robots' poses, or else its own pictures."""

from __future__ import annotations

import numpy as np

from isaac_eval.envs.protocol import Env, Pixels, Visible, ability
from isaac_eval.viewer.frame import Frame, PosedScene
from isaac_eval.viewer.live.twin import Twin, side_by_side


class Frames:
    """The frames of one env, alone, in a race or beside a twin."""

    def __init__(self, env: Env) -> None:
        self._visible, self._pixels = ability(env, Visible), ability(env, Pixels)
        self._scene = self._visible.scene() if self._visible else None
        self._held_poses: np.ndarray | None = None
        self.is_drawable = bool(self._visible or self._pixels)
        self.has_terrain = bool(self._scene and self._scene.ground)

    def of_all(self, shown: int, chosen: int) -> Frame:
        """The first `shown` robots, or the chosen env's picture."""
        if not (self._visible and self._scene):
            return Frame(picture=_picture((self._pixels, chosen)))
        return Frame(PosedScene(self._scene, self._visible.poses().cpu().numpy()[:shown]), chosen=chosen)

    def of_race(self, chosen: int, ghost: int, is_over: np.ndarray) -> Frame:
        """The robots of these two envs. One whose episode `is_over` stays where it ended, until the next heat."""
        if not (self._visible and self._scene):
            return Frame(picture=_picture((self._pixels, chosen), (self._pixels, ghost)))
        poses = self._visible.poses().cpu().numpy()
        held = poses if self._held_poses is None else self._held_poses
        self._held_poses = poses = np.where(is_over[:, None, None], held, poses)
        robots, ghosts = (PosedScene(self._scene, poses[[env]]) for env in (chosen, ghost))
        return Frame(robots, ghosts, follow_ghost=bool(is_over[chosen]))

    def start_heat(self) -> None:
        """Lets go of the robots that have stayed where they ended."""
        self._held_poses = None

    def with_twin(self, twin: Twin, chosen: int, beside: bool) -> Frame:
        """The chosen robot and its twin. Where either has no poses, their pictures are shown."""
        sources = (self._pixels, chosen), (ability(twin.env, Pixels), chosen)
        if not (self._visible and self._scene):
            return Frame(picture=_picture(*sources, with_difference=True))
        robot, ghost = PosedScene(self._scene, self._visible.poses().cpu().numpy()[[chosen]]), twin.figure(chosen)
        picture = None if ghost else _picture(*sources, with_difference=True)
        return Frame(robot, ghost, beside=beside, follow_both=True, picture=picture)


def _picture(*sources: tuple[Pixels | None, int], with_difference: bool = False) -> np.ndarray | None:
    """The pictures of these envs, side by side."""
    pictures = [source.pixels(env) for source, env in sources if source]
    return side_by_side(pictures, with_difference) if pictures else None
