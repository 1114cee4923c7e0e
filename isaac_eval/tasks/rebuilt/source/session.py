"""A project's code as one rollout has it: its modules, its env, and its terms with whatever state they keep."""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import itertools
import os
import traceback
from collections import deque
from typing import Any, Callable, Iterator, Mapping, NamedTuple, TypeVar

import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.source.configs import Config, as_config, entities_in
from isaac_eval.tasks.rebuilt.source.contacts import ContactLog
from isaac_eval.tasks.rebuilt.source.env import REAL_ATTRIBUTES, Env
from isaac_eval.tasks.rebuilt.source.stand_ins import project_modules
from isaac_eval.tasks.rebuilt.source.world import StandIn, World
from isaac_eval.tasks.rebuilt.source.writers import writers_of
from isaac_eval.trees import Tree

Result = TypeVar("Result")
_STATE_DEPTH = 3  # how far into a term's attributes its tensors are looked for


class Entry(NamedTuple):
    """A saved term that is run from the source."""

    kind: str  # observation, termination, reward, or an event's mode: startup or reset
    name: str
    function: str
    saved: Tree  # with its `params`

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.name

    def __str__(self) -> str:
        return f"{'event' if self.kind in ('startup', 'reset') else self.kind} {self.name}"


class Refusal(UsageError):
    """A term cannot be run. `clause` says why."""

    def __init__(self, entry: Entry, clause: str) -> None:
        self.clause = clause.rstrip(".")
        super().__init__(
            f"The {entry}, {entry.function}, cannot be run: {self.clause}. Write it with isaac_eval.register_term, as "
            "docs/task-file.md shows."
        )


