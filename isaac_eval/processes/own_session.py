"""Lets a command that was typed into a shell give way to a trainer in another terminal."""

from __future__ import annotations

import contextlib
import os
import signal
import sys

from isaac_eval.cores import claim_session, owns_session
from isaac_eval.processes.parent_pipe import die_with_parent


def move_to_own_session() -> None:
    """Goes on in a child process that leads a session of its own.

    Linux shares the CPU between sessions first, so idle priority yields to another terminal only from a session of our
    own. A shell's job cannot start one; its child can, while the job stays behind to pass signals on.

    Call it before torch is imported, whose threads would not survive the fork.
    """
    if sys.platform != "linux" or owns_session() or "torch" in sys.modules:
        return
    sys.stdout.flush()
    child = os.fork()
    if not child:
        die_with_parent()
        os.setsid()
        claim_session()
        return

    def pass_on(number: int, _frame: object) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGSTOP if number == signal.SIGTSTP else number)
        if number == signal.SIGTSTP:
            os.kill(os.getpid(), signal.SIGSTOP)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP, signal.SIGCONT):
        signal.signal(number, pass_on)
    _, status = os.waitpid(child, 0)
    os._exit(os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status))
