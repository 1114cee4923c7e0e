"""The checkpoints that still exist, which are all that a browser can choose from."""

from __future__ import annotations

import math
import os
import time
from pathlib import Path
from typing import Iterable, Mapping, NamedTuple

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.results.reader import FileVersion
from isaac_eval.settings import EvalSettings
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.seen import Signature, signature_of
from isaac_eval.store.watching.changes import Changes
from isaac_eval.store.watching.recency import Age, Recency
from isaac_eval.terminal import printable


class CheckpointFile(NamedTuple):
    """One version of one file. A kept copy has the name and the time of the file that it was made from."""

    path: Path
    signature: Signature
    name: str
    written: float
    frame: int = 0
    epoch: int = 0
    replays: Path | None = None  # its recorded episodes
    weights: str = ""  # their digest, if it is a kept copy
    episodes: int = 0  # of its first score, from which the recorded ones were picked

    @property
    def label(self) -> str:
        return f"epoch {self.epoch} · {printable(self.name)}"


class CheckpointIndex:
    """The run's checkpoint files, for one thread. Only the start of each is read, so one may later be rejected."""

    def __init__(self, run: RunFolder, settings: EvalSettings) -> None:
        self._format = run.format
        self._settings = settings
        self._changes = Changes(run, settings.poll_seconds, use_events=not run.only)
        self._recency = Recency(run.out)
        self._files: dict[str, CheckpointFile] = {}
        self._faults: dict[CheckpointFile, tuple[str, float]] = {}  # the reason, and since when
        self.wake = self._changes.wake

    def refresh(self) -> None:
        paths = list(self._changes.take_events())
        if self._changes.scan_is_due():
            started = time.thread_time()
            self._recency.refresh()
            known = {path: file.signature for path, file in self._files.items()}
            paths += [path for path in self._changes.scan(known) if signature_of(path) != known.get(path)]
            self._faults = {at: why for at, why in self._faults.items() if signature_of(at.path) == at.signature}
            self._changes.scanned(time.thread_time() - started)
        for path in paths:
            self._look_at(path)

    def _look_at(self, path: str) -> None:
        signature = signature_of(path)
        if not signature:
            self._files.pop(path, None)
        elif path not in self._files or self._files[path].signature != signature:
            file = CheckpointFile(Path(path), signature, os.path.basename(path), signature.modified_ns / 1e9)
            try:
                frame, epoch = self._format.peek(file.path, self._settings.limits)
                file = file._replace(frame=frame, epoch=epoch)
            except (InvalidCheckpoint, OSError) as error:
                self.reject(file, error)
            self._files[path] = file

    def reject(self, file: CheckpointFile, error: Exception) -> None:
        reason = f"unreadable: {error.strerror}" if isinstance(error, OSError) else str(error)
        self._faults[file] = (reason, time.monotonic())

    def adopt_rejections(self, reasons: Mapping[FileVersion, str]) -> None:
        """Reject what the scorer rejected. It reads every file whole, and we only those that go on show."""
        for file in self._files.values():
            reason = reasons.get((file.name, file.signature.size, file.written))
            if reason:
                self._faults[file] = (reason, -math.inf)

    def forget_faults(self) -> None:
        """Give every file another try, since what did not fit one network may fit the next."""
        faulty = [path for path, file in self._files.items() if file in self._faults]
        self._faults.clear()
        for path in faulty:
            del self._files[path]
            self._look_at(path)

    def is_sound(self, file: CheckpointFile) -> bool:
        return file not in self._faults

    def rejections(self) -> list[tuple[str, str]]:
        """The rejected files' names and reasons, the latest last. A file that just changed may be half written."""
        settled = time.monotonic() - self._settings.settle_seconds
        return [(file.name, reason) for file, (reason, since) in self._faults.items() if since <= settled]

    def newest(self, shown: CheckpointFile | None) -> CheckpointFile | None:
        """The newest sound file. While the one on show is being overwritten, no older one takes its place."""
        sound = list(filter(self.is_sound, self._files.values()))
        successor = self._files.get(str(shown.path)) if shown else None
        if shown and successor and not self.is_sound(successor):
            sound.append(shown)
        return max(sound, key=self._age, default=None)

    def by_label(self, kept: Iterable[CheckpointFile]) -> dict[str, CheckpointFile]:
        """The sound files, the newest first. A kept copy is preferred, since nothing overwrites it."""
        files = {file.label: file for file in filter(self.is_sound, (*self._files.values(), *kept))}
        return {file.label: file for file in sorted(files.values(), key=self._age, reverse=True)}

    def _age(self, file: CheckpointFile) -> tuple[Age, float]:
        return self._recency.strict_key(file.written, file.frame, file.epoch)

    def close(self) -> None:
        self._changes.close()
