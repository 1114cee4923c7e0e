"""Keeps Python's garbage collector out of graph captures, Warp's and torch's alike."""

from __future__ import annotations

import contextlib
import gc
from typing import Iterator


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    """Keeps the garbage collector from running.

    Collecting an old graph or array frees device memory, which breaks a capture that is under way.
    """
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()
