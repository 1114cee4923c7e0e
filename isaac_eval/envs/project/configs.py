"""A project's config as plain data, whether it is nested classes as in legged_gym or dicts as in IsaacGymEnvs."""

from __future__ import annotations

import copy
import inspect
from typing import Any, Iterator, Mapping

import numpy as np

from isaac_eval.envs.project.running.absent import Absent
from isaac_eval.trees import Tree, is_plain, plain

_DEEPEST = 8  # a config may refer back to itself


def _members(config: object) -> Iterator[tuple[str, Any]]:
    if isinstance(config, Mapping):
        yield from ((str(key), value) for key, value in config.items())
        return
    for name in dir(config):
        value = None if name.startswith("_") else inspect.getattr_static(config, name, None)
        is_code = inspect.isroutine(value) or inspect.ismodule(value) or isinstance(value, (property, Absent))
        if not (name.startswith("_") or is_code):
            yield name, value


def _is_group(value: object) -> bool:
    is_library = type(value).__module__.partition(".")[0] in ("torch", "numpy", "enum", "isaac_eval", "isaacgym")
    return isinstance(value, (Mapping, type)) or (hasattr(value, "__dict__") and not is_library)


def flat_settings(config: object, prefix: str = "") -> Tree:
    """The config's numbers, texts and lists, by their dotted keys."""
    settings: Tree = {}
    for name, value in _members(config):
        value = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
        if _is_group(value):
            settings.update(flat_settings(value, f"{prefix}{name}.") if prefix.count(".") < _DEEPEST else {})
        elif is_plain(value):
            settings[prefix + name] = plain(value)
    return settings


def changed_copy(config: Any, changes: Mapping[str, object], depth: int = 0) -> Any:
    """A copy with these dotted keys changed. It shares nothing with the config's classes, which all copies have."""
    if isinstance(config, type):
        twin: Any = type(config)(config.__name__, (config,), {})
    else:
        twin = copy.copy(config)
    for name, value in list(_members(config)):
        inside = {key[len(name) + 1 :]: each for key, each in changes.items() if key.startswith(f"{name}.")}
        if name in changes:
            value = copy.deepcopy(changes[name])
        elif inside or (depth < _DEEPEST and _is_group(value) and not isinstance(value, type)):
            value = changed_copy(value, inside, depth + 1)
        elif isinstance(value, (list, np.ndarray)):
            value = copy.copy(value)
        else:
            continue
        put(twin, name, value)
    return twin


def put(config: Any, key: str, value: object) -> None:
    """Sets a dotted key in place."""
    name, dot, rest = key.partition(".")
    if isinstance(config, Mapping):
        own = {str(each): each for each in config}
        if key in own or not dot:
            config[own.get(key, key)] = value  # type: ignore[index]
        else:
            put(config[own[name]], rest, value)
    elif dot:
        put(getattr(config, name), rest, value)
    else:
        setattr(config, name, value)
