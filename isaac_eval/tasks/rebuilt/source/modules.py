"""Imports a project's modules with its simulator absent, and apart from Python's own modules.

A package's `__init__` is never run, since it usually imports the whole simulator: a name is traced through it to the
module that defines it. A statement that fails leaves its names absent, which matters only if a term uses one.
Nothing is written, not even a `__pycache__`.
"""

from __future__ import annotations

import builtins
import dataclasses
import importlib.util
import re
import sys
import types
import typing
from pathlib import Path
from typing import Any, Callable, Mapping, NoReturn, Sequence

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.source.files import STAR, Statement, path_of, root_of, split_name, statements_of

_SIMULATORS = re.compile(r"(isaaclab\w*|omni|isaacsim|mjlab|pxr|carb|warp|mujoco_warp|newton)(\.|$)")
# The parts of a simulator that are plain functions. A checkout that holds the simulator has them in its own version.
_PLAIN_PARTS = re.compile(r".*(\.mdp|[._]tasks|\.utils)(\.|$)")
# dataclasses looks a class's annotations up in its module, so the source's classes all claim to be from this one.
_HOME = types.ModuleType("isaac_eval_source")
vars(_HOME).update(typing=typing, ClassVar=typing.ClassVar, dataclasses=dataclasses, InitVar=dataclasses.InitVar)

# Takes a module of the simulator and a name in it. Gives what stands in for that, or None.
StandIns = Callable[[str, str], object]


class Module:
    """A module as the source's code sees it, or a name that is absent. Any use of an absent one is refused."""

    __slots__ = ("_isaac_eval",)

    def __init__(self, loaded: _Loaded) -> None:
        object.__setattr__(self, "_isaac_eval", loaded)

    def __getattr__(self, name: str) -> Any:
        return self._isaac_eval.lookup(name)

    def __setattr__(self, name: str, value: object) -> None:
        self._isaac_eval.namespace[name] = value

    def __repr__(self) -> str:
        return self._isaac_eval.name

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise UsageError(self._isaac_eval.why_absent())

    __call__ = __bool__ = __iter__ = __getitem__ = __float__ = __mro_entries__ = __instancecheck__ = _refuse
    __eq__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _refuse
    __hash__ = object.__hash__


class Modules:
    """One set of a project's modules. Two sets share no state.

    `fixed` gives what always stands in for a name of the simulator, and `spare` what does where no checkout has it.
    """

    def __init__(self, checkouts: Sequence[str], fixed: Mapping[str, object], spare: StandIns) -> None:
        self._checkouts, self.fixed, self.spare = tuple(checkouts), fixed, spare
        self._roots: dict[str, Path] = {}  # of each top-level package
        self._loaded: dict[str, _Loaded] = {}
        sys.modules.setdefault(_HOME.__name__, _HOME)

    def find(self, function: str) -> Any:
        """The function or class of this saved name. Raises UsageError with a clause that says why there is none."""
        module, name = split_name(function)
        if not all(part.isidentifier() for part in (*module.split("."), name)):
            raise UsageError(
                "it is a lambda, of which the run has saved no module" if "lambda" in function else "it has no module"
            )
        if not self._checkouts:  # then a run's folder can name nothing but our own terms
            if found := self.spare(module, name) if ".mdp" in module else None:
                return found
            raise UsageError("it is the project's own, and no source= is named")
        if not _SIMULATORS.match(module) and (root := root_of(module, self._checkouts)):
            self._roots.setdefault(module.partition(".")[0], root)
        loaded = self.loaded(module) if self.has(module) else None
        if not (loaded and loaded.defines(name)):
            raise UsageError(
                f"{loaded.path} defines no {name}" if loaded and loaded.path else f"source= has no {module}"
            )
        if isinstance(found := loaded.lookup(name), Module):
            raise UsageError(found._isaac_eval.why_absent())
        return found

    def loaded(self, name: str) -> _Loaded:
        if name not in self._loaded:
            self._loaded[name] = _Loaded(self, name, self._path(name))
        return self._loaded[name]

    def namespaces(self) -> dict[str, dict[str, Any]]:
        """The globals of each module that has been loaded."""
        return {name: loaded.namespace for name, loaded in self._loaded.items()}

    def _path(self, name: str) -> Path | None:
        if _SIMULATORS.match(name):
            root = root_of(name, self._checkouts) if _PLAIN_PARTS.match(name) else None
        else:
            root = self._roots.get(name.partition(".")[0])
        return path_of(name, root) if root else None

    def is_own(self, name: str) -> bool:
        """Whether this module is the project's or its simulator's, and so is not for Python to import."""
        top = name.partition(".")[0]
        if _SIMULATORS.match(name) or top in self._roots:
            return True
        if top in getattr(sys, "stdlib_module_names", ()) or top in ("torch", "numpy"):
            return False
        root = root_of(name, self._checkouts)
        is_package = root and (root / top / "__init__.py").is_file() and not (root / "__init__.py").is_file()
        if root and (is_package or not (top in sys.modules or importlib.util.find_spec(top))):
            self._roots[top] = root
        return top in self._roots

    def has(self, name: str) -> bool:
        return bool(_SIMULATORS.match(name) or self._path(name))


