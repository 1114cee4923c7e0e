"""Reads what torch.save wrote without torch.load, so that nothing in it runs and every byte is checked."""

from __future__ import annotations

import contextlib
import io
import math
import struct
import zipfile
import zlib
from pathlib import Path
from typing import BinaryIO, Iterator, NamedTuple, Sequence

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats import inert_pickle
from isaac_eval.formats.checkpoint import StateDicts, check_size
from isaac_eval.formats.inert_pickle import Call, StorageRef, TensorRef
from isaac_eval.settings import Limits

_ZIP_MAGIC = b"PK\x03\x04"
_DTYPES = {
    "FloatStorage": "<f4",
    "DoubleStorage": "<f8",
    "HalfStorage": "<f2",
    "BFloat16Storage": "<u2",
    "LongStorage": "<i8",
    "IntStorage": "<i4",
    "ShortStorage": "<i2",
    "CharStorage": "i1",
    "ByteStorage": "u1",
    "BoolStorage": "?",
}


def read_state(content: bytes, limits: Limits, groups: Sequence[str]) -> tuple[dict[str, object], StateDicts]:
    """The saved dict, with placeholders for its tensors, and the arrays of those of its state dicts that are named.

    The name "" stands for the saved dict itself.
    """
    with _opened(io.BytesIO(content), limits) as archive:
        state, storages = archive.unpickle()
        archive.check_complete(storages)
        refs = {
            group: {key: ref for key, ref in entries.items() if isinstance(key, str) and isinstance(ref, TensorRef)}
            for group in groups
            if isinstance(entries := state.get(group) if group else state, dict)
        }
        every = [ref for entries in refs.values() for ref in entries.values()]
        # A small storage can pose as many huge tensors.
        check_size(sum(4 * math.prod(ref.shape) for ref in every), limits, "checkpoint_mb", "its tensors' size")
        stored = archive.read_all(keep={ref.storage.key for ref in every})
    return state, {
        group: {key: _array(key, ref, stored[ref.storage.key]) for key, ref in entries.items()}
        for group, entries in refs.items()
    }


class Script(NamedTuple):
    """What torch.jit.save wrote, as data."""

    module: Call  # whose state holds its attributes, with further modules and placeholders for tensors among them
    sources: dict[str, str]  # the text of the modules' classes, by the dotted place that their names start with
    storages: dict[str, bytes]

    def array(self, ref: TensorRef) -> np.ndarray:
        return _array("a tensor", ref, self.storages[ref.storage.key])


def read_script(content: bytes, most_mb: float) -> Script:
    """The parts of a TorchScript file, which may be this large when it is packed or unpacked."""
    try:
        with open_zip(io.BytesIO(content), Limits(checkpoint_mb=most_mb), "torch.jit.save") as opened:
            members = {each.filename.partition("/")[2]: read_member(opened, each) for each in opened.infolist()}
    except InvalidCheckpoint as error:
        raise InvalidCheckpoint(str(error).partition(". Raise it")[0]) from None  # no setting raises this limit
    module = inert_pickle.load_objects(members["data.pkl"]) if {"data.pkl", "constants.pkl"} <= set(members) else None
    if not isinstance(module, Call):
        raise InvalidCheckpoint("not TorchScript: it is not the zip that torch.jit.save writes")
    if members.get("byteorder", b"little") != b"little":
        raise InvalidCheckpoint("unsupported: it was saved on a big-endian machine")
    sources = {
        name[len("code/") : -len(".py")].replace("/", "."): text.decode(errors="replace")
        for name, text in members.items()
        if name.startswith("code/") and name.endswith(".py")
    }
    storages = {name[len("data/") :]: stored for name, stored in members.items() if name.startswith("data/")}
    return Script(module, sources, storages)


def peek_state(path: Path, limits: Limits) -> dict[str, object]:
    """The saved dict, without reading its tensors."""
    with path.open("rb") as file, _opened(file, limits) as archive:
        return archive.unpickle()[0]


@contextlib.contextmanager
def _opened(file: BinaryIO, limits: Limits) -> Iterator[_Archive]:
    with open_zip(file, limits, "torch.save") as opened:
        yield _Archive(opened, limits)


