"""Imports the modules that the user names, which may lie in the working folder.

That folder never joins `sys.path`. It may be a stranger's run, where a `wandb.py` would answer any library's optional
import. A module there is found only if the user named it, or if one that was found there asks for it.
"""

from __future__ import annotations

import importlib
import os
import re
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType
from typing import Iterable

from isaac_eval.errors import UsageError


class _WorkingFolderFinder:
    """The last of Python's finders, so that what is installed comes first."""

    def __init__(self) -> None:
        self.named: dict[str, str] = {}  # a top-level module -> the folder to look for it in
        self._found: dict[str, str] = {}  # the same, for those that were there

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None:  # a package finds its own modules
            return None
        folder = self.named.get(name) or self._found.get(_importer()) or self._folder_that_registers(name)
        spec = PathFinder.find_spec(name, [folder]) if folder else None
        if spec and folder:
            self._found[name] = folder
            if spec.origin is None:  # a folder with no __init__.py, which Python would look for again on sys.path
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        return spec

    def _folder_that_registers(self, name: str) -> str | None:
        """Gymnasium and Isaac Lab import an entry point, "module:Class", on behalf of the module that registers it."""
        entry_point = re.compile(rf"""["']{re.escape(name)}(\.[\w.]+)?:[\w.]+["']""".encode())
        for loaded, module in list(sys.modules.items()):
            folder = self._found.get(loaded.partition(".")[0])
            file = folder and getattr(module, "__file__", None)
            if file and os.path.isfile(file) and entry_point.search(Path(file).read_bytes()):
                return folder
        return None


def _importer() -> str:
    """The top-level package whose code is importing."""
    frame: FrameType | None = sys._getframe()
    while frame:
        name = str(frame.f_globals.get("__name__"))
        if name != __name__ and not name.startswith(("importlib", "_frozen_importlib")):
            return name.partition(".")[0]
        frame = frame.f_back
    return ""


_FINDER = _WorkingFolderFinder()


def allow_modules(names: Iterable[str]) -> None:
    """Lets these be found in the working folder, and imports none of them."""
    for name in names:
        _FINDER.named[name.partition(".")[0]] = os.getcwd()
        if _FINDER not in sys.meta_path:
            sys.meta_path.append(_FINDER)


def are_any_named() -> bool:
    """Whether the user has named a module for this process to import."""
    return bool(_FINDER.named)


def import_modules(names: Iterable[str]) -> None:
    """Imports the modules of `imports=`."""
    for name in names:
        allow_modules([name])
        try:
            importlib.import_module(name)
        except (ImportError, ValueError, TypeError) as error:
            raise UsageError(
                f"Cannot import {name}, named in imports=: {error}. Give a module's name without .py, "
                "and run from its folder or put that on PYTHONPATH."
            ) from error
