"""The trainer's own reward curve, read from its TensorBoard files as they grow."""

from __future__ import annotations

import bisect
import contextlib
import math
import os
import struct
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

_HEAD, _TAIL = 12, 4  # a record is its length with a checksum, the event, and another checksum
_BYTES_AT_ONCE = 2**22


class TrainingCurve:
    """The reward curve in a trainer's event files.

    TensorBoard's own loader decodes and checksums every record in Python; this decodes only those with our tag.
    """

    def __init__(self, folder: Path, *tags: str) -> None:
        self._tags = tags  # as each version of the trainer has named the curve
        self._folder = folder
        self._offsets: dict[str, int] = {}
        self._points: list[tuple[int, float]] = []
        self._found_tag = ""

    def tag(self) -> str:
        """The name that this run's trainer gives the curve; until it has logged a point, the usual one."""
        while len(self._tags) > 1 and not self._found_tag and self.refresh():
            pass
        return self._found_tag or self._tags[0]

    def refresh(self) -> bool:
        """Read a bounded amount of what is new. True if the curve may have changed."""
        sizes = self._sizes()
        replaced = any(sizes.get(name, -1) < offset for name, offset in self._offsets.items())
        if replaced:
            self._offsets, self._points = {}, []
        for name in sorted(sizes):
            with contextlib.suppress(OSError):
                if sizes[name] > self._offsets.get(name, 0) and self._read(name, sizes[name]):
                    return True
        return replaced

    def points(self, most: int) -> np.ndarray:
        """(n, 2): frame and reward, averaged down to at most so many."""
        points = np.array(self._points, dtype=float).reshape(-1, 2)
        if len(points) <= most:
            return points
        starts = np.arange(most) * len(points) // most
        return np.add.reduceat(points, starts) / np.diff(starts, append=len(points))[:, None]

    def at(self, step: int) -> float | None:
        """The reward that was logged last before a checkpoint at this step was saved. None outside the curve."""
        index = bisect.bisect(self._points, (step, math.inf)) - 1
        if index < 1:
            return None
        (before, _), (logged_at, reward) = self._points[index - 1 : index + 1]
        # The trainer logs an epoch under the frame at its start.
        return reward if index + 1 < len(self._points) or step - logged_at <= 2 * (logged_at - before) else None

    def _sizes(self) -> dict[str, int]:
        try:
            return {entry.name: entry.stat().st_size for entry in os.scandir(self._folder) if "tfevents" in entry.name}
        except OSError:
            return {}

    def _read(self, name: str, size: int) -> bool:
        """True if it got further."""
        offset, at = self._offsets.get(name, 0), 0
        with (self._folder / name).open("rb") as file:
            file.seek(offset)
            content = file.read(_BYTES_AT_ONCE)
        while at + _HEAD <= len(content):
            end = at + _HEAD + struct.unpack_from("<Q", content, at)[0] + _TAIL
            if end > len(content):
                if end - at > _BYTES_AT_ONCE and offset + end <= size:  # an image or a video
                    at = end
                break
            if any(content.find(tag.encode(), at, end) >= 0 for tag in self._tags):
                self._take(content[at + _HEAD : end - _TAIL])
            at = end
        self._offsets[name] = offset + at
        return at > 0

    def _take(self, record: bytes) -> None:
        with contextlib.suppress(DecodeError):
            event = Event.FromString(record)
            for value in event.summary.value:
                if value.tag in self._tags and math.isfinite(value.simple_value):
                    while self._points and self._points[-1][0] >= event.step:  # resumed from an older checkpoint
                        self._points.pop()
                    self._points.append((event.step, value.simple_value))
                    self._found_tag = value.tag
