"""A digest of the user's code and robot model. They define a task as much as its settings do."""

from __future__ import annotations

import ast
import functools
import hashlib
import logging
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Callable, Iterable, Iterator, Sequence

from isaac_eval.checkouts import syntax_tree

log = logging.getLogger(__name__)

_ENTRY_POINT = re.compile(r"^([\w.]{1,200}):\w+$")  # as Gymnasium and Isaac Lab register an env
_INSTALLED = ("site-packages", "dist-packages")


def code_digest(modules: Sequence[str], model: Path | None) -> str:
    """Of contents alone, so that a project can be moved. The modules have been imported."""
    digests = {digest for name in modules for digest in _source_digests(sys.modules[name])}
    digests |= set(_digests(_model_files(model))) if model else set()
    return hashlib.sha256("".join([*sorted(set(modules)), *sorted(digests)]).encode()).hexdigest()[:12]


@functools.lru_cache(maxsize=None)
def _source_digests(module: ModuleType) -> list[str]:
    """Read only once: after an edit, this process still runs the code that it imported.

    They cover the module, all of it if it is a package, and whatever that imports from beside it.
    """
    name = module.__name__
    folders = [Path(folder) for folder in getattr(module, "__path__", ())]
    file = getattr(module, "__file__", None)
    places = folders or ([Path(file)] if file else [])
    if not places:
        return []
    root = places[0].resolve().parents[name.count(".")]
    own_package = name.partition(".")[0] if root.name in _INSTALLED else ""
    files = [path for folder in folders for path in folder.rglob("*.py")] or places
    is_all = own_package == name  # which saves parsing a large package
    return _digests(_reachable(files, lambda path: () if is_all else _imported_files(root, own_package, path)))


def _digests(files: Iterable[Path]) -> list[str]:
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in files]


def _reachable(files: Iterable[Path], named_in: Callable[[Path], Iterable[Path]]) -> set[Path]:
    found: set[Path] = set()
    waiting = list(files)
    while waiting:
        path = waiting.pop()
        if path.is_file() and path.resolve() not in found:
            found.add(path.resolve())
            waiting += named_in(path)
    return found


def _imported_files(root: Path, own_package: str, path: Path) -> Iterator[Path]:
    """From the source and not from sys.modules, which differs from one process to the next."""
    for node in ast.walk(syntax_tree(path)):
        start, names = root, []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = path.parent.joinpath(*[".."] * (node.level - 1)) if node.level else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            names = _ENTRY_POINT.findall(node.value)
        for parts in (name.split(".") for name in names):
            if start is not root or (parts[0] != "isaac_eval" and own_package in ("", parts[0])):
                for place in (start.joinpath(*parts[: count + 1]) for count in range(len(parts))):
                    yield from (Path(f"{place}.py"), place / "__init__.py")


def _model_files(model: Path) -> set[Path]:
    """The model, its includes, and each file that lies where MuJoCo may look for a mesh or a height field."""
    from isaac_eval.formats.mjcf import expand
    from isaac_eval.formats.xml_data import read_xml

    documents, attributes = [model], []

    def is_file(path: Path) -> bool:
        documents.append(path)
        return path.is_file()

    if model.suffix.lower() in (".xml", ".mjcf", ".urdf"):
        try:
            root = read_xml(model)
            if root.tag == "mujoco":
                expand(root, model, is_file)
            attributes = [item for element in root.iter() for item in element.attrib.items()]
        except ValueError as error:  # whether it is a model is for MuJoCo to say
            log.warning("An edit to a file that %s names may start no new scores, since %s.", model.name, error)
    bases = {path.parent for path in documents if path.is_file()}
    folders = {"", *(value for key, value in attributes if key in ("meshdir", "assetdir"))}
    names = {value for key, value in attributes if key in ("file", "filename")}
    places = (*documents, *(base / folder / name for base in bases for folder in folders for name in names))
    return {path.resolve() for path in places if path.is_file()}
