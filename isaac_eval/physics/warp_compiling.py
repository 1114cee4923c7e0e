"""Warp compiles each module at its first launch. Processes that share its cache take turns, so only the first does."""

from __future__ import annotations

import contextlib
import logging
import time
from pathlib import Path
from typing import Iterator

import warp as wp
from filelock import FileLock, Timeout

from isaac_eval.progress import doing

log = logging.getLogger(__name__)

REPORT_SECONDS = 10.0  # between lines. To the worker's supervisor they are also signs of life.
# A scorer at idle priority may be starved, or stopped, while it has the turn, and training must not hang on it.
# Warp's cache is safe without the lock, so to stop waiting costs only some work done twice.
STALLED_SECONDS = 30.0
LONGEST_WAIT_SECONDS = 240.0
_POLL_SECONDS = 0.1


@contextlib.contextmanager
def compiling_in_turn() -> Iterator[None]:
    """Lets one process at a time compile Warp's kernels, and shows its progress.

    Put it around the first launch of all kernels, after `wp.init`. It says nothing if the cache has them all.
    """
    cache = Path(str(wp.config.kernel_cache_dir))
    lock, heartbeat = FileLock(cache / "isaac_eval.lock"), cache / "isaac_eval.compiled"
    progress = _Progress(heartbeat, wp.get_logger(), passes_info=wp.config.log_level <= wp.LOG_INFO)
    try:
        with contextlib.suppress(OSError, NotImplementedError):  # a cache that is read-only, or has no locks
            _wait_for(lock, heartbeat)
        progress.started = time.monotonic()
        level = min(wp.config.log_level, wp.LOG_INFO)
        with wp.ScopedLogger(progress), wp.ScopedLogLevel(level), doing(progress.in_words):
            yield
    finally:
        lock.release()
    if progress.modules:
        log.info("Compiled %d module(s) in %.0f s.", progress.modules, time.monotonic() - progress.started)


@doing("Waiting for another process to load MuJoCo Warp's kernels")
def _wait_for(lock: FileLock, heartbeat: Path) -> None:
    """Silent until the holder has compiled something: it may only be loading from the cache."""
    started = progressed = time.monotonic()
    seen, reported = _modified(heartbeat), None
    while True:
        with contextlib.suppress(Timeout):
            lock.acquire(timeout=_POLL_SECONDS)
            return
        now, modified = time.monotonic(), _modified(heartbeat)
        if now - progressed > STALLED_SECONDS or now - started > LONGEST_WAIT_SECONDS:
            log.info("Another process is slow to load MuJoCo Warp's kernels, so this one goes on without it.")
            return
        if modified != seen:
            seen, progressed = modified, now
            if reported is None or now - reported >= 3 * REPORT_SECONDS:  # the holder may print to the same console
                log.info("Waiting for another process to compile MuJoCo Warp's kernels (%.0f s).", now - started)
                reported = now


def _modified(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


class _Progress:
    """A `wp.Logger`. Warp tells of a compiled module only in the text of a log line."""

    def __init__(self, heartbeat: Path, inner: wp.Logger, passes_info: bool) -> None:
        self.modules = 0
        self.started = self._reported = time.monotonic()
        self._heartbeat = heartbeat
        self._pass_on = inner.info if passes_info else None
        self.debug, self.warning, self.error = inner.debug, inner.warning, inner.error

    def in_words(self) -> str:
        if self.modules:
            return f"Compiling MuJoCo Warp's kernels: {self.modules} module(s) so far"
        return "Loading MuJoCo Warp's kernels"

    def info(self, message: str) -> None:
        if self._pass_on:
            self._pass_on(message)
        if not message.endswith("(compiled)"):
            return
        self.modules += 1
        with contextlib.suppress(OSError):
            self._heartbeat.touch()
        now = time.monotonic()
        if self.modules == 1:
            log.info("Compiling MuJoCo Warp's kernels. They are cached, so later starts skip this.")
        elif now - self._reported >= REPORT_SECONDS:
            log.info("Compiling MuJoCo Warp's kernels: module %d, %.0f s.", self.modules, now - self.started)
        else:
            return
        self._reported = now
