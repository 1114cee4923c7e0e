"""Spares a command's exit the collection of all that torch has loaded, which takes half a second."""

from __future__ import annotations

import atexit
import gc
import io
import sys

_FILES_THAT_BUFFER = (io.BufferedWriter, io.BufferedRandom)


def exit_quickly() -> None:
    """Call it before anything slow is imported, so that it acts after the exit hooks of those libraries."""
    atexit.unregister(_skip_last_collection)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    """Not while a file is open: a user's module may count on that collection to write the file's end."""
    standard = [getattr(stream, "buffer", None) for stream in (sys.__stdout__, sys.__stderr__)]
    files = (each for each in gc.get_objects() if type(each) in _FILES_THAT_BUFFER and each not in standard)
    if all(file.raw is None or file.closed for file in files):
        gc.freeze()
