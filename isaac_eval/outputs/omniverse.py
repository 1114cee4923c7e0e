"""For Omniverse's Script Editor: opens a stage of isaac-eval's, plays it, and reloads it whenever it is replaced.

The copy beside the stage ends with a line that starts it. Edit the path there if this machine sees the folder under
another name. To stop, run `following = None`. It needs nothing of isaac-eval's.
"""

import os
import time
from typing import Optional, Tuple

from pxr import Sdf, Tf

POLL_SECONDS = 1.0


class Follower:
    """Reloads a stage's file when it is replaced, which updates every open stage that uses it in any way."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.layer: Optional[Sdf.Layer] = None
        self._version: Optional[Tuple[int, int, int]] = None

    def refresh(self) -> bool:
        """Reads the file if it has changed, and says whether it did. One that is missing or unreadable is skipped."""
        try:
            status = os.stat(self.path)
            version = (status.st_ino, status.st_mtime_ns, status.st_size)
            if version == self._version:
                return False
            layer = self.layer or Sdf.Layer.FindOrOpen(self.path)
            if not layer or not layer.Reload(force=True):
                return False
        except (OSError, Tf.ErrorException):
            return False
        self.layer, self._version = layer, version
        return True


def follow_in_omniverse(path: str) -> object:
    """Opens and plays a stage, and reloads it while the result is kept. One that is not there yet is waited for."""
    import omni.kit.app
    import omni.timeline
    import omni.usd

    follower, opened, next_poll = Follower(path), False, 0.0

    def on_update(_event: object) -> None:
        nonlocal opened, next_poll
        if time.monotonic() < next_poll:
            return
        next_poll = time.monotonic() + POLL_SECONDS
        if not follower.refresh() or not follower.layer:
            return
        if not opened:
            omni.usd.get_context().open_stage(follower.path)
            opened = True
        timeline = omni.timeline.get_timeline_interface()
        timeline.set_end_time(follower.layer.endTimeCode / follower.layer.timeCodesPerSecond)
        timeline.set_looping(True)
        timeline.play()

    return omni.kit.app.get_app().get_update_event_stream().create_subscription_to_pop(on_update, name="isaac-eval")
