"""Imports a checkout's modules apart from this process's own.

They are in `sys.modules` only while they are needed there. So a project's own rsl_rl never meets an installed one, and
two checkouts may both call their package legged_gym.
"""

from __future__ import annotations

import ast
import builtins
import collections.abc
import contextlib
import functools
import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any, Iterator, Mapping, Sequence

from isaac_eval.checkouts import syntax_tree
from isaac_eval.envs.project.running.absent import TRACKERS, Missing, gym_substitute, is_under
from isaac_eval.envs.project.running.packages import Packages


class _Loader(SourceFileLoader):
    """Gives a module the project's builtins."""

    def __init__(self, name: str, path: str, own_builtins: Mapping[str, object]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        super().exec_module(module)


class Importer:
    """The modules of some checkouts. `replaced` are builtins that they get in place of Python's.

    Unless it `keeps_trackers`, the project gets stand-ins for W&B and its kind.
    """

    def __init__(self, packages: Packages, replaced: Mapping[str, object], keeps_trackers: bool = False) -> None:
        self.packages = packages
        self.missing = Missing()
        self.builtins = {**vars(builtins), **replaced, "__import__": self._import}
        self._trackers = () if keeps_trackers else TRACKERS
        self._own = set(packages.homes)  # top-level names
        self._put_away: dict[str, ModuleType] = {}
        self._added_paths: list[str] = []
        self._is_in_place = False

    def modules(self) -> list[ModuleType]:
        """Those that have been imported so far."""
        loaded = sys.modules if self._is_in_place else self._put_away
        return [module for name, module in list(loaded.items()) if self.owns(name)]

    def owns(self, module: str) -> bool:
        return module.partition(".")[0] in self._own

    def load(self, name: str) -> ModuleType:
        with self.in_place(), self.missing.importing():
            return importlib.import_module(name)

    @contextlib.contextmanager
    def in_place(self) -> Iterator[None]:
        """Lets any code import the project's modules while the block runs, and writes no bytecode."""
        if self._is_in_place:
            yield
            return
        displaced, path, wrote_none = self._take_out(), list(sys.path), sys.dont_write_bytecode
        sys.modules.update(self._put_away)
        sys.path += self._added_paths
        sys.meta_path.insert(0, self)
        sys.dont_write_bytecode = self._is_in_place = True
        try:
            yield
        finally:
            sys.dont_write_bytecode, self._is_in_place = wrote_none, False
            sys.meta_path.remove(self)
            self._added_paths, sys.path[:] = [folder for folder in sys.path if folder not in path], path
            self._put_away = self._take_out()
            sys.modules.update(displaced)

    def _take_out(self) -> dict[str, ModuleType]:
        return {name: sys.modules.pop(name) for name in list(sys.modules) if self.owns(name)}

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if path is not None:
            spec = PathFinder.find_spec(name, path) if self.owns(name) else None
        else:
            spec = self._find_top_level(name)
        if not spec:
            return None
        self._own.add(name.partition(".")[0])
        if spec.origin is None:  # a folder with no __init__.py, which Python would look for again on sys.path
            spec.submodule_search_locations = list(spec.submodule_search_locations or ())
        elif isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.origin, self.builtins)
        return spec

    def _find_top_level(self, name: str) -> ModuleSpec | None:
        """A package of the project goes before an installed one. Any other file or folder of it goes after."""
        if name in self.packages.homes:
            return PathFinder.find_spec(name, [str(self.packages.homes[name])])
        for finder in sys.meta_path:
            spec = finder.find_spec(name, None) if finder is not self and hasattr(finder, "find_spec") else None
            if spec:  # which is the project's all the same if that has added a folder to sys.path
                return spec if spec.origin and Path(spec.origin).absolute() in self.packages.files else None
        specs = filter(None, (PathFinder.find_spec(name, [str(root)]) for root in self.packages.roots))
        # In rsl_rl/rsl_rl, the outer folder only holds the inner.
        return max(specs, key=lambda spec: (bool(spec.origin), len(str(spec.submodule_search_locations))), default=None)

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> object:
        """The project's `import` statement."""
        is_own = bool(level) or self.owns(name)
        if isinstance(fromlist, list) and not is_own:  # the call of an extension module, and no statement
            return builtins.__import__(name, globals, locals, fromlist, level)
        package = name.partition(".")[0]
        if not is_own and is_under(name if fromlist else package, self._trackers):
            return self.missing.stand_in(name if fromlist else package)
        try:
            with self.in_place() if is_own or name not in sys.modules else contextlib.nullcontext():
                module = builtins.__import__(name, globals, locals, fromlist, level)
        except (ImportError, OSError) as error:
            is_gone = isinstance(error, ModuleNotFoundError)
            if (is_own and not is_gone) or _is_guarded(sys._getframe(1)):
                raise
            return self._in_place_of(name, error, bool(fromlist), is_own)
        lacking = [each for each in fromlist or () if each != "*" and not is_own and not hasattr(module, each)]
        if not lacking or self.owns(name) or _is_guarded(sys._getframe(1)):
            return module
        if name == "collections":  # Python 3.10 left its abstract classes only there
            return SimpleNamespace(**{**vars(collections.abc), **vars(module)})
        gone = ImportError("the installed version lacks it")
        found = {each: getattr(module, each) for each in fromlist if each not in lacking}
        return SimpleNamespace(**found, **{each: self.missing.stand_in(f"{name}.{each}", gone) for each in lacking})

    def _in_place_of(self, name: str, error: Exception, has_fromlist: bool, is_own: bool) -> object:
        package = name.partition(".")[0]
        if name in ("gym", "gym.spaces"):
            with contextlib.suppress(ImportError):
                gym = gym_substitute(self.missing, error)
                return gym.spaces if has_fromlist and name != "gym" else gym
        if not has_fromlist and package in sys.modules:  # `import a.b` binds a
            return sys.modules[package]
        return self.missing.stand_in(name if has_fromlist else package, error, is_own)


def _is_guarded(frame: FrameType) -> bool:
    """Whether the statement that this frame runs stands in a `try`, so that its author has a way to do without."""
    return any(first <= frame.f_lineno <= last for first, last in _guarded_lines(frame.f_code.co_filename))


@functools.lru_cache(maxsize=None)
def _guarded_lines(file: str) -> list[tuple[int, int]]:
    nodes = ast.walk(syntax_tree(Path(file)))
    guards = (node for node in nodes if isinstance(node, ast.Try) and node.handlers)
    return [(node.lineno, node.body[-1].end_lineno or node.lineno) for node in guards]
