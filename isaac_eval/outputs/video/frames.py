"""Where a checkpoint's pictures come from: its recorded poses, or the env's own pixels."""

from __future__ import annotations

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Callable, Generator, Iterable, Iterator, Sequence

import numpy as np

from isaac_eval.cores import usable_cores
from isaac_eval.outputs.episode_source import EpisodeSource
from isaac_eval.outputs.video.captions import Caption
from isaac_eval.outputs.video.encoding import mp4, read_mp4
from isaac_eval.outputs.video.renderer import Renderer
from isaac_eval.scene.shapes import Episode, Replays, frame_stride
from isaac_eval.settings import VideoSettings
from isaac_eval.store.replays import load_replays, save_replays
from isaac_eval.terminal import number

Tick = Callable[[], None]  # called often; raises to stop
Show = Callable[[np.ndarray, str], object]  # takes a picture, and words for the episode that it is from
Clip = Callable[[Show, Tick], None]

_ORDER = ("median", "best", "worst")
_HOLD_SECONDS = 0.3  # on an episode's last picture, so that the eye sees how it ended
_MAX_PAINTERS = 4  # the one encoder keeps up with no more


class FrameSource(ABC):
    """Gives the pictures of a checkpoint's episodes, for its video and for the time-lapse."""

    recorded: bool  # it needs no simulator, so a clip can run on any thread and a chapter costs next to nothing
    suffix: str  # of a chapter's file

    def __init__(self, source: EpisodeSource, settings: VideoSettings, step_time: float) -> None:
        self._source = source
        self._settings = settings
        self._stride = frame_stride(step_time)
        self.frame_time = self._stride * step_time

    @abstractmethod
    def clip(self, weights: str, seconds: float) -> Clip | None:
        """A function that shows so many seconds of these weights, or None if the weights are gone."""

    @abstractmethod
    def save_chapter(self, weights: str, seconds: float, path: Path, tick: Tick) -> None:
        """Saves what the time-lapse needs of these weights, unless they are gone."""

    @abstractmethod
    def chapters(self, paths: Sequence[Path], tick: Tick) -> Generator[Iterable[np.ndarray], None, None]:
        """Yields the pictures of each saved chapter. One that is damaged has none."""


def _cut(replays: Replays, seconds: float) -> Replays:
    """The replays, cut to this length: the median episode, then others for as long as there is time."""
    left = max(1, round(seconds / replays.episodes[0].frame_time))
    episodes: list[Episode] = []
    for episode in map(replays.episode, _ORDER):
        repeated = any(episode.total_return == shown.total_return for shown in episodes)
        if left > 0 and not repeated:
            held = np.repeat(episode.poses[-1:], round(_HOLD_SECONDS / episode.frame_time), axis=0)
            episodes.append(dataclasses.replace(episode, poses=np.concatenate([episode.poses, held])[:left]))
            left -= len(episodes[-1].poses)
    return Replays(replays.scene, tuple(episodes))


def _pictures(renderer: Renderer, replays: Replays) -> Iterator[tuple[np.ndarray, Episode]]:
    for episode in replays.episodes:
        for pixels in renderer.frames(episode.poses, episode.frame_time):
            yield pixels, episode


class PoseFrames(FrameSource):
    """Draws the poses that the scorer recorded."""

    recorded = True
    suffix = ".npz"

    def _renderer(self, replays: Replays, tick: Tick, processes: int = 1) -> Renderer:
        settings = self._settings
        return Renderer(replays.scene, replays.episodes[0].poses[0], settings.size, settings.camera, tick, processes)

    def clip(self, weights: str, seconds: float) -> Clip | None:
        whole = self._source.replays(weights)
        if not whole:
            return None
        replays = _cut(whole, seconds)

        def run(show: Show, tick: Tick) -> None:
            with self._renderer(replays, tick) as renderer:
                for pixels, episode in _pictures(renderer, replays):
                    show(pixels, f"{episode.label} episode: {number(episode.total_return)}, {episode.ending}")

        return run

    def save_chapter(self, weights: str, seconds: float, path: Path, tick: Tick) -> None:
        replays = self._source.replays(weights)
        if replays:
            save_replays(path, _cut(replays, seconds))

    def chapters(self, paths: Sequence[Path], tick: Tick) -> Generator[Iterable[np.ndarray], None, None]:
        with contextlib.ExitStack() as stack:
            renderer, processes = None, min(usable_cores(), _MAX_PAINTERS)
            for replays in map(load_replays, paths):
                if not replays:
                    yield ()
                    continue
                renderer = renderer or stack.enter_context(self._renderer(replays, tick, processes))
                yield (pixels for pixels, _ in _pictures(renderer, replays))


class PixelFrames(FrameSource):
    """Plays the checkpoint again, and takes the env's own pictures."""

    recorded = False
    suffix = ".mp4"

    def clip(self, weights: str, seconds: float) -> Clip | None:
        def run(show: Show, tick: Tick) -> None:
            def show_picture(pixels: np.ndarray, episode: int) -> None:
                tick()
                show(pixels, f"episode {episode}")

            self._source.pictures(weights, self._stride, max(1, round(seconds / self.frame_time)), show_picture)

        return run if self._source.available({weights}) else None

    def save_chapter(self, weights: str, seconds: float, path: Path, tick: Tick) -> None:
        clip, bare = self.clip(weights, seconds), Caption(self._settings.size, ())
        if clip:
            with mp4(path, self._settings.size, self.frame_time) as write:
                clip(lambda pixels, _: write(bare.on(pixels)), tick)

    def chapters(self, paths: Sequence[Path], tick: Tick) -> Generator[Iterable[np.ndarray], None, None]:
        def pictures(path: Path) -> Iterator[np.ndarray]:
            with contextlib.suppress(OSError, RuntimeError):
                for pixels in read_mp4(path):
                    tick()
                    yield pixels

        yield from map(pictures, paths)
