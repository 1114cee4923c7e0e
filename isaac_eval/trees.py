"""Settings as nested dicts: flatten, compare, merge and fingerprint them."""

from __future__ import annotations

import copy
import hashlib
import json
from typing import Any, Mapping, Sequence

from isaac_eval.errors import UsageError, suggest


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested dicts."""
    tree: dict[str, Any] = {}
    for dotted, value in flat.items():
        for key in reversed(dotted.split(".")):
            value = {key: value}
        tree = merge(tree, value)
    return tree


def lookup(tree: Any, dotted: str, default: Any = None) -> Any:
    for key in dotted.split("."):
        if not isinstance(tree, Mapping) or key not in tree:
            return default
        tree = tree[key]
    return tree


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = copy.deepcopy(dict(base))
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else copy.deepcopy(value)
    return merged


def merge_strictly(base: Mapping[str, Any], changes: Mapping[str, Any], prefix: str) -> dict[str, Any]:
    """Like `merge`, but each changed key must exist and keep its kind. `prefix` is how the user spelt the tree."""
    known = flatten(base)
    for key, value in flatten(changes).items():
        if key not in known:
            raise UsageError(f"{prefix}{key} is no setting of this run's task. {suggest(key, known)}")
        if known[key] not in (None, "") and value is not None and _kind(value) != _kind(known[key]):
            raise UsageError(f"{prefix}{key} must be {_kind(known[key])}, like {known[key]!r}, not {value!r}.")
    return merge(base, changes)


def _kind(value: Any) -> str:
    kinds = {bool: "True or False", int: "a number", float: "a number", list: "a list", tuple: "a list"}
    return kinds.get(type(value), "text")


def plain(value: Any) -> Any:
    """What JSON can hold of it. rl_games puts live objects into a config once it has loaded it."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items() if _is_data(item)}
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
        return [plain(item) for item in value if _is_data(item)]
    return value


def _is_data(value: Any) -> bool:
    return value is None or (isinstance(value, (Mapping, Sequence, int, float)) and not isinstance(value, bytes))


def fingerprint(tree: Mapping[str, Any]) -> str:
    """Equal for equal settings, whatever their order, and whether a number is written 5 or 5.0."""
    flat = json.loads(json.dumps(flatten(tree), default=str), parse_int=float)
    return hashlib.sha256(json.dumps(flat, sort_keys=True).encode()).hexdigest()[:12]
