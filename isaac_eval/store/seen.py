"""Which weights each file holds, so that a restart need not read them all again. A cache: deleting it is safe."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path
from typing import Collection, NamedTuple

from isaac_eval.store.files import JsonLines, encode_json, write_bytes

_SLACK_LINES = 100


class Signature(NamedTuple):
    """Tells one version of a file from the next. The change time catches a copy that keeps the old mtime."""

    size: int
    modified_ns: int
    changed_ns: int


def signature_of(path: str | Path) -> Signature | None:
    """The signature of this file as it is now. None unless it is a regular file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Signature(status.st_size, status.st_mtime_ns, status.st_ctime_ns) if stat.S_ISREG(status.st_mode) else None


class SeenFiles:
    """The entries of seen.jsonl. Paths inside `root` are stored relative to it, so that a run can be moved."""

    def __init__(self, path: Path, root: Path) -> None:
        self._root = os.path.join(root, "")
        self._file = JsonLines(path)
        self.entries: dict[str, tuple[Signature, str]] = {}  # path -> (its version, the weights in it)
        self._lines = 0
        for line in self._file.read_new():
            self._lines += 1
            with contextlib.suppress(KeyError, TypeError):
                self.entries[os.path.join(self._root, line["path"])] = (Signature(*line["signature"]), line["weights"])
        self._compact_at = len(self.entries) + _SLACK_LINES

    def add(self, path: str, signature: Signature, weights: str) -> None:
        self.entries[path] = (signature, weights)
        self._lines += 1
        with contextlib.suppress(OSError):
            self._file.append(self._line(path), durable=False)
            if self._lines > self._compact_at:
                self._compact()

    def _compact(self) -> None:
        """Forget the files that are gone, and the older versions of the others."""
        self.entries = {path: entry for path, entry in self.entries.items() if os.path.exists(path)}
        write_bytes(self._file.path, b"".join(encode_json(self._line(path)) for path in self.entries), durable=False)
        self._lines = len(self.entries)
        self._compact_at = 2 * self._lines + _SLACK_LINES

    def locate(self, wanted: Collection[str]) -> dict[str, Path]:
        """For each of these weights that a file still holds, that file."""
        return {
            weights: Path(path)
            for path, (signature, weights) in self.entries.items()
            if weights in wanted and signature_of(path) == signature
        }

    def _line(self, path: str) -> dict[str, object]:
        signature, weights = self.entries[path]
        stored = path[len(self._root) :] if path.startswith(self._root) else path
        return {"path": stored, "signature": list(signature), "weights": weights}
