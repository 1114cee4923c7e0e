"""Turns dicts and lists into a dataclass, and refuses by name what does not fit its types and ranges."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import field
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from isaac_eval.errors import UsageError, suggest

Value = TypeVar("Value")

_KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


def within(default: Value, low: float, high: float = math.inf) -> Value:
    """A field with a range."""
    return field(default=default, metadata={"range": (low, high)})


def from_plain(kind: type[Value], data: object, prefix: str = "") -> Value:
    """Build settings from dicts and lists. An unknown key, a wrong type or a value out of range is a UsageError."""
    if not isinstance(data, dict):
        raise UsageError(f"{prefix.rstrip('.')} is a group of settings, not {data!r}. Set one as {prefix}KEY=VALUE.")
    hints = get_type_hints(kind)
    fields = {entry.name: entry for entry in dataclasses.fields(kind)}  # type: ignore[arg-type]
    values = {}
    for key, value in data.items():
        if key not in fields:
            raise UsageError(f"There is no setting {prefix}{key}. {suggest(str(key), fields)}")
        values[key] = value = _convert(hints[key], value, prefix + key)
        low, high = fields[key].metadata.get("range", (None, None))
        if low is not None and isinstance(value, (int, float)) and not low <= value <= high:
            allowed = f"{low} or more" if high == math.inf else f"from {low} to {high}"
            raise UsageError(f"{prefix}{key}={value} is out of range. Set it {allowed}.")
    return kind(**values)


def _convert(hint: Any, value: object, name: str) -> object:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint in (object, Any):
        return value
    if origin is Union and get_origin(arguments[1]) is Literal:
        (word,) = get_args(arguments[1])
        if isinstance(value, str) and value != word:
            raise UsageError(f"{name} must be {word} or {_KINDS[arguments[0]]}, not {value!r}.")
        return value if value == word else _convert(arguments[0], value, name)
    if origin is Union:
        return None if value in (None, "") else _convert(arguments[0], value, name)
    if dataclasses.is_dataclass(hint):
        return from_plain(hint, value, name + ".")  # type: ignore[arg-type]
    if origin is list:
        return [_convert(arguments[0], item, name) for item in (value if isinstance(value, (list, tuple)) else [value])]
    if origin is dict and isinstance(value, dict):
        return {str(key): _convert(arguments[1], item, f"{name}.{key}") for key, item in value.items()}
    if hint is int and isinstance(value, float) and value.is_integer():
        return int(value)  # 1e6
    if hint is float and isinstance(value, (int, float)) and not isinstance(value, bool) and math.isfinite(value):
        return float(value)
    if type(value) is hint and hint is not float:
        return value
    raise UsageError(f"{name} must be {_KINDS.get(hint, 'a group of settings')}, not {value!r}.")
