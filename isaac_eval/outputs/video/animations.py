"""Animated GIFs in TensorBoard's Images tab, on the trainer's frame axis.

TensorBoard drops every later image when a lower step follows, as the best checkpoint's often is. So each new one makes
a new event file, in order, which replaces the old.
"""

from __future__ import annotations

import io
import threading
import time
from pathlib import Path
from typing import Sequence

from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary

from isaac_eval.outputs.event_files import replace_events
from isaac_eval.outputs.video.thinning import spread
from isaac_eval.store.files import remove_drafts, write_bytes
from isaac_eval.store.records import trainer_step

TAG = "eval/video"
MAX_ANIMATIONS = 10  # as many as TensorBoard shows; of more it would take a random sample
_SUFFIX = ".videos"
_BOUNDS = (320, 240)
_FRAME_TIME = 1 / 15
_MAX_FRAMES = 60


class Animation:
    """Collects a small copy of a video's start."""

    def __init__(self, frame_time: float) -> None:
        self.pictures: list[Image.Image] = []
        self._stride = max(1, round(_FRAME_TIME / frame_time))
        self._frame_time = self._stride * frame_time
        self._seen = 0

    def add(self, picture: Image.Image) -> None:
        """Takes the video's next picture, and keeps it if the animation needs it."""
        if self._seen % self._stride == 0 and len(self.pictures) < _MAX_FRAMES:
            self.pictures.append(picture.copy())
            self.pictures[-1].thumbnail(_BOUNDS, Image.Resampling.BOX, reducing_gap=1.0)
        self._seen += 1

    def summary(self) -> Summary:
        """The pictures as a GIF, in the form that TensorBoard stores."""
        width, height = self.pictures[0].size
        image = Summary.Image(height=height, width=width, encoded_image_string=_gif(self.pictures, self._frame_time))
        return Summary(value=[Summary.Value(tag=TAG, image=image)])


def _gif(pictures: Sequence[Image.Image], frame_time: float) -> bytes:
    samples, (width, height) = pictures[:: max(1, len(pictures) // 4)], pictures[0].size
    sheet = Image.new("RGB", (width, height * len(samples)))
    for index, sample in enumerate(samples):
        sheet.paste(sample, (0, index * height))
    palette = sheet.quantize(255)  # one for all, or the colours flicker
    first, *others = (picture.quantize(palette=palette, dither=Image.Dither.NONE) for picture in pictures)
    content = io.BytesIO()
    milliseconds = 10 * max(2, round(100 * frame_time))
    first.save(content, "GIF", save_all=True, append_images=others, duration=milliseconds, loop=0, optimize=False)
    return content.getvalue()


class Animations:
    """The event file that holds a run's animations. Several threads may add to it."""

    def __init__(self, folder: Path, settings_id: str, frames_per_step: int = 1) -> None:
        self._folder = folder
        self._held = folder / "held"  # each one's event by itself, to write the next file from
        self._settings_id = settings_id
        self._frames_per_step = frames_per_step
        self._writing = threading.Lock()  # the last videos are made side by side

    def add(self, frame: int, epoch: int, animation: Animation) -> None:
        """Adds a checkpoint's animation, and thins out the others if there are too many."""
        step = trainer_step(frame, epoch, self._frames_per_step)
        event = Event(wall_time=time.time(), step=step, summary=animation.summary())
        with self._writing:
            self._write(step, event)

    def _write(self, step: int, event: Event) -> None:
        for folder in (self._folder.parent, self._folder, self._held):
            folder.mkdir(exist_ok=True)
        remove_drafts(self._held)
        write_bytes(self._held / f"{step:020d}.{self._settings_id}", event.SerializeToString())
        held = sorted(path for path in self._held.iterdir() if path.stem.isdigit())
        current = [path for path in held if path.suffix[1:] == self._settings_id]
        kept = [current[index] for index in spread([int(path.stem) for path in current], MAX_ANIMATIONS)]
        replace_events(self._folder, _SUFFIX, (path.read_bytes() for path in kept))
        for path in set(held) - set(kept):
            path.unlink()
