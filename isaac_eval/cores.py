"""Which cores this process has, and how it leaves them to training."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import platform
import struct
import time
from pathlib import Path

import psutil

_AUTOGROUP = Path("/proc/self/autogroup")
_MAX_THREADS = 16  # more would hardly help 64 envs, by the model in docs/methods.md
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}  # the system call, which Python does not wrap
_SLICE_NS = 100_000  # the shortest
_session_owner = 0


@functools.lru_cache(maxsize=None)
def _granted() -> list[int]:
    """As they were before any `yield_cpu`."""
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def usable_cores() -> int:
    return len(_granted())


def spare_cores() -> list[int]:
    """The cores that a confined scorer may use.

    They are the last half. Linux does not always displace a thread of idle priority at once, so the rest stay free of
    it.
    """
    return _granted()[-max(1, usable_cores() // 2) :]


def physics_threads(confined: bool = False) -> int:
    """How many threads CPU physics uses by default."""
    return min(len(spare_cores()) if confined else usable_cores(), _MAX_THREADS)


def claim_session() -> None:
    """Notes that this process has just started a session.

    To lead one is no proof: a shell may `exec` us beside a trainer.
    """
    global _session_owner
    _session_owner = os.getpid()


def owns_session() -> bool:
    return _session_owner == os.getpid()


def seconds_kept_waiting(thread: int = 0) -> float:
    """For how long a thread, by default this one, has been ready to run with no core. 0 where that is not known."""
    try:
        with open(f"/proc/{thread or 'thread-self'}/schedstat", "rb", buffering=0) as counts:
            return int(counts.read(100).split()[1]) / 1e9
    except (OSError, IndexError):
        return 0.0


def has_claim_to_our_cores(pid: int) -> bool:
    """Whether this process goes before one of idle priority, and may use a core that this thread now keeps to."""
    try:
        shared = os.sched_getaffinity(pid) & os.sched_getaffinity(0)
        return bool(shared) and os.sched_getscheduler(pid) != os.SCHED_IDLE
    except (OSError, AttributeError):  # it has ended, or this is not Linux
        return False


def idle_seconds(confined: bool) -> float | None:
    """For how long the cores that `yield_cpu` leaves us have had nothing to do, all together.

    None where the system does not say: some containers number the cores anew, or show zeros.
    """
    times = psutil.cpu_times(percpu=True)
    if _granted()[-1] >= len(times) or not any(map(sum, times)):
        return None
    cores = [times[core] for core in (spare_cores() if confined else _granted())]
    return sum(core.idle + getattr(core, "iowait", 0.0) for core in cores)


def has_idle_priority() -> bool:
    """Whether the calling thread has idle priority."""
    return hasattr(os, "SCHED_IDLE") and os.sched_getscheduler(0) == os.SCHED_IDLE


def yield_cpu(confined: bool = True, except_thread: int = 0) -> None:
    """From now on take only CPU time that nobody else wants, and if `confined` only on the spare cores."""
    if hasattr(os, "SCHED_IDLE"):
        set_session_niceness(19)
        threads = [thread for thread in _threads() if thread != except_thread]
        for thread in threads:
            _shorten_slice(thread)
        _schedule(threads, os.SCHED_IDLE, spare_cores() if confined else _granted())
    elif hasattr(os, "nice"):
        os.nice(19)


def reclaim_cpu() -> None:
    """Undo `yield_cpu`, as far as the system allows: raising a priority may need privileges."""
    if hasattr(os, "SCHED_IDLE"):
        set_session_niceness(0)
        _schedule(_threads(), os.SCHED_OTHER, _granted())


def set_session_niceness(niceness: int) -> None:
    """Sets the CPU weight of our session.

    Linux shares the CPU between sessions first. This needs no privilege, and acts only on a session of our own.
    """
    if owns_session():
        for _ in range(10):
            try:
                _AUTOGROUP.write_text(str(niceness))
                break
            except BlockingIOError:  # only root may write more than ten times a second, over the whole machine
                time.sleep(0.1)
            except OSError:
                break


def _shorten_slice(thread: int) -> None:
    """A thread that wakes may have to wait for the end of our time slice. Linux 6.12 lets us choose it."""
    call = _SCHED_SETATTR.get(platform.machine())
    with contextlib.suppress(OSError):
        attributes = struct.pack("IIQiIQQQ", 48, 0, 0, os.getpriority(os.PRIO_PROCESS, thread), 0, _SLICE_NS, 0, 0)
        if call:
            ctypes.CDLL(None).syscall(call, thread, attributes, 0)


def _threads() -> list[int]:
    return [thread.id for thread in psutil.Process().threads()]


def _schedule(threads: list[int], policy: int, cores: list[int]) -> None:
    for thread in threads:  # both are per thread, and later threads and children inherit them
        with contextlib.suppress(OSError):
            os.sched_setaffinity(thread, cores)
        with contextlib.suppress(OSError):
            os.sched_setscheduler(thread, policy, os.sched_param(0))
