"""Notices checkpoint files that may have changed: by file events for speed, and by scans for certainty."""

from __future__ import annotations

import logging
import os
import threading
import time
from typing import Collection

from watchdog.events import FileSystemEvent, FileSystemEventHandler
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from isaac_eval.formats.checkpoint import checkpoint_names, is_checkpoint_name
from isaac_eval.store.layout import RunFolder

log = logging.getLogger(__name__)

_SCAN_SHARE = 0.003  # of one core; a huge folder is scanned less often


class Changes(FileSystemEventHandler):
    """The files of a run that may have changed since the last look."""

    def __init__(self, run: RunFolder, poll_seconds: float, use_events: bool) -> None:
        self._run = run
        self._poll_seconds = poll_seconds
        self._next_scan = 0.0
        self._lock = threading.Lock()
        self._touched: dict[str, bool] = {}  # path -> whether it was seen to appear
        self.wake = threading.Event()
        self._watches: dict[str, tuple[int, ObservedWatch | None]] = {}
        self._observer = Observer() if use_events else None
        if self._observer:
            self._observer.start()

    def on_any_event(self, event: FileSystemEvent) -> None:
        if event.is_directory or event.event_type in ("opened", "closed_no_write"):
            return
        with self._lock:
            for path, appeared in (
                (event.src_path, event.event_type == "created"),
                (getattr(event, "dest_path", ""), True),
            ):
                path = os.fsdecode(path)
                if is_checkpoint_name(os.path.basename(path), self._run.format.suffix):
                    moved_away = event.event_type == "moved" and not appeared
                    self._touched[path] = not moved_away and (appeared or self._touched.get(path, False))
                    self.wake.set()

    def take_events(self) -> dict[str, bool]:
        with self._lock:
            touched, self._touched = self._touched, {}
            self.wake.clear()
        return touched

    def scan_is_due(self) -> bool:
        return time.monotonic() >= self._next_scan

    def scan(self, known: Collection[str]) -> list[str]:
        """Every path that is there, or was."""
        self._watch_folders()
        if self._run.only:
            return [str(self._run.only)]
        folders, suffix = self._run.watched, self._run.format.suffix
        found = [os.path.join(folder, name) for folder in folders for name in checkpoint_names(folder, suffix)]
        return list({*found, *known})

    def scanned(self, cpu_seconds: float) -> None:
        self._next_scan = time.monotonic() + max(self._poll_seconds, cpu_seconds / _SCAN_SHARE)

    def _watch_folders(self) -> None:
        """A watch follows an inode, so a folder that appears or is made again needs a new one."""
        for folder in map(str, self._run.watched):
            if not self._observer:
                return
            try:
                inode = os.stat(folder).st_ino
            except OSError:
                inode = 0
            watched, watch = self._watches.get(folder, (0, None))
            emitters = self._observer.emitters if watch else ()  # watchdog 4 cannot compare a watch with None
            alive = any(emitter.watch == watch and emitter.is_alive() for emitter in emitters)
            if inode == watched and (alive or not inode):
                continue
            try:
                if watch:
                    self._observer.unschedule(watch)
                self._watches[folder] = (inode, self._observer.schedule(self, folder) if inode else None)
            except FileNotFoundError:
                self._watches.pop(folder, None)
            except OSError as error:
                log.warning("No file events (%s); looking for checkpoints by polling instead.", error)
                self.close()

    def close(self) -> None:
        if self._observer:
            self._observer.stop()
            self._observer.join()
            self._observer = None
