"""Appends to results.jsonl, the record that every other output derives from."""

from __future__ import annotations

import logging
import os
from collections import deque

from isaac_eval.store.files import JsonLines, encode_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import Result
from isaac_eval.store.seen import signature_of

log = logging.getLogger(__name__)

_MAX_UNWRITTEN = 1000


class ResultsWriter:
    """Writes each result once. What a full disk refuses is held in memory, and written when there is room again."""

    def __init__(self, out: OutFolder) -> None:
        self._file = JsonLines(out.results)
        self._file.mend()
        self._unwritten: deque[Result] = deque()
        self._begun: Result | None = None  # the last that was handed to the file
        self._failing = False
        self._size = self._size_now()
        self._was_changed = False

    @property
    def is_overflowing(self) -> bool:
        return len(self._unwritten) >= _MAX_UNWRITTEN and not self.flush()

    def is_intact(self) -> bool:
        """Whether nobody else has deleted or rewritten the file. Its last newline alone does not count."""
        self._was_changed |= abs(self._size_now() - self._size) > 1
        return not self._was_changed

    def _size_now(self) -> int:
        signature = signature_of(self._file.path)
        return signature.size if signature else 0

    def append(self, result: Result) -> None:
        self._unwritten.append(result)
        self.flush()

    def _write_first(self) -> None:
        """Moves the oldest result that is held to the file. Ctrl-C may come between any two of these lines."""
        result = self._unwritten[0]
        if result is not self._begun or not self._file_ends_with(result):
            self.is_intact()
            self._begun = result
            self._file.append(result)
        self._size = self._size_now()
        self._unwritten.popleft()

    def _file_ends_with(self, result: Result) -> bool:
        line = encode_json(result)
        if self._size_now() < len(line):
            return False
        with self._file.path.open("rb") as file:
            file.seek(-len(line), os.SEEK_END)
            return file.read() == line

    def flush(self) -> bool:
        """Writes what is held in memory. True if every result is then on disk."""
        try:
            while self._unwritten:
                self._write_first()
        except OSError as error:
            if not self._failing:
                log.error(
                    "Cannot write %s: %s. Scores are held in memory until you make room.",
                    self._file.path,
                    error.strerror,
                )
        self._failing = bool(self._unwritten)
        return not self._failing
