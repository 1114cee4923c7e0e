"""Why a video could not be made. Each message gives the cause and the remedy."""

from __future__ import annotations

import contextlib
import logging
from typing import Iterator

from isaac_eval.errors import UsageError

log = logging.getLogger(__name__)


class VideoFailed(UsageError):
    """One video could not be made. The next may succeed."""


class CannotFilm(VideoFailed):
    """No video can be made, since something is missing on this machine."""


class FailureLog:
    """Turns the failures of videos into warnings, one for each kind, so that scoring goes on."""

    def __init__(self) -> None:
        self.cannot_film = False
        self._said: set[type] = set()

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        """Catches and logs a video's failure in the block."""
        try:
            yield
        except CannotFilm as error:
            self.cannot_film = True
            log.warning("No videos will be made, and scoring goes on. %s", error)
        except (VideoFailed, OSError) as error:
            if type(error) not in self._said:
                cause = str(error)
                if isinstance(error, OSError):
                    cause = f"Cannot write {error.filename or 'it'}: {error.strerror}. Check that there is room for it."
                log.warning("A video is left out, and scoring goes on. %s", cause)
            self._said.add(type(error))
