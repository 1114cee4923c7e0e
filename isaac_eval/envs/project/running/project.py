"""Runs a project's code so that it prints nothing, writes nothing into its checkout, and fails with a message."""

from __future__ import annotations

import builtins
import collections
import contextlib
import functools
import os
import re
import sys
import tempfile
import traceback
import warnings
from pathlib import Path
from typing import Any, Callable, Iterator, TypeVar

import torch

from isaac_eval.envs.project.running import surroundings
from isaac_eval.envs.project.running.importer import Importer
from isaac_eval.envs.project.running.overlay import Overlay
from isaac_eval.envs.project.running.packages import Packages
from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.terminal import short_path

Result = TypeVar("Result")

_NO_GPU = re.compile(r"cuda|nvidia", re.IGNORECASE)  # a torch that is built for CUDA misses "an NVIDIA driver"
_WRAP_IT = "Build the env, or a wrapper that passes this, in a function, and give task=module:function."
_MOST_REMEDIES = 3  # in one message
_SIGNS_OF_ABSENCE = (AttributeError, NameError, TypeError, ImportError)  # what a stand-in leads to, further on


class ProjectFailure(UsageError):
    """An exception in the project's own code."""


@functools.lru_cache(maxsize=None)
def project_in(source: tuple[str, ...]) -> Project:
    """The project in these checkouts. A process imports it once."""
    return Project(source)


class Project:
    """The code of some checkouts."""

    def __init__(self, source: tuple[str, ...]) -> None:
        self.source = source
        self.packages = Packages(source)
        self._scratch = tempfile.TemporaryDirectory(prefix="isaac-eval-")
        self.scratch = Path(self._scratch.name).resolve()
        self._overlay = Overlay(self.packages.checkouts, self.scratch)
        self.importer = Importer(self.packages, {"print": self._print, "open": self._overlay.open})
        self.folder = self.packages.checkouts[0]  # from which it finds files by relative paths
        self._printed: collections.deque[str] = collections.deque(maxlen=1)
        self._names_cuda = False  # whatever device it is given
        surroundings.restore_dropped_names()

    def look_for_cuda(self, task: object) -> None:
        """A task may name "cuda" only in a rare step, which cannot be tried again."""
        self._names_cuda |= surroundings.names_cuda(type(task), self.packages.files)

    def call(self, doing: str, function: Callable[[], Result], device: str = "cpu", **arguments: object) -> Result:
        """Calls code that imports or builds something. Its parsers of arguments give the device and `arguments`."""
        defaults = {**surroundings.device_arguments(device), "headless": True, **arguments}
        try:
            with self.running(doing, device), self._as_a_script(defaults):
                return function()
        except UsageError as failure:
            # A trial of its network passes on the cause as text.
            if self._names_cuda or device != "cpu" or not _NO_GPU.search(str(failure.__cause__ or failure)):
                raise
        self._names_cuda = True
        return self.call(doing, function, device, **arguments)

    @contextlib.contextmanager
    def running(self, doing: str, device: str) -> Iterator[None]:
        """For any call of the project's code. It is cheap enough for each step."""
        on_cpu = surroundings.without_cuda() if self._names_cuda and device == "cpu" else contextlib.nullcontext()
        try:
            # TorchScript would compile a function anew after a few calls, and then round differently.
            with self._overlay.active(), warnings.catch_warnings(), torch.jit.optimized_execution(False), on_cpu:
                warnings.simplefilter("ignore")
                yield
        except (UsageError, InvalidCheckpoint, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise ProjectFailure(self._explained(doing, error)) from error

    @contextlib.contextmanager
    def _as_a_script(self, defaults: dict[str, object]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.importer.in_place())
            stack.enter_context(surroundings.replaced(sys, "argv", ["play.py"]))
            stack.enter_context(surroundings.argument_defaults(defaults, is_typed=False))
            stack.enter_context(surroundings.loading_as_before())
            # Tasks turn these off for the whole process.
            for switch in (torch._C._jit_set_profiling_mode, torch._C._jit_set_profiling_executor):
                stack.callback(switch, switch(False))
            stack.callback(os.chdir, os.getcwd())
            os.chdir(self.folder)
            yield

    def _print(self, *values: object, file: Any = None, **options: Any) -> None:
        if file in (None, sys.stdout, sys.stderr):
            self._printed.extend(value for value in values[:1] if isinstance(value, str))
        else:
            builtins.print(*values, file=file, **options)

    def _explained(self, doing: str, error: BaseException) -> str:
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if Path(each.filename) in self.packages.files
        ]
        place = f", in {short_path(frames[-1].filename)}, line {frames[-1].lineno}" if frames else ""
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        if isinstance(error, SystemExit):
            cause = " ".join(("it exits.", *(f"It last printed: {line.strip()[:200]}" for line in self._printed)))
        if isinstance(error, TypeError) and "required positional argument" in cause:  # a fork's has grown
            return f"The project's code fails {doing}{place}: {cause}. {_WRAP_IT}"
        remedies = list(self.importer.missing.remedies)[:_MOST_REMEDIES] if isinstance(error, _SIGNS_OF_ABSENCE) else []
        missing = f" A missing import may be the cause. {' '.join(remedies)}" if remedies else ""
        return f"The project's code fails {doing}{place}: {cause.rstrip('.')}.{missing}"
