"""Spares a command's exit the collection of all that torch has loaded, which takes half a second.

That collection also closes what was left open, so it is skipped only where nothing can be waiting for it.
"""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import types
from typing import Any, Sequence

from isaac_eval.launch import PACKAGE_PARENT
from isaac_eval.user_modules import are_any_named

_FILES_THAT_BUFFER = (io.BufferedWriter, io.BufferedRandom)


def exit_quickly() -> None:
    """Call it before anything slow is imported, so that it acts after the exit hooks of those libraries."""
    atexit.unregister(_skip_last_collection)
    atexit.register(_skip_last_collection)


def _skip_last_collection() -> None:
    objects = gc.get_objects()
    if not (_has_users_code(objects) or _has_open_file(objects)):
        gc.freeze()


def _has_users_code(objects: Sequence[object]) -> bool:
    """It may keep a recorder or a video's writer, which ends its file only as it is collected."""
    files = {each.__code__.co_filename for each in objects if type(each) is types.FunctionType}
    known = ("<", os.path.dirname(os.__file__), os.path.join(PACKAGE_PARENT, "isaac_eval", ""))  # < is generated code
    return are_any_named() or not all(file.startswith(known) or "-packages" in file for file in files)


def _has_open_file(objects: Sequence[Any]) -> bool:
    standard = [getattr(stream, "buffer", None) for stream in (sys.__stdout__, sys.__stderr__)]
    files = (each for each in objects if type(each) in _FILES_THAT_BUFFER and each not in standard)
    return any(file.raw is not None and not file.closed for file in files)