class Session:
    """Makes and calls terms as their tool's managers do."""

    def __init__(
        self, world: World, checkouts: tuple[str, ...], logs: Mapping[str, ContactLog], earlier: Tensor
    ) -> None:
        self._world, self._checkouts = world, checkouts
        world.stored.clear()
        world.forget()
        self._modules = project_modules(checkouts, world.saved.tool, world.math)
        self.env = Env(world, logs, earlier, self._modules.find)
        self._made: dict[tuple[str, str], tuple[Any, Config]] = {}
        self.sought: set[str] = set()  # attributes of the env that terms have asked for in vain, or have set

    def _make(self, entry: Entry) -> tuple[Any, Config]:
        """The function, or the object if it is a class, with its parameters."""
        function = self._modules.find(entry.function)
        cfg = as_config({**entry.saved, "func": entry.function, "params": entry.saved.get("params") or {}})
        if self._world.is_lab_3:  # which resolves a default SceneEntityCfg too
            signature = inspect.signature(function.__call__ if isinstance(function, type) else function)
            for name, parameter in signature.parameters.items():
                if parameter.default is not parameter.empty:
                    cfg.params.setdefault(name, copy.deepcopy(parameter.default))
        for entity in entities_in(cfg.params):
            entity.resolve(self.env.scene)
        cfg.func = function(cfg=cfg, env=self.env) if isinstance(function, type) else function
        return cfg.func, cfg.params

    def _term(self, entry: Entry) -> tuple[Any, Config]:
        if entry.key not in self._made:
            self._made[entry.key] = self._guarded(entry, lambda: self._make(entry))
        return self._made[entry.key]

    def call(self, entry: Entry, *arguments: object) -> Any:
        function, params = self._term(entry)
        return self._guarded(entry, lambda: function(self.env, *arguments, **params))

    def reset(self, entry: Entry, envs: Tensor) -> None:
        """Tells a term that is a class that the envs of these indices start an episode."""
        if reset := getattr(self._term(entry)[0], "reset", None):
            self._guarded(entry, lambda: reset(env_ids=envs))

    def commands(self) -> Iterator[tuple[Entry, Any]]:
        """The further commands that terms have asked for."""
        manager = self.env.command_manager
        for name, term in list(manager.further.items()):
            yield Entry("command", name, manager.cfg[name].class_type, {}), term

    def reset_commands(self, envs: Tensor) -> None:
        for entry, command in self.commands():
            self._guarded(entry, functools.partial(command.reset, env_ids=envs))

    def compute_commands(self, seconds: float) -> None:
        for entry, command in self.commands():
            self._guarded(entry, functools.partial(command.compute, seconds))

    def _guarded(self, entry: Entry, work: Callable[[], Result]) -> Result:
        """Raises Refusal if the work fails, or if it falls back on something else for want of an answer."""
        world = self._world
        world.missed.clear()
        try:
            result = work()
        except (Exception, SystemExit) as error:
            raise Refusal(entry, self._unanswered() or self._described(error)) from error
        if clause := self._unanswered():
            raise Refusal(entry, clause)
        return result

    def _unanswered(self) -> str:
        """What was asked for, had an answer in training, and has none here."""
        self.sought.update(name for owner, name in self._world.missed if owner is self.env)
        for owner, name in self._world.missed:
            if name in vars(owner):  # the term has made it itself
                continue
            if owner is not self.env or name in REAL_ATTRIBUTES:
                return f"it reads {owner._title}.{name}, which has no answer here"
            if writers := writers_of(name, self._checkouts):
                return f"it reads env.{name}, which only the project's {writers[0].name} sets"
        return ""

    def _described(self, error: BaseException) -> str:
        """The error, with its last place in the project's code."""
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith(self._checkouts)
        ]
        place = f" (line {frames[-1].lineno} of {os.path.basename(frames[-1].filename)})" if frames else ""
        cause = str(error) if isinstance(error, UsageError) else f"it raises {type(error).__name__}: {error}"
        return " ".join(cause.rstrip(".").split()) + place

    @contextlib.contextmanager
    def only_for(self, envs: Tensor) -> Iterator[None]:
        """Undoes what the terms change meanwhile in the other envs' rows, and in counters that all envs share."""
        before = {path: tensor.clone() for path, tensor in self._state()}
        numbers = [
            (place, name, value)
            for place in (vars(self.env), *self._objects().values(), *self._modules.namespaces().values())
            for name, value in place.items()
            if type(value) in (int, float)
        ]
        yield
        for path, tensor in self._state():
            if path in before and before[path].shape == tensor.shape and not torch.equal(before[path], tensor):
                tensor[~envs] = before[path][~envs].to(tensor.dtype)
        for place, name, value in numbers:
            place[name] = value

    def _objects(self) -> dict[tuple[str, str], dict[str, Any]]:
        return {key: vars(made) for key, (made, _) in self._made.items() if hasattr(made, "__dict__")}

    def _state(self) -> Iterator[tuple[tuple[object, ...], Tensor]]:
        """Each tensor with a row for each env that the terms keep, with where it lies."""
        kept = {(id(owner), name): vars(owner).get(name) for owner, name in self._world.stored}
        shared = {
            ("global", module, name): value
            for module, namespace in self._modules.namespaces().items()
            for name, value in namespace.items()
            if isinstance(value, (Tensor, dict, list, deque)) and not name.startswith("__")
        }
        places = (kept, self._objects(), shared, self.env.extras)
        return itertools.chain.from_iterable(self._tensors_in(place, ()) for place in places)

    def _tensors_in(self, value: object, path: tuple[object, ...]) -> Iterator[tuple[tuple[object, ...], Tensor]]:
        if isinstance(value, Tensor):
            if value.shape[:1] == (self.env.num_envs,):
                yield path, value
        elif len(path) <= _STATE_DEPTH and not isinstance(value, (StandIn, Config)):
            for key, part in _parts_of(value).items():
                yield from self._tensors_in(part, (*path, key))


def _parts_of(value: object) -> Mapping[Any, object]:
    """A container's entries, or an object's attributes."""
    if isinstance(value, dict):
        return value
    if isinstance(value, (list, tuple, deque)):
        return dict(enumerate(value))
    return {} if callable(value) or isinstance(value, torch.Generator) else getattr(value, "__dict__", {})
