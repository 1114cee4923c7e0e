"""Turns the bytes of a file that people edit into text."""

from __future__ import annotations

import codecs


def decode_text(content: bytes) -> str:
    """The text, in whichever encoding it was saved.

    UTF-8 goes before an encoding that the file declares, since editors leave a declaration as it was when they save.
    """
    from bs4 import UnicodeDammit  # which a command's start does without

    if content in (b"", codecs.BOM_UTF8):  # which it would take for a failure, and print a warning
        return ""
    return UnicodeDammit(content, user_encodings=["utf-8"]).unicode_markup or ""
