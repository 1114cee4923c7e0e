"""The viewer's main loop: requests, then the steps that are due, then a frame. With nobody looking, it sleeps."""

from __future__ import annotations

import logging
import math
import time
import traceback
from typing import Callable

from isaac_eval.errors import UsageError
from isaac_eval.viewer.page.page import Page
from isaac_eval.viewer.run_status import UNREAD
from isaac_eval.viewer.session import Session, ViewerSetup

log = logging.getLogger(__name__)

_TEXT_SECONDS = 0.25  # between updates of the header, the charts and the controls
_MAX_LAG_SECONDS = 0.25  # time lost beyond this is not made up for


class RunNotReady(Exception):
    """The run cannot be simulated yet. The message says what it waits for."""


def cause_of(error: Exception) -> str:
    """An error in one line for the page."""
    return str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"


class ViewerLoop:
    """Steps a session in real time, and shows it on a page.

    `build` is first called when someone looks, so that an unwatched viewer never loads torch or a simulator.
    `watch_config` returns a function that tells whether the config has changed since. Both may raise RunNotReady.
    """

    def __init__(
        self,
        session: Session,
        page: Page,
        build: Callable[[], ViewerSetup],
        watch_config: Callable[[], Callable[[], bool]],
    ) -> None:
        self._session = session
        self._page = page
        self._build = build
        self._watch_config = watch_config
        self._config_changed: Callable[[], bool] = lambda: False
        self._next_frame = self._next_text = self._next_check = 0.0
        self._stopped = False

    def stop(self) -> None:
        """End `run`. Any thread may call this."""
        self._stopped = True
        self._session.wake()

    def run(self) -> None:
        """Serve requests and play, until `stop`."""
        session = self._session
        while not self._stopped:
            try:
                if self._page.is_watched or session.job.viewer.native:
                    session.loader.watched.set()
                    self._turn()
                else:
                    session.loader.watched.clear()
                    session.speed_meter.clear()
                    session.serve(None)
            except Exception as error:  # the simulator is the user's code; the curves and replays outlive it
                self._fail(error)

    def _turn(self) -> None:
        session = self._session
        due = min(self._next_text, self._next_frame if session.is_running else math.inf)
        requested = session.serve(max(0.0, due - time.monotonic()))
        now, show = time.monotonic(), session.show
        if show and session.is_running and now >= self._next_frame:
            steps = max(1, int(session.speed / (show.step_time * session.job.viewer.fps) + 1e-6))
            for _ in range(steps):
                show.step()
            start = self._next_frame if now - self._next_frame < _MAX_LAG_SECONDS else now
            seconds = steps * show.step_time / session.speed
            self._next_frame = start + seconds
            session.speed_meter.add(now, seconds)
            self._page.draw()
        elif not session.is_running:
            session.speed_meter.clear()
            if requested:
                self._page.draw()
        if requested or now >= self._next_text:
            self._next_text = now + _TEXT_SECONDS
            informed = session.status is not UNREAD  # a simulator can take minutes to start, so the curves go first
            self._page.describe()
            if informed and now >= self._next_check:
                self._check_setup()
                self._next_check = time.monotonic() + session.job.eval.poll_seconds

    def _check_setup(self) -> None:
        session = self._session
        if session.setup and not session.setup.is_current():
            session.use_setup(None)
        if session.failure:
            if self._config_changed():
                session.try_again()
        elif not session.setup:
            try:
                self._config_changed = self._watch_config()
                session.use_setup(self._build())
                self._page.draw()
            except RunNotReady as reason:
                session.waiting = str(reason)

    def _fail(self, error: Exception) -> None:
        session = self._session
        if session.failure and not session.replay:
            raise error  # nothing is left that could have caused it but the viewer itself
        cause = cause_of(error)
        if session.replay:
            session.end_replay()
            session.say(f"Cannot replay that episode. {cause}")
            return
        session.failure = f"Cannot simulate this run. {cause}"
        trace = "" if isinstance(error, UsageError) else "\n" + traceback.format_exc()
        log.error("The viewer shows only curves and replays. %s%s", session.failure, trace)
        session.use_setup(None)
        self._page.draw()
