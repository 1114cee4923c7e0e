"""The source of checkpoints. The caller pulls, and gets the newest waiting file unless it chooses another.

Every file that stays in place is handed out once in each version. A version that is overwritten or deleted while it
waits comes out as a skip. An invalid one is rejected only after it has stopped changing, since it may be half written.
"""

from __future__ import annotations

import functools
import os
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Generic, Mapping, NamedTuple, Sequence, TypeVar

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, refusing_what_does_not_fit
from isaac_eval.progress import doing, with_share
from isaac_eval.settings import EvalSettings
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import MissStatus
from isaac_eval.store.seen import Signature, signature_of
from isaac_eval.store.watching.changes import Changes
from isaac_eval.store.watching.recency import Age, Recency

Verified = TypeVar("Verified")

_COARSE_CLOCK_SECONDS = 2.5  # some file systems stamp whole seconds, or pairs of them


@dataclass(frozen=True)
class Arrival(Generic[Verified]):
    """A checkpoint that has been read and verified, and is ready to be scored."""

    path: str
    signature: Signature
    checkpoint: Checkpoint
    verified: Verified


@dataclass(frozen=True)
class Miss:
    """A version of a file that will get no score."""

    status: MissStatus
    name: str
    reason: str
    signature: Signature | None = None


class ReadyFile(NamedTuple):
    """A file that waits for its turn and looks sound."""

    path: str
    written: float
    frame: int
    epoch: int
    is_fleeting: bool = False  # an earlier version of it was overwritten before its turn


Choice = Callable[[Sequence[ReadyFile]], int]  # given files with the newest last, the index of the next


@dataclass
class _Waiting:
    signature: Signature
    since: float
    progress: tuple[int, int] = (0, 0)
    fault: str = ""


