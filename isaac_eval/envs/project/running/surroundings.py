"""What code that was written for Isaac Gym's day expects around it: an older NumPy, a command line, and a GPU."""

from __future__ import annotations

import argparse
import builtins
import contextlib
import functools
import io
import os
import threading
from pathlib import Path
from typing import Any, Callable, ContextManager, Iterator, Mapping, NoReturn, Sequence

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from isaac_eval.errors import UsageError

_NUMPY_ALIASES = {
    **{"float": float, "int": int, "bool": bool, "object": object, "str": str, "complex": complex, "long": int},
    **{"Inf": np.inf, "Infinity": np.inf, "PINF": np.inf, "NINF": -np.inf, "NaN": np.nan, "NAN": np.nan},
    **{"float_": np.float64, "complex_": np.complex128, "round_": np.round, "product": np.prod, "mat": np.asmatrix},
    **{"alltrue": np.all, "sometrue": np.any, "cumproduct": np.cumprod, "row_stack": np.vstack},
}
NAMES_CUDA = rb"""\.cuda\(\)|(device\s*=\s*|\.to\(|torch\.device\()["']cuda"""  # in a project's text
_OPEN = builtins.open


def restore_numpy_aliases() -> None:
    """Gives NumPy back the names that it has dropped since 1.23. None that it has is changed."""
    vars(np).update({name: value for name, value in _NUMPY_ALIASES.items() if name not in vars(np)})


@contextlib.contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    """Sets an attribute for as long as the block runs."""
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def loading_as_before() -> ContextManager[None]:
    """torch.load takes any pickle, as up to torch 2.5, and needs no GPU. It is for the project's own files."""
    place = None if torch.cuda.is_available() else "cpu"
    load = torch.load

    def loaded(file: Any, map_location: Any = None, *given: Any, **named: Any) -> Any:
        return load(file, place or map_location, *given, **{"weights_only": False, **named})

    return replaced(torch, "load", loaded)


def device_arguments(device: str) -> dict[str, object]:
    """The arguments by which Isaac Gym's parser and legged_gym's put everything on one device."""
    kind, _, index = device.partition(":")
    named: dict[str, object] = dict.fromkeys(("device", "sim_device", "rl_device"), device)
    return {**named, "pipeline": "cpu" if kind == "cpu" else "gpu", "graphics_device_id": int(index or 0)}


@contextlib.contextmanager
def argument_defaults(defaults: Mapping[str, object], is_typed: bool) -> Iterator[None]:
    """Every parser of arguments has these defaults, as far as it knows their names. Each fork has a parser of its own.

    Unless a command line `is_typed`, no argument is required.
    """
    parse = argparse.ArgumentParser.parse_known_args

    def with_defaults(parser: argparse.ArgumentParser, *given: Any, **named: Any) -> Any:
        for action in parser._actions:
            action.required = action.required and is_typed
            action.default = defaults.get(action.dest, action.default)
        return parse(parser, *given, **named)

    def refuse(parser: argparse.ArgumentParser, message: str) -> NoReturn:
        raise UsageError(f"The project's parser of arguments says: {message}. Build its env with task=module:function.")

    with contextlib.ExitStack() as stack:
        stack.enter_context(replaced(argparse.ArgumentParser, "parse_known_args", with_defaults))
        if not is_typed:
            stack.enter_context(replaced(argparse.ArgumentParser, "error", refuse))
        yield


class WithoutCuda(TorchFunctionMode):
    """Keeps on the CPU what a project puts on "cuda" by that name."""

    def __torch_function__(self, function: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        if function is torch.Tensor.cuda:
            return given[0]
        return function(*map(_on_cpu, given), **{key: _on_cpu(value) for key, value in (named or {}).items()})


def _on_cpu(value: object) -> object:
    return "cpu" if isinstance(value, (str, torch.device)) and str(value).partition(":")[0] == "cuda" else value


class Overlay:
    """Sends what a project writes into its checkouts to a scratch folder, from where it is also read back."""

    def __init__(self, checkouts: Sequence[Path], scratch: Path) -> None:
        self._checkouts = [f"{os.path.realpath(checkout)}{os.sep}" for checkout in checkouts]
        self._scratch = scratch
        self._thread: int | None = None  # another may be writing our results into a run in the checkout
        self._replacements = [
            (builtins, "open", self.open),
            (io, "open", self.open),
            (torch, "save", self._redirecting(torch.save, 1)),
            (os, "mkdir", self._mkdir),
            (os, "stat", self._stat),
            *((os, name, self._redirecting(getattr(os, name), 0)) for name in ("chmod", "utime", "remove", "unlink")),
        ]
        self._real_mkdir, self._real_stat = os.mkdir, os.stat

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
        twin = self._twin(file)
        if twin and (twin.is_file() or set(mode) & set("wax+")):
            file = self._prepared(twin)
        return _OPEN(file, mode, *given, **named)

    def _mkdir(self, path: Any, *given: Any, **named: Any) -> None:
        twin = self._twin(path)
        if twin and not os.path.isdir(path):
            self._prepared(twin / "any")
        else:
            self._real_mkdir(path, *given, **named)

    def _stat(self, path: Any, **named: Any) -> os.stat_result:
        try:
            return self._real_stat(path, **named)
        except FileNotFoundError:
            return self._real_stat(self._twin(path) or path, **named)

    def _redirecting(self, function: Callable[..., Any], position: int) -> Callable[..., Any]:
        @functools.wraps(function)
        def redirected(*given: Any, **named: Any) -> Any:
            twin = self._twin(given[position]) if len(given) > position and "dir_fd" not in named else None
            if twin:
                given = (*given[:position], self._prepared(twin), *given[position + 1 :])
            return function(*given, **named)

        return redirected

    def _twin(self, path: object) -> Path | None:
        """The place in the scratch folder of a path that lies in a checkout."""
        if self._thread != threading.get_ident() or not isinstance(path, (str, os.PathLike)):
            return None
        real = os.path.realpath(path)
        if real.startswith(str(self._scratch)) or not real.startswith(tuple(self._checkouts)):
            return None
        return self._scratch / real.lstrip(os.sep)

    def _prepared(self, twin: Path) -> Path:
        twin.parent.mkdir(parents=True, exist_ok=True)
        return twin
