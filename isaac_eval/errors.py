"""The errors that a user is meant to read, and phrases for them."""

from __future__ import annotations

import difflib
from typing import Iterable


class UsageError(Exception):
    """Wrong usage or configuration. The message gives the cause and the remedy, and is shown without a traceback."""


class InvalidCheckpoint(Exception):
    """A checkpoint that must not be scored. The message reads `<kind>: <detail>`, as in `truncated: ...`."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else all of them."""
    names = {name.lower(): name for name in sorted(known)}
    close = difflib.get_close_matches(word.lower(), names, n=1)
    if close:
        return f"Did you mean {names[close[0]]}?"
    return f"Choose from: {', '.join(names.values())}." if names else "There is none to choose from."


def first_few(items: Iterable[object], most: int = 6, separator: str = ", ") -> str:
    """The first items, and the number of the rest."""
    words = [str(item) for item in items]
    if len(words) <= most:
        return separator.join(words)
    before_rest = separator if separator == "; " else " "
    return f"{separator.join(words[:most])}{before_rest}and {len(words) - most} more"
