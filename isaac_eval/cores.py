"""Which cores this process has, and how it leaves them to training."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from pathlib import Path

import psutil

_AUTOGROUP = Path("/proc/self/autogroup")
_SCHEDULING = Path("/proc/thread-self/schedstat")
_session_owner = 0


@functools.lru_cache(maxsize=None)
def _granted() -> list[int]:
    """As they were before any `yield_cpu`."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(_granted())


def spare_cores() -> list[int]:
    """The last half. Linux does not always displace a thread of idle priority at once, so the rest stay free of it."""
    return _granted()[-max(1, usable_cores() // 2) :]


def claim_session() -> None:
    """This process has just started a session. To lead one is no proof: a shell may `exec` us beside a trainer."""
    global _session_owner
    _session_owner = os.getpid()


def owns_session() -> bool:
    return _session_owner == os.getpid()


def seconds_kept_waiting() -> float:
    """For how long this thread has so far been ready to run, and had no core. 0 where the system does not say."""
    try:
        return int(_SCHEDULING.read_text().split()[1]) / 1e9
    except OSError:
        return 0.0


def yield_cpu(confined: bool = True) -> None:
    """From now on take only CPU time that nobody else wants, and if `confined` only on the spare cores."""
    if hasattr(os, "SCHED_IDLE"):
        _schedule(os.SCHED_IDLE, 19, spare_cores() if confined else _granted())
    elif hasattr(os, "nice"):
        os.nice(19)


def reclaim_cpu() -> None:
    """Undo `yield_cpu`, as far as the system allows: raising a priority may need privileges."""
    if hasattr(os, "SCHED_IDLE"):
        _schedule(os.SCHED_OTHER, 0, _granted())


def _schedule(policy: int, niceness: int, cores: list[int]) -> None:
    # Linux shares the CPU between sessions first, so the session's weight is set too, if it is ours alone.
    if owns_session():
        for _ in range(10):
            try:
                _AUTOGROUP.write_text(str(niceness))
                break
            except BlockingIOError:  # only root may write more than ten times a second, over the whole machine
                time.sleep(0.1)
            except OSError:
                break
    for thread in psutil.Process().threads():  # both are per thread, and later threads and children inherit them
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread.id, cores)
        with contextlib.suppress(OSError):
            os.sched_setscheduler(thread.id, policy, os.sched_param(0))
