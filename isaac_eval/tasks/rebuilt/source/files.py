"""Finds a module's file in the checkouts, and takes it apart into statements. Nothing here runs any of it."""

from __future__ import annotations
import __future__

import ast
import functools
from pathlib import Path
from types import CodeType
from typing import Iterator, Sequence

from isaac_eval.checkouts import source_files
from isaac_eval.errors import UsageError

STAR = "__import_all__"  # the function that stands for `from module import *`
_COMPILERS = ("jit.script", "torch.compile")  # decorators that need the real modules, and change no result
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*_DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def split_name(function: str) -> tuple[str, str]:
    """The module and the name of a function, which Isaac Lab parts with a colon and mjlab with a dot."""
    module, _, name = function.rpartition(":" if ":" in function else ".")
    return module, name


@functools.lru_cache(maxsize=None)
def root_of(module: str, checkouts: tuple[str, ...]) -> Path | None:
    """The folder from which this module is imported, in the first checkout that has it."""
    parts = tuple(module.split("."))
    endings = ((*parts[:-1], f"{parts[-1]}.py"), (*parts, "__init__.py"))
    for checkout in checkouts:
        found = {
            path.parents[len(ending) - 1]: path
            for path in source_files(checkout)
            for ending in endings
            if path.parts[-len(ending) :] == ending
        }
        tops = {root: path for root, path in found.items() if not (root / "__init__.py").is_file()} or found
        if len({path.read_bytes() for path in tops.values()}) > 1:
            first, second, *_ = tops.values()
            raise UsageError(f"{module} is both {first} and {second}. Name the run's own folder in source=.")
        if tops:
            return min(tops, key=lambda root: len(root.parts))
    return None


def path_of(module: str, root: Path) -> Path | None:
    """The module's file, or its folder if it is a package."""
    place = root.joinpath(*module.split("."))
    file = place.with_name(f"{place.name}.py")
    if file.is_file() and not (place / "__init__.py").is_file():
        return file
    return place if place.is_dir() else None


@functools.lru_cache(maxsize=None)
def tree_of(path: Path) -> ast.Module:
    """The parsed file. It is read only once, as for the digest of the source."""
    try:
        return ast.parse(path.read_bytes(), str(path))
    except (SyntaxError, ValueError, OSError, RecursionError) as error:
        raise UsageError(f"{path} cannot be read as Python: {error}") from None


class Statement:
    """One statement at the top of a module, which can be run alone."""

    def __init__(self, node: ast.stmt, path: Path) -> None:
        self._node, self.path, self.line = node, path, node.lineno
        own = list(_at_top(node))
        self.binds = {name for each in own for name in _bound_by(each)}
        self.stars = [
            (each.module or "", each.level) for each in own if isinstance(each, ast.ImportFrom) and _is_star(each)
        ]
        self.reads = {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}

    @functools.cached_property
    def code(self) -> CodeType:
        """Its annotations are never evaluated, since they name the simulator's classes."""
        module = ast.fix_missing_locations(_Portable().visit(ast.Module([self._node], [])))
        return compile(module, str(self.path), "exec", __future__.annotations.compiler_flag, dont_inherit=True)

    @property
    def exported(self) -> Sequence[str] | None:
        """The names that it lists, if it sets `__all__`."""
        value = getattr(self._node, "value", None)
        if "__all__" not in self.binds or not isinstance(value, (ast.List, ast.Tuple)):
            return None
        return [str(each.value) for each in value.elts if isinstance(each, ast.Constant)]


@functools.lru_cache(maxsize=None)
def statements_of(path: Path) -> list[Statement]:
    """A module's statements, with one for each imported name. A package has those of its `__init__` and its stub."""
    files = [path] if path.is_file() else [path / "__init__.pyi", path / "__init__.py"]
    found = []
    for file in filter(Path.is_file, files):
        for node in tree_of(file).body:
            if isinstance(node, ast.Import):
                nodes: list[ast.stmt] = [ast.Import([alias]) for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                names = [] if node.module == "__future__" else node.names
                nodes = [ast.ImportFrom(node.module, [alias], node.level) for alias in names]
            else:
                nodes = [node]
            found += [Statement(ast.copy_location(each, node), file) for each in nodes]
    return found


def _at_top(node: ast.AST) -> Iterator[ast.AST]:
    """The node, and all in it that runs in the module's own scope."""
    yield node
    if isinstance(node, ast.If) and "TYPE_CHECKING" in ast.dump(node.test):
        children: Sequence[ast.AST] = node.orelse
    else:
        children = [] if isinstance(node, _SCOPES) else list(ast.iter_child_nodes(node))
    for child in children:
        yield from _at_top(child)


def _bound_by(node: ast.AST) -> list[str]:
    if isinstance(node, _DEFINITIONS):
        return [node.name]
    if isinstance(node, ast.alias) and node.name != "*":
        return [node.asname or node.name.partition(".")[0]]
    return [node.id] if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else []


def _is_star(node: ast.ImportFrom) -> bool:
    return node.names[0].name == "*"


class _Portable(ast.NodeTransformer):
    """Takes out what would load more than a term needs."""

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if not _is_star(node):
            return node
        call = ast.Call(ast.Name(STAR, ast.Load()), [ast.Constant(node.module or ""), ast.Constant(node.level)], [])
        return ast.copy_location(ast.Expr(call), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.decorator_list = [each for each in node.decorator_list if not _dotted(each).endswith(_COMPILERS)]
        return self.generic_visit(node)


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Call):
        return _dotted(node.func)
    return f"{_dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "")
