"""Finds the code in a project that sets an attribute of the env, by reading it. A term may depend on that code."""

from __future__ import annotations

import ast
import functools
from typing import Iterator, NamedTuple

from isaac_eval.checkouts import source_files
from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.source.files import tree_of


class Writer(NamedTuple):
    """A function or a class at the top of a module."""

    name: str
    module: str  # the last part of its name
    is_env: bool  # whether it is a subclass of the simulator's env
    only_creates: bool  # whether it sets the attribute only where that is still missing


@functools.lru_cache(maxsize=None)
def writers_of(attribute: str, checkouts: tuple[str, ...]) -> list[Writer]:
    """All that assign to `env.attribute`, or change it in place."""
    found = []
    for path in (path for checkout in checkouts for path in source_files(checkout) if path.suffix == ".py"):
        try:
            definitions = tree_of(path).body if attribute.encode() in path.read_bytes() else []
        except UsageError:  # so nothing imports it
            continue
        for node in definitions:
            if isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                is_env = any("ManagerBased" in ast.dump(base) and "Cfg" not in ast.dump(base) for base in _bases(node))
                if guards := list(_writes(node, attribute, is_env, False)):
                    found.append(Writer(node.name, path.stem, is_env, all(guards)))
    return found


def _bases(node: ast.AST) -> list[ast.expr]:
    return node.bases if isinstance(node, ast.ClassDef) else []


def _writes(node: ast.AST, attribute: str, is_env: bool, is_guarded: bool) -> Iterator[bool]:
    """For each write under this node, whether an `if` on the attribute's absence guards it."""
    if (target := _written(node, attribute)) and (is_env or not (isinstance(target, ast.Name) and target.id == "self")):
        yield is_guarded
    tests_absence = isinstance(node, ast.If) and _tests_absence(node.test, attribute)
    for child in ast.iter_child_nodes(node):
        is_inside = tests_absence and child in node.body  # type: ignore[attr-defined]
        yield from _writes(child, attribute, is_env, is_guarded or is_inside)


def _tests_absence(test: ast.expr, attribute: str) -> bool:
    text = ast.dump(test)
    return repr(attribute) in text and ("Not()" in text or "Is()" in text)


def _written(node: ast.AST, attribute: str) -> ast.expr | None:
    """The object whose attribute this node sets or changes, if it does."""
    place: ast.AST | None = None
    if isinstance(node, (ast.Attribute, ast.Subscript)) and isinstance(node.ctx, ast.Store):
        place = node
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr.endswith("_"):
        place = node.func.value
    elif isinstance(node, ast.Call) and getattr(node.func, "id", "") == "setattr" and len(node.args) > 1:
        return node.args[0] if getattr(node.args[1], "value", None) == attribute else None
    while isinstance(place, ast.Subscript):
        place = place.value
    return place.value if isinstance(place, ast.Attribute) and place.attr == attribute else None
