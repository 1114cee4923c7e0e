"""The terminal: lines that scroll, and one live line beneath them. Nothing printed is taken for markup."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import sys
import time
from typing import Iterator, NamedTuple

from rich.console import Console
from rich.text import Text

from isaac_eval.live_line import PRINTING, LiveLine
from isaac_eval.progress import Ticker, current_step

_LOG_FILE_SECONDS = 10.0  # how often a job's progress is printed where there is no terminal to redraw
# There, the longest silence, by the second of the command until which it holds. Someone may be watching its start,
# when an import can hold up a tick. Hours of it must not fill a log.
_SILENCES = {5.0: 1.0, 120.0: 1.5, math.inf: 15.0}
_STYLES = {logging.WARNING: ("Warning: ", "yellow"), logging.ERROR: ("Error: ", "red")}


def printable(text: str) -> str:
    """Text that is safe to print. A file's name can hold escape sequences, or bytes that are no text."""
    return "".join(letter if letter.isprintable() or letter == "\n" else ascii(letter)[1:-1] for letter in text)


def one_line(text: str) -> str:
    return text.replace("\n", "\\n")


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


class _Headline(NamedTuple):
    """What a job has last said of its progress."""

    text: str = ""
    waits: bool = False
    since: float = 0.0


class Terminal(logging.Handler):
    """The console's lines and its progress, which is a live line in a terminal and a few plain lines elsewhere.

    It is also the handler that shows our log. Any thread may call it, and a closed pipe stops nobody.
    """

    def __init__(self) -> None:
        super().__init__(logging.INFO)
        # What the command adds to the one document that json=True prints at its end: plain data and paths.
        self.answer: dict[str, object] = {}
        self._console = Console(file=sys.stdout, highlight=False)
        self._live = LiveLine(sys.stdout)
        self._headline = _Headline()
        self._started: float | None = None  # while it is ticking
        self._next_plain, self._last_plain = 0.0, ""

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
        text = self._encodable(text)
        with PRINTING, contextlib.suppress(OSError, ValueError):
            self._live.make_way("\n")
            if self._console.is_terminal:
                self._console.print(Text(text, style), soft_wrap=True)
            else:
                print(text, file=self._console.file, flush=True)
            if self._headline.text:  # a mere step waits for the next tick, since more lines are likely to follow
                self._live.draw(self._progress_line())

    def progress(self, text: str, waits: bool = False) -> None:
        """Says how far the whole job is, until `end_progress`. A job that `waits` does not say so again and again."""
        with PRINTING, contextlib.suppress(OSError, ValueError):
            if text != self._headline.text:
                self._headline = _Headline(text, waits, time.monotonic())
            if self._live.can_redraw:
                self._live.draw(self._progress_line())
            elif time.monotonic() >= self._next_plain and not (waits and text == self._last_plain):
                self._next_plain, self._last_plain = time.monotonic() + _LOG_FILE_SECONDS, text
                self.line(self._progress_line())

    def end_progress(self) -> None:
        with PRINTING, contextlib.suppress(OSError, ValueError):
            self._headline = _Headline()
            self._live.draw("")

    @contextlib.contextmanager
    def ticking(self) -> Iterator[None]:
        """Keeps the progress moving while the block runs: with a clock, and the step that `progress.doing` names.

        Only a command does this, since it owns its process.
        """
        self._started = time.monotonic()
        try:
            with self._live.giving_way(), Ticker(self.tick):
                yield
        finally:
            self._started = None
            self.end_progress()

    def tick(self) -> None:
        """Draws the live line again. Where there is none, it ends a silence that has lasted too long."""
        with PRINTING, contextlib.suppress(OSError, ValueError):
            if self._live.can_redraw:
                self._live.draw(self._progress_line())
            elif self._is_too_silent() and self._is_working(self._step()):
                self.line(self._progress_line())

    def _is_too_silent(self) -> bool:
        now = time.monotonic()
        patience = next(seconds for until, seconds in _SILENCES.items() if now - (self._started or 0.0) < until)
        return not self._live.is_taken and now - self._live.last_printed >= patience

    def _step(self) -> str:
        """The step under way. One that began before the headline is the larger piece, which that tells better."""
        return current_step(self._headline.since) if self._started else ""

    def _is_working(self, step: str) -> bool:
        return bool(step or (self._headline.text and not self._headline.waits))

    def _progress_line(self) -> str:
        step = self._step()
        text = " | ".join(filter(None, (self._headline.text, step)))
        if self._started and self._is_working(step):
            text = f"{duration(int(time.monotonic() - self._started))}  {text}"
        return self._encodable(one_line(text))

    def _encodable(self, text: str) -> str:
        encoding = self._console.encoding
        return printable(text).encode(encoding, "backslashreplace").decode(encoding)