class _Loaded:
    """A module's names. A plain module is run whole at first use, and a package only as far as a name needs."""

    def __init__(self, modules: Modules, name: str, path: Path | None, cause: str = "") -> None:
        self._modules, self.name, self.path, self._cause = modules, name, path, cause
        self._is_package = bool(path and path.is_dir())
        self._is_simulators = bool(_SIMULATORS.match(name)) and not cause
        self._package = name if self._is_package else name.rpartition(".")[0]
        self._has_run: set[Statement] = set()
        self._asked: set[str] = set()  # the names that are being looked for, since modules import each other
        own = {"__import__": self._import, STAR: self._import_all}
        self.namespace: dict[str, Any] = {
            "__name__": _HOME.__name__,
            "__file__": str(path / "__init__.py" if path and self._is_package else path),
            "__builtins__": {**vars(builtins), **own},
        }

    @property
    def _statements(self) -> list[Statement]:
        return statements_of(self.path) if self.path else []

    def why_absent(self) -> str:
        return f"it uses {self.name}, {self._cause or 'for which nothing stands in here'}"

    def defines(self, name: str) -> bool:
        """Whether it has this name, as far as reading it shows."""
        if self._is_simulators and (name in self._modules.fixed or self._modules.spare(self.name, name) is not None):
            return True
        return any(name in each.binds for each in self._statements) or bool(self._star_with(name))

    def _exports(self, name: str) -> bool:
        listed = next((each.exported for each in self._statements if each.exported is not None), None)
        return (not name.startswith("_") if listed is None else name in listed) and self.defines(name)

    def _star_with(self, name: str, after: int = 0) -> _Loaded | None:
        """The last of the modules that it imports whole, from that statement on, which has this name."""
        if name in self._asked:
            return None
        self._asked.add(name)
        try:
            names = [self._absolute(*star) for each in self._statements[after:] for star in each.stars]
            others = (self._modules.loaded(each) for each in reversed(names) if self._modules.is_own(each))
            return next((other for other in others if other._exports(name)), None)
        finally:
            self._asked.discard(name)

    def lookup(self, name: str) -> Any:
        if name.startswith("__") and name.endswith("__"):
            raise AttributeError(name)
        if self._cause:
            raise UsageError(self.why_absent())
        if self._is_simulators and name in self._modules.fixed:
            return self._modules.fixed[name]
        if not self._is_package and not self._has_run:
            self._run_all()
        if name not in self.namespace:
            self._trace(name)
        if name in self.namespace:
            return self.namespace[name]
        if self._is_simulators and (spare := self._modules.spare(self.name, name)) is not None:
            return spare
        if self._modules.has(f"{self.name}.{name}"):
            return Module(self._modules.loaded(f"{self.name}.{name}"))
        raise AttributeError(f"{self.name} has no {name}")

    def _run_all(self) -> None:
        for statement in self._statements:
            self._run(statement)

    def _trace(self, name: str) -> None:
        """Binds a name by running only the statements that it depends on."""
        binding = [index for index, each in enumerate(self._statements) if name in each.binds]
        if other := self._star_with(name, max(binding, default=0)):
            self.namespace[name] = other.lookup(name)
            return
        for statement in (self._statements[index] for index in binding if self._is_package):
            if statement not in self._has_run:
                self._run(statement, sorted(statement.reads - statement.binds))

    def _run(self, statement: Statement, needed: Sequence[str] = ()) -> None:
        self._has_run.add(statement)
        try:
            for name in needed:
                if name not in self.namespace:
                    self._trace(name)
            exec(statement.code, self.namespace)
        except (Exception, SystemExit) as error:
            cause = f"which line {statement.line} of {statement.path.name} fails to define: {error}"
            self.namespace.update({name: Module(_Loaded(self._modules, name, None, cause)) for name in statement.binds})

    def _absolute(self, name: str, level: int) -> str:
        return importlib.util.resolve_name("." * level + name, self._package) if level else name

    def _import(self, name: str, _: Any = None, __: Any = None, fromlist: Any = (), level: int = 0) -> object:
        """Takes the place of `__import__` in the module's code."""
        name = self._absolute(name, level)
        if not self._modules.is_own(name):
            return builtins.__import__(name, fromlist=fromlist)
        if not self._modules.has(name):
            raise ModuleNotFoundError(f"source= has no module {name}")
        return Module(self._modules.loaded(name if fromlist else name.partition(".")[0]))

    def _import_all(self, name: str, level: int) -> None:
        """Takes the place of `from name import *`. Of the project's modules, it loads only what this one mentions."""
        module = self._import(name, fromlist=("*",), level=level)
        for wanted in sorted({each for statement in self._statements for each in statement.reads}):
            if isinstance(module, Module):
                is_exported = module._isaac_eval._exports(wanted)
            else:
                is_exported = wanted in getattr(module, "__all__", vars(module)) and not wanted.startswith("_")
            if is_exported and (value := getattr(module, wanted, module)) is not module:  # it may be half imported
                self.namespace[wanted] = value
