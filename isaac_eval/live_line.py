"""The last line of a terminal, which is drawn again and again, and gives way to all else that is printed."""

from __future__ import annotations

import builtins
import contextlib
import getpass
import os
import sys
import threading
import time
from typing import Any, Callable, Iterable, Iterator, TextIO, cast

from rich.console import Console
from rich.control import Control
from rich.segment import ControlType
from rich.text import Text

_ERASE = Control(ControlType.CARRIAGE_RETURN, (ControlType.ERASE_IN_LINE, 2))
_MARGIN = 3  # columns. The ^C that a terminal echoes must not wrap, since only the last row is erased.

PRINTING = threading.RLock()
if hasattr(os, "register_at_fork"):  # or a child that prints could wait for a thread that it does not have
    os.register_at_fork(before=PRINTING.acquire, after_in_parent=PRINTING.release, after_in_child=PRINTING.release)


class LiveLine:
    """A line that leaves no trace. Callers hold PRINTING.

    rich's Live would read what others print as markup, draw over their prompts, and hide the cursor, as a kill would
    leave it.
    """

    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream, highlight=False)
        self.can_redraw = self._console.is_interactive and stream.isatty()  # FORCE_COLOR makes no file a terminal
        self.is_taken = False  # by someone's unfinished line, such as a question
        self.last_printed = time.monotonic()
        self._shown = ""

    def draw(self, text: str) -> None:
        if self.can_redraw and text != self._shown and not self.is_taken:
            line = Text(text, "cyan")
            line.truncate(
                self._console.width - _MARGIN, overflow="crop" if self._console.options.ascii_only else "ellipsis"
            )
            self._shown = text
            with self._console:  # in one write, so that it does not flicker
                self._console.control(_ERASE)
                self._console.print(line, end="", soft_wrap=True)

    def make_way(self, text: str) -> None:
        """Erases the line before this text is printed."""
        with contextlib.suppress(OSError, ValueError):
            self.draw("")
        self.is_taken, self.last_printed = not text.endswith("\n"), time.monotonic()

    @contextlib.contextmanager
    def giving_way(self) -> Iterator[None]:
        """Makes way for whatever Python code prints or asks in the block, such as a user's env or a debugger."""
        with contextlib.ExitStack() as stack:
            for module, name in ((builtins, "input"), (getpass, "getpass")):
                stack.callback(setattr, module, name, getattr(module, name))
                setattr(module, name, self._on_a_clear_line(getattr(module, name)))
            if sys.stdout:  # None if the command was started with it closed
                stack.enter_context(contextlib.redirect_stdout(cast(TextIO, _Announced(sys.stdout, self))))
            if sys.stderr:
                stack.enter_context(contextlib.redirect_stderr(cast(TextIO, _Announced(sys.stderr, self))))
            yield

    def _on_a_clear_line(self, ask: Callable[..., str]) -> Callable[..., str]:
        """For a function that asks a question, which it writes past `sys.stdout`."""

        def asking(*arguments: object, **options: object) -> str:
            with PRINTING:
                self.make_way("")
            try:
                return ask(*arguments, **options)
            finally:
                self.is_taken = False

        return asking


class _Announced:
    """A stream that tells the live line of each write, and changes none."""

    def __init__(self, stream: TextIO, line: LiveLine) -> None:
        self._stream = stream
        self._line = line

    def write(self, text: str) -> int:
        with PRINTING:
            if text and isinstance(text, str):
                self._line.make_way(text)
            return self._stream.write(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
