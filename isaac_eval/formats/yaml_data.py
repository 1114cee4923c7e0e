"""Reads YAML from a run folder as plain data, whatever tags it holds."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml

from isaac_eval.errors import UsageError
from isaac_eval.settings import Limits

_BYTES_PER_NODE = 64  # about what a value takes in memory. It also bounds the time, since PyYAML is slow on each.
# Spaces that YAML takes for letters, as pasted from a web page. Beside a key, they make it another key, or none.
_ODD_SPACE = re.compile("[\u00a0\u2000-\u200b\u202f\u205f\u2060\u3000\ufeff]")


class Budget:
    """Counts what a config expands to, through aliases or interpolations."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self._path = path
        self._megabytes = limits.config_mb
        self._left = limits.config_mb * 2**20

    def spend(self, size: int) -> None:
        self._left -= size + _BYTES_PER_NODE
        if self._left < 0:
            raise UsageError(
                f"{self._path} is, or expands to, more than the limit of {self._megabytes:g} MB. "
                "Raise it with eval.limits.config_mb=N, or name another file with run_config=FILE."
            )


class _Loader(yaml.SafeLoader):
    def __init__(self, content: bytes, budget: Budget) -> None:
        super().__init__(content)  # which decodes it as UTF-8, or as UTF-16 after a byte order mark
        self._budget = budget

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Gives up on a file of too many values without parsing the rest of it."""
        self._budget.spend(0)
        return super().compose_node(parent, index)

    def construct_tagged(self, tag: str, node: yaml.Node) -> object:
        """A tag such as !!python/tuple is dropped, and what it stands on is kept."""
        if isinstance(node, yaml.SequenceNode):
            return self.construct_sequence(node, deep=True)
        if isinstance(node, yaml.MappingNode):
            return self.construct_mapping(node, deep=True)
        return node.value or tag.rpartition(":")[2]

    def construct_untagged(self, node: yaml.Node) -> object:
        return self.construct_tagged("", node)


_Loader.add_multi_constructor("", _Loader.construct_tagged)
for _kind in ("timestamp", "binary", "set", "omap", "pairs", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.construct_untagged)
# YAML 1.1 takes 3e-4 for text.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)[eE][-+]?\d+$"), list("-+0123456789.")
)


def read_yaml(path: Path, limits: Limits) -> Any:
    """The file's one document. Raises UsageError with the cause for a file that is not sound."""
    try:
        Budget(path, limits).spend(path.stat().st_size)
        loader = _Loader(path.read_bytes(), Budget(path, limits))
        _check_spaces(loader.buffer.lstrip("\ufeff"))
        documents = []
        while loader.check_node():
            node = loader.get_node()
            assert node
            _measure(node, Budget(path, limits), loader)
            documents.append(loader.construct_document(node))
        documents = [document for document in documents if document is not None]
        if len(documents) > 1:
            raise ValueError(f"it holds {len(documents)} YAML documents")
        return documents[0] if documents else None
    except RecursionError:
        cause = "it is nested too deeply, or contains itself"
    except yaml.reader.ReaderError as error:
        cause = f"it is not text in the encoding UTF-8, as {error.character:#04x} at position {error.position} shows"
    except yaml.MarkedYAMLError as error:
        cause = f"line {error.problem_mark.line + 1}: {error.problem}" if error.problem_mark else str(error.problem)
    except (OSError, yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).split())
    raise UsageError(f"Cannot read {path}: {cause}. Mend it, or name another file with run_config=FILE.")


def _check_spaces(text: str) -> None:
    for number, line in enumerate(text.splitlines(), 1):
        for entry in re.split("[{,]", line.partition("#")[0]) if _ODD_SPACE.search(line) else ():
            key, colon, value = entry.partition(":")
            name = _ODD_SPACE.sub(" ", key).strip(" -")
            if colon and re.fullmatch(r"[\w.-]+", name) and _ODD_SPACE.search(key + value[:1]):
                raise ValueError(f"line {number}: the key {name} has a no-break or invisible space beside it")


def _measure(node: yaml.Node, budget: Budget, loader: _Loader) -> None:
    """Walk aliases as if they were copies, before anything is built from them."""
    if isinstance(node, yaml.ScalarNode):
        budget.spend(len(node.value))
        return
    budget.spend(0)
    for child in node.value:
        for part in child if isinstance(child, tuple) else (child,):
            _measure(part, budget, loader)
    seen: dict[str, yaml.Node] = {}
    for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            first = seen.setdefault(key.value, value)
            if first is not value and loader.construct_object(first, True) != loader.construct_object(value, True):
                line = key.start_mark.line + 1
                raise ValueError(f"line {line}: the key {key.value} is given twice, with different values")
