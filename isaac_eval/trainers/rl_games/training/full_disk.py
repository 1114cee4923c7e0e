"""What a full disk does to rl_games' own writes: its curves are lost, and a failed save ends in a message."""

from __future__ import annotations

import logging
import tempfile
from typing import Any, Callable

from isaac_eval.errors import UsageError
from isaac_eval.store.files import is_out_of_room

log = logging.getLogger(__name__)

_PROBE_BYTES = 2**20


def let_events_fail(writer: Any) -> None:
    """Makes tensorboardX drop the events that do not fit. Its thread would die, and training then wait for it."""
    events = getattr(getattr(getattr(writer, "file_writer", None), "event_writer", None), "_ev_writer", None)
    has_warned = False

    def tolerant(write: Callable[..., object]) -> Callable[..., None]:
        def attempt(*arguments: object) -> None:
            nonlocal has_warned
            try:
                write(*arguments)
            except OSError as error:
                if not has_warned:
                    log.warning("Cannot write the training curves: %s. Training goes on.", error.strerror)
                has_warned = True

        return attempt

    for name in ("write_event", "flush", "close") if events else ():
        setattr(events, name, tolerant(getattr(events, name)))


def refuse_full_disk(folder: str) -> None:
    """Raises UsageError if the folder has no room. After a failed save, rl_games' own error does not tell the cause."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError as error:
        if is_out_of_room(error):
            raise UsageError(
                f"Cannot save a checkpoint in {folder}: {error.strerror}. Make room, and resume from the last whole "
                "checkpoint with checkpoint=FILE."
            ) from None
