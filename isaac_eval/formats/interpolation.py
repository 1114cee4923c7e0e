"""Resolves the `${...}` in a saved Hydra config.

OmegaConf is not used: its resolvers are global, so a file could read the environment through `oc.env`, or run code
through the `eval` that many training scripts register.
"""

from __future__ import annotations

import re
from typing import Any, Callable, Tuple, Union

from isaac_eval.formats.yaml_data import Budget

Place = Tuple[Union[str, int], ...]

RESOLVERS: dict[str, Callable[..., object]] = {
    "eq": lambda left, right: str(left).lower() == str(right).lower(),
    "contains": lambda part, whole: str(part).lower() in str(whole).lower(),
    "if": lambda condition, then, otherwise: then if condition else otherwise,
    "resolve_default": lambda default, value: default if value == "" else value,
}
_TOKENS = re.compile(r"""\\\$\{|\$\{|"[^"]*"|'[^']*'|[\[\]{},]""")
_WORDS = {"true": True, "false": False, "null": None}


class _Unresolvable(Exception):
    pass


def resolve(root: object, budget: Budget) -> Any:
    """A resolved copy. A value that cannot be resolved stays as it is written; `is_unresolved` tells."""
    return _Resolver(root, budget).value(root, ())


def is_unresolved(value: object) -> bool:
    if isinstance(value, list):
        return any(map(is_unresolved, value))
    return isinstance(value, str) and "${" in value


class _Resolver:
    def __init__(self, root: Any, budget: Budget) -> None:
        self._root = root
        self._budget = budget
        self._open: set[Place] = set()

    def value(self, node: object, place: Place) -> object:
        self._budget.spend(len(node) if isinstance(node, str) else 0)
        if isinstance(node, dict):
            return {key: self.value(child, (*place, key)) for key, child in node.items()}
        if isinstance(node, list):
            return [self.value(child, (*place, index)) for index, child in enumerate(node)]
        if not isinstance(node, str) or not is_unresolved(node) or place in self._open:
            return node
        self._open.add(place)
        try:
            return self._text(node, place)
        except _Unresolvable:
            return node
        finally:
            self._open.remove(place)

    def _text(self, text: str, place: Place) -> object:
        self._budget.spend(len(text))
        parts: list[object] = []
        while (start := text.find("${")) >= 0:
            end = start + 2 + _until(text[start + 2 :], "}")
            if end == len(text) or text[start - 1 : start] == "\\":
                raise _Unresolvable
            parts += [text[:start]] if start else []
            parts.append(self._expression(text[start + 2 : end].strip(), place))
            text = text[end + 1 :]
        parts += [text] if text else []
        return parts[0] if len(parts) == 1 else "".join(map(str, parts))

    def _expression(self, expression: str, place: Place) -> object:
        call = re.match(r"([\w.]+)\s*:", expression)
        if not call:
            return self._reference(str(self._text(expression, place)), place)
        arguments, rest = [], expression[call.end() :] + ","
        while rest:
            end = _until(rest, ",")
            arguments.append(self._argument(rest[:end].strip(), place))
            rest = rest[end + 1 :]
        try:
            return RESOLVERS[call.group(1)](*arguments)
        except (KeyError, TypeError):
            raise _Unresolvable from None

    def _argument(self, text: str, place: Place) -> object:
        if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
            return str(self._text(text[1:-1], place))
        if text.startswith(("[", "{")):
            raise _Unresolvable
        if "${" in text:
            return self._text(text, place)
        for number in (int, float):
            try:
                return number(text)
            except ValueError:
                continue
        return _WORDS.get(text.lower(), text)

    def _reference(self, dotted: str, place: Place) -> object:
        ups = len(dotted) - len(dotted.lstrip("."))
        if ups > len(place):
            raise _Unresolvable
        node, found = self._root, []
        for key in (*(place[:-ups] if ups else ()), *re.findall(r"[^.\[\]]+", dotted)):
            try:
                found.append(int(key) if isinstance(node, list) else key)
                node = node[found[-1]]
            except (LookupError, TypeError, ValueError):
                raise _Unresolvable from None
        value = self.value(node, tuple(found))
        if is_unresolved(value):
            raise _Unresolvable
        return value


def _until(text: str, stop: str) -> int:
    """Where `stop` first stands outside quotes and brackets, or the text's length."""
    depth = 0
    for token in _TOKENS.finditer(text):
        if depth == 0 and token.group() == stop:
            return token.start()
        depth += (token.group() in ("${", "{", "[")) - (token.group() in ("}", "]"))
    return len(text)
