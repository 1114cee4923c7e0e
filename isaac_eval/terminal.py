"""The terminal: lines that scroll, and one live line beneath them. Nothing printed is taken for markup."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import threading
import time

from rich.console import Console
from rich.live import Live
from rich.text import Text

_LOG_FILE_SECONDS = 10.0  # how often the live line is printed where there is no terminal to redraw
_STYLES = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "red")}


def printable(text: str) -> str:
    """Text that is safe to print. A file's name can hold escape sequences, or bytes that are no text."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}" if minutes >= 60 else f"{minutes}:{seconds:02d}"


def number(value: float) -> str:
    return f"{value:.1f}" if 10 <= abs(value) < 1e7 else f"{value + 0.0:.3g}"  # the sum is never -0


def short_path(path: str | os.PathLike[str]) -> str:
    """A path to show: relative to the working folder if it lies within that, and else absolute."""
    with contextlib.suppress(OSError):  # the working folder may be gone
        inside = os.path.relpath(path)
        return os.path.abspath(path) if inside.split(os.sep)[0] == os.pardir else inside
    return os.fspath(path)


class Terminal(logging.Handler):
    """The console's lines and its live line.

    It is also the handler that shows our log. Any thread may call it, and a closed pipe stops nobody.
    """

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        # What the command adds to the one document that json=True prints at its end: plain data and paths.
        self.answer: dict[str, object] = {}
        self._console = Console(file=sys.stdout, highlight=False)
        self._live: Live | None = None
        self._next_plain = 0.0
        self._printing = threading.RLock()

    def show_log(self) -> Terminal:
        logger = logging.getLogger("isaac_eval")
        logger.handlers[:] = [self]
        logger.setLevel(logging.INFO)
        logger.propagate = False
        return self

    def emit(self, record: logging.LogRecord) -> None:
        prefix, style = _STYLES.get(record.levelno, ("", ""))
        self.line(prefix + record.getMessage(), style)

    def line(self, text: str, style: str = "") -> None:
        encoding = self._console.encoding
        text = printable(text).encode(encoding, "backslashreplace").decode(encoding)
        with self._printing, contextlib.suppress(OSError, ValueError):
            if self._console.is_terminal:
                self._console.print(Text(text, style), soft_wrap=True)
            else:
                print(text, file=self._console.file, flush=True)

    def progress(self, text: str) -> None:
        with self._printing, contextlib.suppress(OSError, ValueError):
            if self._console.is_terminal:
                if not self._live:
                    self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
                    self._live.start()
                    self._console.show_cursor()  # a kill would leave it hidden
                self._live.update(Text(printable(text), "cyan", no_wrap=True, overflow="ellipsis"), refresh=True)
            elif time.monotonic() >= self._next_plain:
                self._next_plain = time.monotonic() + _LOG_FILE_SECONDS
                self.line(text)

    def end_progress(self) -> None:
        with self._printing, contextlib.suppress(OSError, ValueError):
            if self._live:
                self._live.stop()
                self._live = None
