"""What code that was written for Isaac Gym's day expects around it: an older NumPy, a command line, and a GPU."""

from __future__ import annotations

import argparse
import ast
import contextlib
import functools
import inspect
from pathlib import Path
from typing import Any, Callable, Collection, ContextManager, Iterator, Mapping, NoReturn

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


def restore_dropped_names() -> None:
    """Gives NumPy back the names that it has dropped since 1.23, and SciPy its interp2d. None that works is changed."""
    from scipy import interpolate

    def interp2d(x: Any, y: Any, z: Any, kind: str = "linear") -> Callable[[Any, Any], Any]:
        degree = {"linear": 1, "cubic": 3, "quintic": 5}[kind]
        spline = interpolate.RectBivariateSpline(y, x, z, kx=degree, ky=degree)
        return lambda x, y: spline(y, x)

    vars(np).update({name: value for name, value in _NUMPY_ALIASES.items() if name not in vars(np)})
    # Copies of terrain_utils use it on a grid. Since SciPy 1.14 it is a class that only raises.
    if not callable(vars(getattr(interpolate, "interp2d", object)).get("__call__")):
        interpolate.interp2d = interp2d


def names_cuda(kind: type, files: Collection[Path]) -> bool:
    """Whether a class, or a base of it in these files, gives "cuda" to a call. Most only have it as a default."""
    methods = (each for base in kind.__mro__ for each in vars(base).values() if inspect.isfunction(each))
    return any(map(_calls_cuda, {Path(each.__code__.co_filename) for each in methods}.intersection(files)))


@functools.lru_cache(maxsize=None)
def _calls_cuda(file: Path) -> bool:
    text = file.read_bytes()
    calls = (node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)) if b"cuda" in text else ()
    for call in calls:
        given = (*call.args, *(keyword.value for keyword in call.keywords))
        values = [each.value for each in given if isinstance(each, ast.Constant)]
        if getattr(call.func, "attr", "") == "cuda" or any(_on_cpu(value) is not value for value in values):
            return True
    return False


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


@contextlib.contextmanager
def without_cuda() -> Iterator[None]:
    """Keeps on the CPU what a project puts on "cuda" by that name, and lets it choose or wait for no GPU."""
    load = torch.jit.load

    def loaded(file: Any, map_location: Any = None, *given: Any, **named: Any) -> Any:
        return load(file, "cpu", *given, **named)

    with contextlib.ExitStack() as stack:
        stack.enter_context(_OnCpu())
        stack.enter_context(replaced(torch.jit, "load", loaded))
        for name in ("set_device", "synchronize"):
            stack.enter_context(replaced(torch.cuda, name, lambda *given, **named: None))
        for name in ("FloatTensor", "LongTensor", "IntTensor", "BoolTensor"):
            stack.enter_context(replaced(torch.cuda, name, getattr(torch, name)))
        yield


class _OnCpu(TorchFunctionMode):
    """Gives each operation the CPU in the place of "cuda"."""

    def __torch_function__(self, function: Any, types: Any, given: Any = (), named: Any = None) -> Any:
        if function is torch.Tensor.cuda:
            return given[0]
        return function(*map(_on_cpu, given), **{key: _on_cpu(value) for key, value in (named or {}).items()})


def _on_cpu(value: object) -> object:
    return "cpu" if isinstance(value, (str, torch.device)) and str(value).partition(":")[0] == "cuda" else value
