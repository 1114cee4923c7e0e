"""The child's end of the pipes to its supervisor.

In come the job as one line of JSON, then perhaps `finish`; end of file means that the parent is gone. Out go marked
lines of JSON. Anything else that the child prints is kept for the report of a crash.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import logging
import os
import signal
import sys
import threading
from typing import Callable

from isaac_eval.cores import claim_session
from isaac_eval.errors import UsageError
from isaac_eval.plain_data import from_plain
from isaac_eval.settings import Job

MARK = b"\x1eisaac-eval "
FINISH = b"finish\n"
_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """Has Linux kill this process when its parent ends.

    That reaches even a process that hangs with the GIL held. It fires when the thread that started us ends.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class ParentPipe(logging.Handler):
    """A supervised child's link to its parent.

    It also forwards our log. After SIGTERM or the parent's end, the main thread gets a KeyboardInterrupt.
    """

    def __init__(self, on_finish: Callable[[], None] = lambda: None) -> None:
        super().__init__(logging.INFO)
        die_with_parent()
        if os.getsid(0) == os.getpid():
            claim_session()
        else:
            os.setpgrp()  # Ctrl-C is for the parent to act on
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        self._sending = threading.Lock()
        self._outgoing = os.fdopen(os.dup(1), "wb")
        incoming = os.fdopen(os.dup(0), "rb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        self.job = from_plain(Job, json.loads(incoming.readline()))
        logger = logging.getLogger("isaac_eval")
        logger.addHandler(self)
        logger.setLevel(logging.INFO)
        logger.propagate = False

        def listen() -> None:
            for line in incoming:
                if line == FINISH:
                    on_finish()
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=listen, name="link", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        self.send("log", record.levelno, record.getMessage())

    def send(self, event: str, *arguments: object) -> None:
        with self._sending, contextlib.suppress(BrokenPipeError):
            self._outgoing.write(MARK + json.dumps([event, *arguments]).encode() + b"\n")
            self._outgoing.flush()

    def serve(self, work: Callable[[], object]) -> None:
        """Do the child's work and end the process: with 2 for a mistake that a restart would not mend."""
        status = 0
        try:
            work()
        except UsageError as error:
            self.send("log", logging.ERROR, str(error))
            status = 2
        except KeyboardInterrupt:
            status = 130
        except BaseException:
            sys.excepthook(*sys.exc_info())
            status = 1
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)  # a simulator's threads could keep a normal exit waiting
