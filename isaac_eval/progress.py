"""What this process is doing. Any layer names its slow steps here, and a command's terminal shows the latest.

Naming a step prints nothing, so the Python API and the workers stay quiet.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from dataclasses import dataclass
from typing import Callable, Iterator

_TICK_SECONDS = 0.2


@dataclass(eq=False)
class Step:
    """A piece of work that is under way. A function as its `words` is called only when they are shown."""

    words: str | Callable[[], str]
    began: float


_steps: list[Step] = []  # of all threads, the latest last
_tickers: list[Ticker] = []


@contextlib.contextmanager
def doing(words: str | Callable[[], str]) -> Iterator[Step]:
    """Names the work of a block, or as a decorator that of a function. Empty words name nothing."""
    step = Step(words, time.monotonic())
    _steps.append(step)
    try:
        yield step
    finally:
        _steps.remove(step)


def current_step(since: float = 0.0) -> str:
    """The words for an import that is under way, or else for the latest step since this time. Empty for neither."""
    if package := _being_imported():
        return "Loading" if package == __package__ else f"Loading {package}"
    for step in _steps[::-1]:
        words = step.words if isinstance(step.words, str) else step.words()
        if words and step.began >= since:
            return words
    return ""


def _being_imported() -> str:
    """The package that is being imported: the outermost of someone else's, or else ours.

    Slow libraries are imported wherever each is first needed, so no step could name them all. Only importlib's private
    names tell, and without them nothing is named. A look at another thread's frames can deadlock Python 3.11.
    """
    names = list(getattr(sys.modules.get("_frozen_importlib"), "_module_locks", ()))
    specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in names}
    packages = [name.partition(".")[0] for name, spec in specs.items() if getattr(spec, "_initializing", False)]
    others = [package for package in packages if package != __package__]
    return next(iter(others or packages), "")


def with_share(words: str, done: float, total: float) -> str:
    """The words, and how far the work is. That is rounded down, so that 100% means done."""
    return f"{words}: {min(100, int(100 * done / total))}%" if total else words


class Ticker:
    """Calls a function five times a second, on a thread of its own, while its block runs."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick
        self._stopping = threading.Event()

    def __enter__(self) -> None:
        _tickers.append(self)
        self.start()

    def __exit__(self, *_: object) -> None:
        _tickers.remove(self)
        self.stop()

    def start(self) -> None:
        self._stopping.clear()
        self._thread = threading.Thread(target=self._run, name="progress", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._stopping.wait(_TICK_SECONDS):
            self._tick()


@contextlib.contextmanager
def without_tickers() -> Iterator[None]:
    """Stops their threads for a fork. Whichever process leaves the block has them again."""
    for ticker in _tickers:
        ticker.stop()
    try:
        yield
    finally:
        for ticker in _tickers:
            ticker.start()
