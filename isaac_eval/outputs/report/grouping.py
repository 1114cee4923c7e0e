"""Groups runs by their settings, and says briefly how the groups differ."""

from __future__ import annotations

from typing import Callable, Iterable, Mapping, Sequence, TypeVar

from isaac_eval.errors import first_few
from isaac_eval.trees import fingerprint, flatten

Item = TypeVar("Item")

_SETTINGS_IN_A_LINE = 4
_LONGEST_VALUE = 32  # characters


def grouped(items: Iterable[Item], by: Callable[[Item], Mapping[str, object]]) -> list[list[Item]]:
    """The items in groups that have equal settings."""
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(fingerprint(by(item)), []).append(item)
    return list(groups.values())


def differences(settings: Sequence[Mapping[str, object]]) -> list[dict[str, object]]:
    """Of each, the entries that not all have alike."""
    return [
        {key: value for key, value in own.items() if any(other.get(key) != value for other in settings)}
        for own in settings
    ]


def in_a_line(settings: Mapping[str, object]) -> str:
    """The first few settings as KEY=VALUE, and the number of the rest. A long value is left out."""
    words = [
        f"{key}={value}" if len(str(value)) <= _LONGEST_VALUE else f"its own {key}"
        for key, value in flatten(settings).items()
    ]
    return first_few(words, _SETTINGS_IN_A_LINE)