class Watcher(Generic[Verified]):
    """Hands out a run's checkpoints as their files become whole.

    `verify` may raise InvalidCheckpoint. `done` holds the versions that need no second look.

    `alive` is called between files, since a first look at thousands of them takes a while.
    """

    def __init__(
        self,
        run: RunFolder,
        settings: EvalSettings,
        verify: Callable[[Checkpoint], Verified],
        follow: bool,
        done: Mapping[str, Signature] | None = None,
        alive: Callable[[], None] = lambda: None,
    ) -> None:
        self._settings = settings
        self._verify = verify
        self._format = run.format
        self._only = run.only
        self._alive = alive
        self._changes = Changes(run, settings.poll_seconds, use_events=follow)
        self._done = dict(done or {})
        self._waiting: dict[str, _Waiting] = {}
        self._queue: list[ReadyFile] = []  # the newest last
        self._unsorted = False
        self._misses: deque[Miss] = deque()
        self._second_looks: dict[str, float] = {}
        self._rejected: dict[str, object] = {}  # with the files beside each at that time, which may yet complete it
        self._fleeting: set[str] = set()
        self._last_path = ""
        self._reporting_misses = False
        self.recency = Recency(run.out)

    @property
    def waiting(self) -> int:
        """How many files wait for their turn, including those that may still be being written."""
        return len(self._waiting)

    @property
    def backlog(self) -> int:
        """How much is left to pull: the files that wait, and the misses that have not been handed out."""
        return self.waiting + len(self._misses)

    def has_ready(self) -> bool:
        self.refresh()
        return any(not waiting.fault for waiting in self._waiting.values())

    def ready(self) -> Sequence[ReadyFile]:
        """The files that were ready at the last look, with the newest last."""
        return self._sorted_queue()

    def age(self, file: ReadyFile) -> Age:
        return self.recency.key(file.written, file.frame, file.epoch)

    def pull(self, fair: bool = True, choose: Choice = lambda files: len(files) - 1) -> Arrival[Verified] | Miss | None:
        """The next thing to deal with, or None if nothing is ready. Never blocks.

        If `fair`, a file that is overwritten all the time lets another go between two of its versions.
        """
        if not self._reporting_misses:  # or a file that is overwritten without end would give nothing but skips
            self.refresh()
        self._reporting_misses = False
        while not self._misses:
            path = self._next_ready(fair, choose)
            if not path:
                return self._settled_rejection()
            arrival = self._read(path)
            if arrival:
                return arrival
        self._reporting_misses = True
        return self._misses.popleft()

    def take_misses(self) -> list[Miss]:
        """All the misses that are known, which `pull` would hand out one by one."""
        misses, self._misses = list(self._misses), deque()
        return misses

    def wait(self, seconds: float) -> None:
        """Sleep until a file event, or for this long."""
        if self._changes.wake.wait(seconds):
            time.sleep(0.005)  # one save is a burst of events

    def refresh(self, rescan: bool = False) -> None:
        for path, appeared in self._changes.take_events().items():
            if appeared and path not in self._waiting and path not in self._done and not os.path.lexists(path):
                self._skip(path, "deleted")
            self._look_at(path)
        now = time.monotonic()
        for path in [path for path, due in self._second_looks.items() if due <= now]:
            self._done.pop(path, None)
            self._look_at(path)
            if path not in self._waiting:
                del self._second_looks[path]
        if rescan or self._changes.scan_is_due():
            started = time.thread_time()
            self.recency.refresh()
            self._reconsider_rejected()
            paths = self._changes.scan([*self._done, *self._waiting])
            changed = [path for path in paths if signature_of(path) != self._done.get(path, ())]
            self._changes.scanned(time.thread_time() - started)
            self._look_at_each(changed)

    def _look_at_each(self, paths: list[str]) -> None:
        with doing("") as step:
            for done, path in enumerate(paths):
                if path not in self._waiting:  # only then is it opened
                    step.words = with_share("Finding the newest checkpoint", done, len(paths))
                self._look_at(path)

    def _reconsider_rejected(self) -> None:
        companions = functools.lru_cache(None)(self._format.companions)
        for path in [path for path, seen in self._rejected.items() if companions(Path(path).parent) != seen]:
            del self._rejected[path]
            self._done.pop(path, None)

    def close(self) -> None:
        self._changes.close()

    def _sorted_queue(self) -> list[ReadyFile]:
        if self._unsorted:
            self._unsorted = False
            ready = (
                ReadyFile(path, waiting.signature.modified_ns / 1e9, *waiting.progress, path in self._fleeting)
                for path, waiting in self._waiting.items()
                if not waiting.fault
            )
            self._queue = sorted(ready, key=lambda file: (self.age(file), file.path))
        return self._queue

    def _next_ready(self, fair: bool, choose: Choice) -> str | None:
        queue = self._sorted_queue()
        if not queue:
            return None
        offered = queue[:-1] if fair and len(queue) > 1 and queue[-1].path == self._last_path else queue
        return queue.pop(choose(offered)).path

    def _look_at(self, path: str) -> None:
        signature, waiting = signature_of(path), self._waiting.get(path)
        if signature and signature == (waiting.signature if waiting else self._done.get(path)):
            return
        self._done.pop(path, None)
        self._waiting.pop(path, None)
        if signature and not self._only and self._format.passes_over(Path(path)):
            self._unsorted = self._unsorted or bool(waiting)
            return
        self._unsorted = self._unsorted or bool(signature or waiting)
        if signature:
            self._alive()
            self._waiting[path] = fresh = _Waiting(signature, time.monotonic())
            try:
                fresh.progress = self._format.peek(Path(path), self._settings.limits)
            except (InvalidCheckpoint, OSError) as error:
                fresh.fault = _reason(error)
            if waiting and waiting.progress == fresh.progress:
                return  # touched, or still the same save
        if waiting and not waiting.fault:
            self._skip(path, "overwritten" if signature else "deleted")
            if signature:
                self._fleeting.add(path)

    def _skip(self, path: str, how: str) -> None:
        self._misses.append(Miss("skipped", os.path.basename(path), f"{how} before its turn"))

    def _read(self, path: str) -> Arrival[Verified] | None:
        waiting = self._waiting[path]
        self._alive()
        try:
            checkpoint, verified = self._load(path)
        except (InvalidCheckpoint, OSError) as error:
            if signature_of(path) == waiting.signature:
                waiting.fault = _reason(error)
            self._look_at(path)
            return None
        # If the file changed meanwhile, its signature no longer matches, and it gets another turn.
        self._finish(path)
        self._last_path = path
        if self._second_looks.pop(path, None) is None and waiting.signature.changed_ns % 10**9 == 0:
            self._second_looks[path] = time.monotonic() + _COARSE_CLOCK_SECONDS
        return Arrival(path, waiting.signature, checkpoint, verified)

    def _load(self, path: str) -> tuple[Checkpoint, Verified]:
        checkpoint = self._format.read(Path(path), self._settings.limits)
        with refusing_what_does_not_fit():
            return checkpoint, self._verify(checkpoint)

    def _settled_rejection(self) -> Miss | None:
        for path, waiting in self._waiting.items():
            if time.monotonic() - waiting.since < self._settings.settle_seconds:
                continue
            if signature_of(path) != waiting.signature:
                self._look_at(path)
                return None
            # One last try: a read can fail for a moment, and a coarse clock can hide a write.
            waiting.fault, self._unsorted = "", True
            companions = self._format.companions(Path(path).parent)
            try:
                self._load(path)
            except (InvalidCheckpoint, OSError) as error:
                self._finish(path)
                self._second_looks.pop(path, None)
                if companions is not None:
                    self._rejected[path] = companions
                return Miss("rejected", os.path.basename(path), _reason(error), waiting.signature)
            return None
        return None

    def _finish(self, path: str) -> None:
        self._done[path] = self._waiting.pop(path).signature


def _reason(error: Exception) -> str:
    return f"unreadable: {error.strerror}" if isinstance(error, OSError) else str(error)
