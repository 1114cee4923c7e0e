"""Settings as nested dicts: flatten, compare, merge and fingerprint them."""

from __future__ import annotations

import copy
import hashlib
import json
from typing import Any, Dict, Iterator, Mapping, Sequence

from isaac_eval.errors import UsageError, suggest

Tree = Dict[str, Any]  # settings as parsed from YAML, whose keys are a trainer's, a simulator's or a user's


def _leaves(tree: Mapping[str, object], path: tuple[str, ...] = ()) -> Iterator[tuple[Sequence[str], object]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, (*path, key))
        else:
            yield (*path, key), value


def _dotted(path: Sequence[object]) -> str:
    return ".".join(f"{key}" for key in path)  # YAML's keys may be numbers


def _branch(path: Sequence[str], value: object) -> Tree:
    return {path[0]: _branch(path[1:], value) if path[1:] else value}


def flatten(tree: Mapping[str, object], prefix: str = "") -> Tree:
    """The leaves of nested dicts, by their dotted keys."""
    return {prefix + _dotted(path): value for path, value in _leaves(tree)}


def nest(flat: Mapping[str, object]) -> Tree:
    """Turn dotted keys into nested dicts."""
    tree: Tree = {}
    for dotted, value in flat.items():
        tree = merge(tree, _branch(dotted.split("."), value))
    return tree


def lookup(tree: object, dotted: str, default: object = None) -> Any:
    """The value at a dotted key, or else the default."""
    for key in dotted.split("."):
        if not isinstance(tree, Mapping) or key not in tree:
            return default
        tree = tree[key]
    return tree


def as_list(names: str | Sequence[str]) -> list[str]:
    """A setting that is one name or several, as a list."""
    return [names] if isinstance(names, str) else list(names)


def has_kinds(tree: object, kinds: Mapping[str, type]) -> bool:
    """Whether this is a mapping in which each of these keys has a value of its kind."""
    return isinstance(tree, Mapping) and all(isinstance(tree.get(key), kind) for key, kind in kinds.items())


def merge(base: Mapping[str, object], changes: Mapping[str, object]) -> Tree:
    """A copy of `base` with these changes. Nested dicts are merged, and any other value is replaced."""
    merged = copy.deepcopy(dict(base))
    for key, value in changes.items():
        old = merged.get(key)
        if isinstance(old, Mapping) and isinstance(value, Mapping):
            merged[key] = merge(old, value)
        else:
            merged[key] = copy.deepcopy(value)
    return merged


def override(base: Mapping[str, object], changes: Mapping[str, object]) -> Tree:
    """Like `merge`, but a change finds its place by its dotted name, so it reaches keys such as 1 and ".*_knee" too."""
    places = {_dotted(path): (path, value) for path, value in _leaves(base)}
    placed: Tree = {}
    for dotted, value in flatten(changes).items():
        path, old = places.get(dotted, (dotted.split("."), None))
        as_tuple = isinstance(old, tuple) and isinstance(value, list)  # which the command line cannot spell
        placed = merge(placed, _branch(path, tuple(value) if as_tuple else value))
    return merge(base, placed)


def merge_strictly(base: Mapping[str, object], changes: Mapping[str, object], prefix: str) -> Tree:
    """Like `override`, but each changed key must exist and keep its kind. `prefix` is how the user spelt the tree."""
    known = flatten(base)
    for key, value in flatten(changes).items():
        if key not in known:
            raise UsageError(f"{prefix}{key} is no setting of this run's task. {suggest(key, known)}")
        if known[key] not in (None, "") and value is not None and _kind(value) != _kind(known[key]):
            raise UsageError(f"{prefix}{key} must be {_kind(known[key])}, like {known[key]!r}, not {value!r}.")
    return override(base, changes)


def _kind(value: object) -> str:
    kinds = {bool: "True or False", int: "a number", float: "a number", list: "a list", tuple: "a list"}
    return kinds.get(type(value), "text")


def plain(value: Any) -> Any:
    """The data in it, as built-in types. rl_games puts live objects into a config once it has loaded it."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items() if _is_scalar(key) and _is_data(item)}
    if _is_scalar(value):
        return json.loads(json.dumps(value))  # np.float64 and enums are subclasses
    return (tuple if isinstance(value, tuple) else list)(plain(item) for item in value if _is_data(item))


def is_plain(value: object) -> bool:
    """Whether `plain` keeps all of it."""
    if isinstance(value, Mapping):
        return all(_is_scalar(key) and is_plain(item) for key, item in value.items())
    return _is_scalar(value) or (isinstance(value, Sequence) and _is_data(value) and all(map(is_plain, value)))


def _is_scalar(value: object) -> bool:
    return value is None or isinstance(value, (str, int, float))


def _is_data(value: object) -> bool:
    return _is_scalar(value) or (isinstance(value, (Mapping, Sequence)) and not isinstance(value, bytes))


def fingerprint(tree: Mapping[str, object]) -> str:
    """A short digest of plain data.

    It is equal for equal settings, whatever their order, and whether a number is written 5 or 5.0.
    """
    flat = json.loads(json.dumps(flatten(tree), default=str), parse_int=float)
    return hashlib.sha256(json.dumps(flat, sort_keys=True).encode()).hexdigest()[:12]