@contextlib.contextmanager
def open_zip(file: BinaryIO, limits: Limits, writer: str) -> Iterator[zipfile.ZipFile]:
    """A zip within the limits, of the kind that the function `writer` saves. Damage raises InvalidCheckpoint."""
    check_size(file.seek(0, io.SEEK_END), limits, "checkpoint_mb", "the file")
    file.seek(0)
    start = file.read(4)
    if not start:
        raise InvalidCheckpoint("empty: the file has no bytes")
    if start.startswith(b"\x80"):
        raise InvalidCheckpoint(f"not a checkpoint: it is a bare pickle, which is never run. Save it with {writer}")
    if not _ZIP_MAGIC.startswith(start):
        raise InvalidCheckpoint(f"not a checkpoint: it is not the zip that {writer} writes")
    try:
        if not zipfile.is_zipfile(file):
            raise InvalidCheckpoint("truncated: the file ends before its zip directory")
        with zipfile.ZipFile(file) as opened:
            members = opened.infolist()
            check_size(sum(member.file_size for member in members), limits, "checkpoint_mb", "its unpacked size")
            if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
                raise InvalidCheckpoint(f"corrupt: it is compressed in a way that {writer} does not write")
            yield opened
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, ValueError, RuntimeError, OverflowError) as error:
        raise InvalidCheckpoint(f"corrupt: {str(error)[:120]}") from None


def read_member(opened: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """One member's content, with its CRC checked."""
    with opened.open(member) as file:
        return file.read(member.file_size + 1)  # bounded, as the stated size may lie


class _Archive:
    def __init__(self, opened: zipfile.ZipFile, limits: Limits) -> None:
        self._zip = opened
        self._limits = limits
        # Members lie in one folder, named after the file as it was first saved.
        self._members = {member.filename.partition("/")[2]: member for member in opened.infolist()}

    def unpickle(self) -> tuple[dict[str, object], list[StorageRef]]:
        if "data.pkl" not in self._members:
            raise InvalidCheckpoint("not a checkpoint: the zip has no data.pkl")
        check_size(self._members["data.pkl"].file_size, self._limits, "pickle_mb", "its pickle")
        state, storages = inert_pickle.load(self._read("data.pkl"))
        if not isinstance(state, dict):
            raise InvalidCheckpoint("not a checkpoint: it holds no dict")
        return state, storages

    def check_complete(self, storages: list[StorageRef]) -> None:
        keys = {storage.key for storage in storages}
        missing = sum(f"data/{key}" not in self._members for key in keys)
        if missing:
            raise InvalidCheckpoint(f"incomplete: {missing} of its {len(keys)} tensors are missing from the zip")
        for storage in storages:
            size = self._members[f"data/{storage.key}"].file_size
            if storage.kind in _DTYPES and size != storage.count * np.dtype(_DTYPES[storage.kind]).itemsize:
                raise InvalidCheckpoint("incomplete: a tensor's data is not of the size that the pickle gives")

    def read_all(self, keep: set[str]) -> dict[str, bytes]:
        """Check every member's CRC, and return the storages with these keys."""
        stored = {}
        for name in self._members:
            content = self._read(name)
            if name == "byteorder" and content != b"little":
                raise InvalidCheckpoint("unsupported: it was saved on a big-endian machine")
            if name.startswith("data/") and name[5:] in keep:
                stored[name[5:]] = content
        return stored

    def _read(self, name: str) -> bytes:
        return read_member(self._zip, self._members[name])


def _array(key: str, ref: TensorRef, content: bytes) -> np.ndarray:
    if ref.storage.kind not in _DTYPES:
        raise InvalidCheckpoint(f"unsupported: {key[:80]} is stored as {ref.storage.kind}")
    dtype = np.dtype(_DTYPES[ref.storage.kind])
    strides = [stride * dtype.itemsize for stride in ref.strides]
    end = ref.offset + sum((length - 1) * stride for length, stride in zip(ref.shape, ref.strides)) + 1
    if 0 not in ref.shape and end * dtype.itemsize > len(content):
        raise InvalidCheckpoint(f"corrupt: {key[:80]} reaches past its data")
    try:
        array = np.ndarray(ref.shape, dtype, content, ref.offset * dtype.itemsize, strides)
    except (ValueError, TypeError):
        raise InvalidCheckpoint(f"corrupt: {key[:80]} has an impossible shape") from None
    if ref.storage.kind == "BFloat16Storage":  # the upper half of a float32
        return np.asarray(array.astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array
