"""Keeps a project's code from changing its checkout."""

from __future__ import annotations

import builtins
import contextlib
import functools
import io
import os
import shutil
import threading
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

import torch

_REAL_OPEN = builtins.open
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_FROM_A_FOLDER = ("dir_fd", "src_dir_fd", "dst_dir_fd")  # with which a path does not start at the working folder


class Overlay:
    """Sends what a project writes into its checkouts to a scratch folder, from where it is also read back.

    A file that it deletes or renames stays in the checkout. Programs that it starts, and C libraries, are not covered.
    """

    def __init__(self, checkouts: Sequence[Path], scratch: Path) -> None:
        self._checkouts = tuple(f"{os.path.realpath(checkout)}{os.sep}" for checkout in checkouts)
        self._scratch = scratch
        self._thread: int | None = None  # another may be writing our results into a run in the checkout
        redirects: list[tuple[Callable[..., Any], Any, tuple[str, ...]]] = [
            (self._save, torch, ("save",)),
            (self._open_descriptor, os, ("open",)),
            (self._mkdir, os, ("mkdir",)),
            (self._look, os, ("stat", "listdir")),
            (self._change, os, ("chmod", "utime", "truncate")),
            (self._remove, os, ("remove", "unlink", "rmdir")),
            (self._remove, shutil, ("rmtree",)),
            (self._rename, os, ("rename", "replace")),
            (self._link, os, ("link", "symlink")),
        ]
        self._replacements = [(builtins, "open", self.open), (io, "open", self.open)]
        for redirect, owner, names in redirects:
            self._replacements += [(owner, name, self._guarded(redirect, getattr(owner, name))) for name in names]

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        originals = [(owner, name, getattr(owner, name)) for owner, name, _ in self._replacements]
        before, self._thread = self._thread, threading.get_ident()
        for replacement in self._replacements:
            setattr(*replacement)
        try:
            yield
        finally:
            self._thread = before
            for original in originals:
                setattr(*original)

    def open(self, file: Any, mode: str = "r", *given: Any, **named: Any) -> Any:
        if set(mode) & set("a+"):
            file = self._copied(file)
        else:
            file = self._written(file) if set(mode) & set("wx") else self._read(file)
        return _REAL_OPEN(file, mode, *given, **named)

    def _guarded(self, redirect: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def guarded(*given: Any, **named: Any) -> Any:
            if not given or any(named.get(key) is not None for key in _FROM_A_FOLDER):
                return real(*given, **named)
            return redirect(real, *given, **named)

        return guarded

    def _save(self, real: Callable[..., Any], saved: object, f: Any, *given: Any, **named: Any) -> None:
        real(saved, self._written(f), *given, **named)

    def _open_descriptor(self, real: Callable[..., Any], path: Any, flags: int, *given: Any, **named: Any) -> int:
        return real(self._copied(path) if flags & _WRITES else self._read(path), flags, *given, **named)

    def _mkdir(self, real: Callable[..., Any], path: Any, *given: Any, **named: Any) -> None:
        copy = self._in_scratch(path)
        if copy and not os.path.isdir(path):
            copy.mkdir(parents=True, exist_ok=True)
        else:
            real(path, *given, **named)

    def _look(self, real: Callable[..., Any], path: Any, **named: Any) -> Any:
        try:
            return real(path, **named)
        except FileNotFoundError:
            return real(self._in_scratch(path) or path, **named)

    def _change(self, real: Callable[..., Any], path: Any, *given: Any, **named: Any) -> None:
        real(self._copied(path), *given, **named)

    def _remove(self, real: Callable[..., Any], path: Any, *given: Any, **named: Any) -> None:
        copy = self._in_scratch(path)
        if not copy or copy.exists() or not os.path.exists(path):
            real(copy or path, *given, **named)

    def _rename(self, real: Callable[..., Any], old: Any, dst: Any, **named: Any) -> None:
        real(self._copied(old), self._written(dst), **named)

    def _link(self, real: Callable[..., Any], target: Any, dst: Any, *given: Any, **named: Any) -> None:
        real(self._read(target), self._written(dst), *given, **named)

    def _in_scratch(self, path: object) -> Path | None:
        """The place in the scratch folder of a path that lies in a checkout."""
        if self._thread != threading.get_ident() or not isinstance(path, (str, os.PathLike)):
            return None
        real = os.path.realpath(path)
        if real.startswith(str(self._scratch)) or not f"{real}{os.sep}".startswith(self._checkouts):
            return None
        return self._scratch / real.lstrip(os.sep)

    def _read(self, path: Any) -> Any:
        copy = self._in_scratch(path)
        return copy if copy and copy.is_file() else path

    def _written(self, path: Any) -> Any:
        copy = self._in_scratch(path)
        if copy:
            copy.parent.mkdir(parents=True, exist_ok=True)
        return copy or path

    def _copied(self, path: Any) -> Any:
        """As `_written`, for a change that starts from what the checkout has. Of a folder, that is only its name."""
        copy = self._written(path)
        if copy is not path and not copy.exists():
            if os.path.isdir(path):
                copy.mkdir()
            elif os.path.isfile(path):
                with _REAL_OPEN(path, "rb") as original:
                    copy.write_bytes(original.read())
        return copy
