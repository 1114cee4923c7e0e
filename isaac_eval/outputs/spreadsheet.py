"""Keeps a user's text as text in a CSV file, which a spreadsheet may open."""

from __future__ import annotations

import re
import unicodedata

from isaac_eval.terminal import printable

_SPECIAL_STARTS = ("=", "+", "-", "@", "'", "#")  # of a formula, of our own mark, and of an error value
# The words that a spreadsheet takes as part of a number, a time or a date.
_NUMBER_WORDS = re.compile(
    r"e|t|z|am?|pm?|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?"
    r"|(nov|dec)(ember)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?"
)


def _looks_like_a_value(text: str) -> bool:
    """Whether a spreadsheet would convert this text, as it does 007, 1e-4, 50%, $5, 2026-01-02, March1 and TRUE."""
    rest = re.sub(r"[a-z]+", lambda word: "" if _NUMBER_WORDS.fullmatch(word[0]) else word[0], text.lower())
    are_figures = all(sign.isdigit() or sign in " .,:/()%+-'" or unicodedata.category(sign) == "Sc" for sign in rest)
    return text.lower() in ("true", "false") or (are_figures and any(map(str.isdigit, rest)))


def as_text(value: object) -> object:
    """A cell's value, with a leading ' on text that a spreadsheet would run or convert, quoted or not."""
    if not isinstance(value, str):
        return value
    text = printable(value).replace("\n", r"\n")
    return f"'{text}" if text.strip().startswith(_SPECIAL_STARTS) or _looks_like_a_value(text.strip()) else text


def encode_csv(text: str) -> bytes:
    """A spreadsheet knows UTF-8 by its byte order mark. Scripts trip over that, so ASCII goes without."""
    return text.encode("ascii" if text.isascii() else "utf-8-sig")
