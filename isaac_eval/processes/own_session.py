"""Lets a command that was typed into a shell give way to a trainer in another terminal."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from typing import NoReturn

from isaac_eval.cores import claim_session, owns_session
from isaac_eval.processes.parent_pipe import die_with_parent
from isaac_eval.progress import without_tickers


def move_to_own_session() -> None:
    """Goes on in a child process that leads a session of its own.

    Linux shares the CPU between sessions first, so idle priority yields to another terminal only from a session of our
    own. A shell's job cannot start one; its child can, while the job stays behind to pass signals on.

    Call it before torch is imported, whose threads would not survive the fork.
    """
    if sys.platform != "linux" or owns_session() or "torch" in sys.modules:
        return
    sys.stdout.flush()
    with without_tickers():
        if child := os.fork():
            _stay_behind(child)
        die_with_parent()
        os.setsid()
        claim_session()


def _stay_behind(child: int) -> NoReturn:
    """Passes the shell's signals on to the child, and ends with its exit status."""

    def pass_on(number: int, _frame: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGSTOP if number == signal.SIGTSTP else number)
        if number == signal.SIGTSTP:
            os.kill(os.getpid(), signal.SIGSTOP)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGCONT):
        signal.signal(number, pass_on)
    _, status = os.waitpid(child, 0)
    os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
