"""The checkouts that `source=` names: their files that define a task, and their digest. Nothing here runs them."""

from __future__ import annotations

import ast
import functools
import hashlib
import os
import re
from pathlib import Path
from typing import Sequence

from isaac_eval.errors import UsageError

MOST_FOLDERS = 20_000
_DEFINING = (".py", ".urdf", ".xml", ".mjcf")  # code, and robots' models
_OUTPUT_FOLDERS = ("logs", "log", "runs", "outputs", "wandb", "build", "eval")  # unless they are packages
_NEVER_SOURCE = ("__pycache__", "node_modules", "site-packages")
# What marks an environment, our own outputs, or a run, into which many projects copy their configs.
_FOREIGN = re.compile(r"pyvenv\.cfg|conda-meta|results\.jsonl|events\.out\.tfevents\..*")


def check_checkouts(source: Sequence[str]) -> None:
    for folder in source:
        if not os.path.isdir(folder):
            fault = "is a file" if os.path.exists(folder) else "does not exist"
            raise UsageError(f"source={folder} {fault}. Name the folder of the project that the run was trained from.")


@functools.lru_cache(maxsize=None)
def source_files(checkout: str) -> tuple[Path, ...]:
    """A checkout's code and models, in a fixed order. Its runs and environments are passed over."""
    found: list[Path] = []
    for count, (folder, children, names) in enumerate(os.walk(checkout)):
        if count > MOST_FOLDERS:
            raise UsageError(f"source={checkout} has over {MOST_FOLDERS:,} folders. Name the project's own folder.")
        if count and not _is_source(os.path.basename(folder), [*children, *names]):
            children.clear()
            continue
        children.sort()
        paths = (Path(folder, name) for name in sorted(names) if name.endswith(_DEFINING))
        found += filter(Path.is_file, paths)
    return tuple(found)


def _is_source(name: str, entries: Sequence[str]) -> bool:
    if name.startswith(".") or name in _NEVER_SOURCE:
        return False
    is_package = "__init__.py" in entries or "setup.py" in entries
    return is_package or not (name in _OUTPUT_FOLDERS or any(map(_FOREIGN.fullmatch, entries)))


def syntax_tree(file: Path) -> ast.Module:
    """The parsed file. It is empty for one that is no Python, which nothing imports, or whose import says why."""
    try:
        return ast.parse(file.read_bytes(), str(file))
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


def source_digest(source: Sequence[str]) -> str:
    """The digest of these checkouts, which stays the same when they are moved. Empty if there are none."""
    return hashlib.sha256("".join(map(_digest, source)).encode()).hexdigest()[:12] if source else ""


@functools.lru_cache(maxsize=None)
def _digest(checkout: str) -> str:
    """Read only once: after an edit, this process still runs the code that it imported."""
    digest = hashlib.sha256()
    for path in source_files(checkout):
        try:
            content = path.read_bytes().replace(b"\r\n", b"\n")
        except OSError as error:
            raise UsageError(f"Cannot read {path}, in source=: {error.strerror}. Check its permissions.") from None
        digest.update(os.fsencode(path.relative_to(checkout)) + hashlib.sha256(content).digest())
    return digest.hexdigest()
