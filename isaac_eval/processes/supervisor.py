"""Runs a child process beside the caller, who never waits for it and never dies of it."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import json
import logging
import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from typing import Callable

import psutil

from isaac_eval.launch import child_python_path, module_command
from isaac_eval.processes.parent_pipe import FINISH, MARK
from isaac_eval.progress import doing
from isaac_eval.settings import Job

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_GRACE_SECONDS = 3.0
_HEALTHY_SECONDS = 3600.0  # a child that ran this long has its restarts back
_START_UP_SECONDS = 120.0  # at least, for the imports; Isaac Lab takes minutes, which the default allows for
_MAX_LINE_BYTES = 2**22
_RANK_VARIABLES = re.compile(r"(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)$|MASTER_(ADDR|PORT)$|TORCHELASTIC_")


class StallClock:
    """Counts time without a sign of life, leaving out time in which the child only waited for the CPU."""

    def __init__(self, pid: int) -> None:
        self._process = psutil.Process(pid)
        self._stalled = 0.0
        self._last: tuple[float, float] | None = None

    def reset(self) -> None:
        self._stalled, self._last = 0.0, None

    def tick(self) -> float:
        with contextlib.suppress(psutil.Error):
            now = time.monotonic(), sum(self._process.cpu_times()[:2])
            if self._last:
                wall, cpu = now[0] - self._last[0], now[1] - self._last[1]
                # A long gap means that we were suspended ourselves.
                self._stalled += min(cpu if self._wants_cpu() else wall, wall, 4 * _TICK_SECONDS)
            self._last = now
        return self._stalled

    def _wants_cpu(self) -> bool:
        threads = [thread.id for thread in self._process.threads()] if sys.platform == "linux" else [self._process.pid]
        return any(psutil.Process(thread).status() == psutil.STATUS_RUNNING for thread in threads)


class Supervised:
    """A module run as a program, in a process group of its own. Its messages reach `receive` on another thread.

    Linux lets a waking thread displace one of idle priority at once only within a session, so a child that is to give
    way to the caller stays in the caller's.
    """

    def __init__(
        self,
        title: str,
        module: str,
        job: Job,
        receive: Callable[..., None] = lambda *message: None,
        max_restarts: int = 0,
        hang_seconds: float | None = None,
        own_session: bool = False,
    ) -> None:
        self.pid: int | None = None
        self.step = ""  # what the child was doing at its last sign of life
        self._launched = threading.Event()
        self._title = title
        self._module = module
        self._job = job
        self._receive = receive
        self._max_restarts = max_restarts
        self._hang_seconds = hang_seconds
        self._own_session = own_session
        self._finishing = threading.Event()
        self._stopping = threading.Event()
        self._ended = threading.Event()
        self._owner = os.getpid()
        # This thread starts each child and outlives it, as the child's death signal requires.
        threading.Thread(target=self._supervise, name=title, daemon=True).start()
        atexit.register(self.stop)
        self._launched.wait()

    def finish(self) -> None:
        """Let it complete its work, and wait for that."""
        self._finishing.set()
        with doing(lambda: self.step or f"Waiting for the {self._title} to finish"):
            self.wait()

    def begin_stopping(self) -> None:
        """Begins what `stop` completes, for a caller that has other work to do in between."""
        self._stopping.set()

    def stop(self) -> None:
        self.begin_stopping()
        if os.getpid() == self._owner:  # a fork has our exit hook, but not our thread
            self.wait()
        atexit.unregister(self.stop)

    def wait(self, seconds: float | None = None) -> bool:
        """Whether it has ended."""
        return self._ended.wait(seconds)

    def _log(self, level: int, text: str) -> None:
        log.log(level, "%s", text)

    def _supervise(self) -> None:
        try:
            restarts = 0
            while not self._stopping.is_set():
                started = time.monotonic()
                cause = self._run_once()
                if not cause or self._stopping.is_set():
                    return
                restarts = 1 if time.monotonic() - started > _HEALTHY_SECONDS else restarts + 1
                if restarts > self._max_restarts:
                    log.error("The %s %s\nIt is not started again. Training is not affected.", self._title, cause)
                    return
                log.warning("The %s %s\nRestart %d of %d.", self._title, cause, restarts, self._max_restarts)
                self._stopping.wait(min(30.0, 0.5 * 2 ** (restarts - 1)))
        except OSError as error:
            log.error("The %s could not be started: %s. Training is not affected.", self._title, error)
        finally:
            self._launched.set()
            self._ended.set()

    def _run_once(self) -> str:
        """Why it should be restarted, or nothing."""
        environment = {key: value for key, value in os.environ.items() if not _RANK_VARIABLES.match(key)}
        environment.update(PYTHONPATH=child_python_path(), PYTHONUNBUFFERED="1")
        with subprocess.Popen(
            module_command(self._module),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env=environment,
            start_new_session=self._own_session,
        ) as child:
            self.pid, self.step = child.pid, ""
            self._launched.set()
            output: deque[str] = deque(maxlen=12)
            try:
                hung = self._attend(child, output)
            finally:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)  # with all that it started
                child.kill()  # if it had no group yet
        if hung:
            return f"hung: it made no progress for {self._hang_seconds:g} s (eval.hang_seconds), and was killed."
        if child.returncode in (0, 2):
            return ""
        how = f"was killed by {signal.Signals(-child.returncode).name}" if child.returncode < 0 else "crashed"
        hint = (
            "\nTo save GPU memory, lower eval.batch or eval.num_envs, or set eval.device=cpu."
            if "out of memory" in str(output)
            else ""
        )
        return how + (". Its last output:\n" + "\n".join(f"  {line}" for line in output) if output else ".") + hint

    def _attend(self, child: subprocess.Popen[bytes], output: deque[str]) -> bool:
        """Until the child ends, or has to be killed. True if it hung."""
        assert child.stdout
        _tell(child, json.dumps(dataclasses.asdict(self._job)).encode() + b"\n")
        clock, unread, told, deadline = StallClock(child.pid), b"", False, None
        patience = self._hang_seconds and max(self._hang_seconds, _START_UP_SECONDS)
        while True:
            if self._stopping.is_set() and deadline is None:
                deadline = time.monotonic() + _GRACE_SECONDS
                child.terminate()
            elif deadline and time.monotonic() > deadline:
                return False
            elif self._finishing.is_set() and not told:
                told = True
                _tell(child, FINISH)
            if select.select([child.stdout], [], [], _TICK_SECONDS)[0]:
                chunk = child.stdout.read(65536)
                if not chunk:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.wait(_GRACE_SECONDS)
                    return False
                *lines, unread = (unread[-_MAX_LINE_BYTES:] + chunk).split(b"\n")
                events = [self._dispatch(line, output) for line in lines]
                if "beat" in events:
                    patience = self._hang_seconds
                if any(events):
                    clock.reset()
                    continue
            elif child.poll() is not None:
                return False
            if patience and clock.tick() > patience:
                return True

    def _dispatch(self, line: bytes, output: deque[str]) -> str:
        printed, _, message = line.partition(MARK)
        if printed.strip():
            output.append(printed.decode(errors="replace").rstrip()[:300])
        try:
            event, *arguments = json.loads(message)
        except ValueError:
            return ""
        if event == "log":
            self._log(*arguments)
        elif event == "beat":
            self.step = "".join(arguments)
        else:
            self._receive(event, *arguments)
        return event


def _tell(child: subprocess.Popen[bytes], message: bytes) -> None:
    assert child.stdin
    with contextlib.suppress(BrokenPipeError):
        while message:
            message = message[child.stdin.write(message) :]
