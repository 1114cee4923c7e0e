"""Accounts for every key of a saved file: a reader used it, it is harmless for a stated reason, or it is reported."""

from __future__ import annotations

import functools
import re
from typing import Any, Iterator, Mapping, Tuple

from isaac_eval.errors import UsageError, first_few
from isaac_eval.trees import Tree

KeyPath = Tuple[Any, ...]

_NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*")
_HOLDS_TEXT = re.compile("name|path|pattern|expr|exclude")
_UNDER = r"(\..*)?"  # all that lies under a key


class Harmless:
    """The keys of one kind of file that no reader needs.

    In a pattern, `*` stands for letters within one name, and `**` for any names with their dots. A user names terms and
    sensors freely, so a pattern must not match such a name by its spelling.

    `always` gives, for each reason, the patterns of keys, each with all that lies under it. `neutral` gives, for each
    pattern, the value that changes nothing, or a test for one.
    """

    def __init__(self, always: Mapping[str, tuple[str, ...]], neutral: Mapping[str, object]) -> None:
        self._always, self._neutral = always, neutral

    def reason_for(self, key: str) -> str:
        """Why this key is harmless whatever its value, or nothing."""
        reasons = (reason for reason, patterns in self._always.items() if _regex(patterns, _UNDER).fullmatch(key))
        return next(reasons, "")

    def is_neutral(self, key: str, value: object) -> bool:
        neutrals = (neutral for pattern, neutral in self._neutral.items() if _regex((pattern,)).fullmatch(key))
        return any(neutral(value) if callable(neutral) else value == neutral for neutral in neutrals)


@functools.lru_cache(maxsize=None)
def _regex(patterns: tuple[str, ...], tail: str = "") -> re.Pattern[str]:
    each = (re.escape(pattern).replace(r"\*\*", ".*").replace(r"\*", "[^.]*") for pattern in patterns)
    return re.compile(f"(?:{'|'.join(each)}){tail}", re.DOTALL)


class Ledger:
    """Hands out a document as `keys`, and records what is read from it."""

    def __init__(self, document: Tree, origin: str, harmless: Harmless) -> None:
        self._document, self._origin, self._harmless = document, origin, harmless
        self.used: set[KeyPath] = set()
        self.reasons: dict[KeyPath, str] = {}  # why a reader passed over a key, and all under it
        self.keys: Tree = self._watched(document, ())

    def _watched(self, value: Any, path: KeyPath) -> Any:
        if isinstance(value, dict):
            return _Keys({key: self._watched(each, (*path, key)) for key, each in value.items()}, self, path)
        if _is_branch(value):
            return [self._watched(each, (*path, index)) for index, each in enumerate(value)]
        return value

    def use(self, path: KeyPath, value: object) -> None:
        """Raises UsageError for a number in quotes."""
        self.used.add(path)
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str) and _NUMBER.fullmatch(each) and not _HOLDS_TEXT.search(str(path[-1])):
                raise UsageError(
                    f"In {self._origin}, {dotted(path)} holds the text {each!r}. Write the number without quotes."
                )

    def why_harmless(self, path: KeyPath, value: object) -> str:
        """The reason why this key changes no score, or nothing."""
        for length in range(1, len(path) + 1):
            if path[:length] in self.reasons:
                return self.reasons[path[:length]]
        if path not in self.used and not is_set(value):
            return "It is not set."
        if path not in self.used and self._harmless.is_neutral(dotted(path), value):
            return "It has a value that changes nothing."
        return self._harmless.reason_for(dotted(path))

    def left_out(self) -> list[str]:
        """A sentence for each group of keys that were not used, and are not known to be harmless."""
        groups: dict[KeyPath, list[str]] = {}
        for path, value in leaves(self._document):
            if path not in self.used and is_set(value) and not self.why_harmless(path, value):
                groups.setdefault(path[:2], []).append(f"{dotted(path)}={value!s:.60}")
        return [f"The run has {first_few(keys)}, which the task here leaves out." for keys in groups.values()]


class _Keys(dict):
    """A map of a document. To take a value from it is to use that key; `**` and `dict()` would do so unseen."""

    def __init__(self, entries: Tree, ledger: Ledger, path: KeyPath) -> None:
        super().__init__(entries)
        self.ledger, self.path = ledger, path

    def __missing__(self, key: object) -> None:
        raise KeyError(dotted((*self.path, key)))

    def __getitem__(self, key: object) -> Any:
        value = super().__getitem__(key)
        self.ledger.use((*self.path, key), value)
        return value

    def get(self, key: object, default: object = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def items(self) -> list[tuple[Any, Any]]:  # type: ignore[override]
        return [(key, self[key]) for key in self]

    def values(self) -> list[Any]:  # type: ignore[override]
        return [self[key] for key in self]


def peek(tree: dict[Any, Any], key: object) -> Any:
    """A value, without counting its key as used."""
    return dict.get(tree, key)


def ignore(reason: str, tree: object, *keys: object) -> None:
    """Records why these keys of a map, or else all of it, need not be used."""
    if isinstance(tree, _Keys):
        for path in [(*tree.path, key) for key in keys] or [tree.path]:
            tree.ledger.reasons[path] = reason


def whole(value: Any) -> Any:
    """A plain copy, all of whose keys count as used."""
    if isinstance(value, _Keys):
        value.ledger.used.update((*value.path, key) for key in value)
    if isinstance(value, dict):
        return {key: whole(each) for key, each in dict.items(value)}
    return [whole(each) for each in value] if isinstance(value, list) else value


def leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each key that holds no map, with its value."""
    if isinstance(value, dict) or _is_branch(value):
        for key, each in dict.items(value) if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))
    else:
        yield path, value


def dotted(path: KeyPath) -> str:
    return ".".join(map(str, path))


def is_set(value: object) -> bool:
    """False for null, for an empty list, and for a slice of everything, which is saved as three nulls."""
    return any(each is not None for each in value) if isinstance(value, list) else value is not None


def _is_branch(value: object) -> bool:
    return isinstance(value, list) and any(isinstance(each, dict) for each in value)
