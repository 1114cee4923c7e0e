"""Reads and writes our files. A write leaves the old file or the new one, if the process dies or the disk fills."""

from __future__ import annotations

import contextlib
import errno
import functools
import json
import logging
import os
from pathlib import Path
from typing import Any, Iterator, Mapping

from isaac_eval.errors import UsageError

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
_UNFINISHED = ".unfinished-"
_LINE_START = b'{"version": '
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def is_plain_name(name: object) -> bool:
    """Whether this can be one part of a path, and so leads out of no folder."""
    return isinstance(name, str) and name not in (".", "..") and "/" not in name and "\0" not in name


def inside(folder: Path, name: str) -> Path:
    """The path of a file whose name comes from stored data."""
    if not is_plain_name(name):
        raise UsageError(f"The stored name {name!r} leads out of {folder}. Write elsewhere with eval.out=DIR.")
    return folder / name


def head_of(path: Path, size: int) -> bytes:
    """The first bytes of a file, by which one of ours is known. Empty for a link, and for what is no file."""
    if path.is_symlink() or not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(size)


def is_out_of_room(error: BaseException) -> bool:
    """Whether this is the error of a full disk or quota."""
    return isinstance(error, OSError) and error.errno in _NO_ROOM


def cannot_use(error: OSError, place: Path | str) -> UsageError:
    """The message for a read or a write that failed. It names `place` if the error names no file."""
    cause = f"{error.filename or place}: {error.strerror or error}"
    if is_out_of_room(error):
        return UsageError(f"Cannot write {cause}. Make room, or write elsewhere with eval.out=DIR.")
    return UsageError(f"Cannot use {cause}. Write elsewhere with eval.out=DIR.")


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yields a hidden path beside `path`, with the same suffix, which takes its place if the block succeeds."""
    draft = path.with_name(f"{_UNFINISHED}{os.getpid()}-{path.name}")
    try:
        draft.unlink(missing_ok=True)  # it could be a link
        yield draft
        if durable:
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_bytes(path: Path, content: bytes, durable: bool = True) -> None:
    """Replaces the file. With `durable`, it also outlasts a loss of power."""
    with replacing(path, durable) as draft:
        draft.write_bytes(content)


def create_new(path: Path, content: bytes) -> None:
    """Writes a file that the user will edit. Raises FileExistsError if anything has that name, and leaves it."""
    with path.open("xb", buffering=0) as file:
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            path.unlink()
            raise


def encode_json(record: Mapping[str, object], indent: int | None = None) -> bytes:
    """The record as strict JSON, with the format's version and a final newline."""
    return json.dumps({"version": FORMAT_VERSION, **record}, allow_nan=False, indent=indent).encode() + b"\n"


def write_json(path: Path, record: Mapping[str, object], durable: bool = True) -> None:
    write_bytes(path, encode_json(record, indent=1), durable)


def read_json(path: Path) -> dict[str, Any]:
    """The object in a file of ours; empty if that is missing or damaged."""
    try:
        return (_decode(path.read_bytes(), path) or {}) if path.is_file() else {}  # a FIFO would never end
    except OSError:
        return {}


def _decode(content: bytes, path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(content)
    except (ValueError, RecursionError):
        return None
    if not isinstance(record, dict) or not isinstance(record.get("version"), int):
        return None
    if record["version"] > FORMAT_VERSION:
        raise UsageError(f"{path} was written by a newer isaac-eval. Upgrade, or write elsewhere with eval.out=DIR.")
    return record


def remove_drafts(folder: Path) -> None:
    """Clear what a killed writer left. Only for a folder that the caller alone writes to."""
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            if path.name.startswith(_UNFINISHED):
                path.unlink()


class JsonLines:
    """An append-only file with one JSON object a line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0
        self._damaged = 0  # lines

    def read_new(self) -> Iterator[dict[str, Any]]:
        """The whole lines that this reader has not yet seen. Safe beside a writer."""
        if self.path.exists() and not self.path.is_file() and not self.path.is_dir():
            raise UsageError(f"{self.path} is not a file. Remove it, or write elsewhere with eval.out=DIR.")
        before = self._damaged
        with contextlib.suppress(FileNotFoundError, NotADirectoryError), self.path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                record = _decode(line, self.path)
                if record is not None:
                    yield record
                elif line.strip():
                    self._damaged += 1
        if self._damaged > before:
            _tell_of_damage(self.path, self._damaged)

    def mend(self) -> None:
        """Drop a last line that a dying writer left torn. Anything else that lacks its newline gets one."""
        with contextlib.suppress(FileNotFoundError), self.path.open("rb+") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - 1))
            if file.read(1) in (b"", b"\n"):
                return
            file.seek(0)
            for last in file:  # noqa: B007
                pass
            begun = last.rstrip(b"\0")  # which a loss of power may leave
            is_one_of_ours = _LINE_START.startswith(begun[: len(_LINE_START)]) and _LINE_START not in begun[1:]
            if is_one_of_ours and b"\r" not in begun and _decode(last, self.path) is None:
                file.truncate(file.tell() - len(last))
            else:
                file.write(b"\n")

    def append(self, record: Mapping[str, object], durable: bool = True) -> int:
        """Add the whole line and return the file's size, or raise OSError and leave the file as it was."""
        line = encode_json(record)
        self.mend()  # an editor may have saved it meanwhile
        with self.path.open("ab", buffering=0) as file:
            size = file.seek(0, os.SEEK_END)
            try:
                while line:
                    line = line[file.write(line) :]
                if durable:
                    os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise
            return file.tell()


@functools.lru_cache  # once, though one command may read the file several times
def _tell_of_damage(path: Path, lines: int) -> None:
    log.warning(
        "%s has lines that cannot be read, %d in all. They stay in it, and are passed over. The next scorer measures "
        "again what they held. Each line must be one JSON object, and end with a newline.",
        *(path, lines),
    )
