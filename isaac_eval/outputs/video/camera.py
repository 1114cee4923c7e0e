"""Makes the video of one checkpoint, and its animation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from isaac_eval.outputs.video.animations import Animation, Animations
from isaac_eval.outputs.video.captions import Caption, score_lines
from isaac_eval.outputs.video.encoding import mp4
from isaac_eval.outputs.video.errors import VideoFailed
from isaac_eval.outputs.video.frames import Clip, FrameSource, Tick
from isaac_eval.outputs.video.store import VideoStore
from isaac_eval.store.records import Headline


@dataclass(frozen=True)
class Camera:
    """Films checkpoints: it captions a clip's pictures, encodes them, and sends a small copy to TensorBoard."""

    task: str
    frame_source: FrameSource
    store: VideoStore
    animations: Animations | None
    size: tuple[int, int]
    seconds: float

    def film(self, score: Headline, clip: Clip, tick: Tick) -> None:
        """Writes the checkpoint's video to its place in the store. Raises VideoFailed or OSError."""
        animation = Animation(self.frame_source.frame_time)
        captions: dict[str, Caption] = {}
        self.store.folder.mkdir(exist_ok=True)
        with mp4(self.store.path(score), self.size, self.frame_source.frame_time) as write:

            def show(pixels: np.ndarray, episode: str) -> None:
                if episode not in captions:
                    captions[episode] = Caption(self.size, [*score_lines(self.task, score), episode])
                picture = captions[episode].on(pixels)
                write(picture)
                animation.add(picture)

            clip(show, tick)
            if not captions:
                raise VideoFailed(f"{score['checkpoint']} went before it could be filmed.")
        if self.animations:
            self.animations.add(score["frame"], score["epoch"], animation)
