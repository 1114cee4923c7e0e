"""Matches the patterns with which a run or a user names joints and bodies. No pattern can make it hang."""

from __future__ import annotations

import functools
import math
import re
import time

import regex

from isaac_eval.errors import UsageError

_MOST_LETTERS = 10_000
_MOST_REPEATS = 10_000  # the product of all counts such as {3}, since nested ones are compiled as that many copies
_MOST_SECONDS = 0.2  # of CPU time for one name, where a pattern in use takes microseconds


@functools.lru_cache(2**16)
def is_match(pattern: str, name: str, whole: bool = True) -> bool:
    """Whether the pattern matches the whole name, as in Isaac Lab, or else its start."""
    compiled = _compile(pattern)
    match, start = compiled.fullmatch if whole else compiled.match, time.thread_time()
    while time.thread_time() - start < _MOST_SECONDS:
        try:
            return bool(match(name, timeout=_MOST_SECONDS))
        except TimeoutError:  # by the wall's clock, which also runs while a scorer gives way to training
            continue
    raise UsageError(
        f"The pattern {pattern!r} takes more than the limit of {_MOST_SECONDS} s to match {name}. "
        "Write it without a repeat inside a repeat."
    )


@functools.lru_cache(256)
def _compile(pattern: str) -> regex.Pattern[str]:
    counts = re.findall(r"\{(\d{1,20})", pattern)
    if len(pattern) > _MOST_LETTERS or math.prod(max(1, int(count)) for count in counts) > _MOST_REPEATS:
        raise UsageError(
            f"The pattern {pattern[:80]!r} passes the limit of {_MOST_LETTERS:,} letters, or of {_MOST_REPEATS:,} "
            "counted repeats. Write a simpler one."
        )
    try:
        re.compile(pattern)  # trainers use Python's own syntax, and `regex` takes more
        return regex.compile(pattern)
    except (re.error, regex.error, OverflowError, RecursionError, ValueError) as error:
        raise UsageError(f"{pattern!r} is no regular expression: {error}. For any letters, write .* there.") from None
