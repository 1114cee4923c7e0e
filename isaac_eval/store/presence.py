"""Who is at work on a run: the one scorer that holds the output folder, and the trainer."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from typing import Mapping, TypedDict, cast

import filelock
import psutil

from isaac_eval.errors import UsageError
from isaac_eval.store.files import read_json, write_json
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.store.layout import OutFolder

_PATIENCE_SECONDS = 2.0  # a scorer that was just killed can hold on for a moment


class FolderTaken(UsageError):
    """Another scorer holds the output folder."""


class ProcessRecord(TypedDict):
    pid: int
    host: str
    started: float


def this_process() -> ProcessRecord:
    return {"pid": os.getpid(), "host": socket.gethostname(), "started": psutil.Process().create_time()}


def is_alive(record: Mapping[str, object]) -> bool | None:
    """Whether the process of status.json or trainer.json still runs; None if it is on another machine."""
    if record.get("host") != socket.gethostname():
        return None
    try:
        known = cast(ProcessRecord, record)
        process = psutil.Process(known["pid"])
        return abs(process.create_time() - known["started"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except (psutil.Error, KeyError, TypeError, ValueError):
        return False


def has_training_ended(out: OutFolder, last_written: float) -> bool:
    """Whether the trainer has said that it ended. A checkpoint from after that is of one that says nothing."""
    record = read_json(out.trainer)
    ended = record.get("updated")
    return record.get("state") in ("finished", "stopped") and isinstance(ended, float) and ended >= last_written


def announce_trainer(out: OutFolder, state: str) -> None:
    """Writes trainer.json, if it can: training goes on either way. `state` is training, finished or stopped."""
    with contextlib.suppress(OSError):
        out.root.mkdir(parents=True, exist_ok=True)
        write_json(out.trainer, {**this_process(), "state": state, "updated": time.time()}, durable=False)


class ScorerLock:
    """The lock that a scorer holds while it writes to the folder. The system frees it when the process dies."""

    def __init__(self, out: OutFolder) -> None:
        refuse_unsafe(out)
        self._out = out
        self._lock = filelock.FileLock(out.lock)
        try:
            out.root.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=_PATIENCE_SECONDS)
        except filelock.Timeout:
            holder = read_json(out.status)
            who = f"process {holder['pid']} on {holder.get('host')}" if "pid" in holder else "another process"
            raise FolderTaken(
                f"{out.root} is being scored by {who}. Stop that one, or write elsewhere with eval.out=DIR."
            ) from None
        except OSError as error:
            raise UsageError(
                f"Cannot write to {out.root}: {error.strerror}. Write elsewhere with eval.out=DIR."
            ) from None
        self._inode = out.lock.stat().st_ino
        with contextlib.suppress(OSError):
            write_json(out.status, {**this_process(), "state": "starting"}, durable=False)

    def is_held(self) -> bool:
        """False once the folder has been deleted or replaced."""
        try:
            return self._out.lock.stat().st_ino == self._inode
        except OSError:
            return False

    def release(self) -> None:
        try:
            status = read_json(self._out.status)
            if self.is_held() and status.get("state") == "starting":  # or it would look like a scorer that died
                with contextlib.suppress(OSError):
                    write_json(self._out.status, {**status, "state": "stopped"}, durable=False)
        finally:
            self._lock.release()
