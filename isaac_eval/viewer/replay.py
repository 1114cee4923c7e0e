"""Plays a scored episode back from its recorded poses."""

from __future__ import annotations

from isaac_eval.scene.shapes import Episode, Scene
from isaac_eval.viewer.checkpoint_files import CheckpointFile
from isaac_eval.viewer.frame import Frame, PosedScene

_HOLD_SECONDS = 1.5  # on the last pose, to show how the episode ended


class ReplayPlayer:
    """Loops over one recorded episode of one checkpoint."""

    def __init__(self, file: CheckpointFile, scene: Scene, episode: Episode) -> None:
        self.file = file
        self.episode = episode
        self.step_time = episode.frame_time
        self._scene = scene
        self._steps = 0

    @property
    def position(self) -> int:
        return min(self._steps, len(self.episode.poses) - 1)

    def step(self) -> None:
        self._steps = (self._steps + 1) % (len(self.episode.poses) + round(_HOLD_SECONDS / self.step_time))

    def reset(self) -> None:
        self._steps = 0

    def frame(self) -> Frame:
        return Frame(PosedScene(self._scene, self.episode.poses[self.position][None]))
