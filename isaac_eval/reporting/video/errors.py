"""Why a video could not be made. Each message gives the cause and the remedy."""

from isaac_eval.errors import UsageError


class VideoFailed(UsageError):
    """This one; the next may succeed."""


class CannotFilm(VideoFailed):
    """Something is missing on this machine, so every one would fail."""
