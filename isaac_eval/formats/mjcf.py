"""An MJCF with the files that it names, as one tree of elements, and the size of the model that it would make."""

from __future__ import annotations

import math
from collections import Counter
from pathlib import Path
from typing import Callable, Mapping
from xml.etree.ElementTree import Element

from isaac_eval.formats.xml_data import MOST_DEPTH, MOST_ELEMENTS, read_xml

_MOST_FILES = 500
_COPY_OF_ITSELF = "attached copy"


def expand(root: Element, path: Path, is_file: Callable[[Path], bool] = Path.is_file) -> None:
    """Puts each included file in its place. `root` is that of `path`.

    A <model> gets its file's root as its child, and the file's whole path as its `file`.
    """
    _Expander(is_file).expand(root, path.parent, (path,), 0)


class _Expander:
    def __init__(self, is_file: Callable[[Path], bool]) -> None:
        self._is_file = is_file
        self._files = self._elements = 0

    def expand(self, element: Element, folder: Path, within: tuple[Path, ...], depth: int) -> None:
        """`folder` is the model's, and `within` are the files that lead to this element."""
        self._elements += 1
        if self._elements > MOST_ELEMENTS or depth > MOST_DEPTH:
            raise ValueError(f"its files pass the limit of {MOST_ELEMENTS:,} elements, or of {MOST_DEPTH} in depth")
        children: list[Element] = []
        for child in element:
            if child.tag not in ("include", "model"):
                self.expand(child, folder, within, depth + 1)
                children.append(child)
                continue
            file, root = self._read(child, folder, within)
            self.expand(root, file.parent if child.tag == "model" else folder, (*within, file), depth + 1)
            child[:] = [root]
            child.set("file", str(file))
            children += [child] if child.tag == "model" else list(root)
        element[:] = children

    def _read(self, element: Element, folder: Path, within: tuple[Path, ...]) -> tuple[Path, Element]:
        name = element.get("file", "").replace("\\", "/")
        file = next(filter(self._is_file, (folder / name, within[-1].parent / name)), folder / name)
        self._files += 1
        try:
            root = read_xml(file)
            if any(file.samefile(other) for other in within):
                raise ValueError("the file includes itself")
            if self._files > _MOST_FILES:
                raise ValueError(f"the limit of {_MOST_FILES} files is passed")
        except ValueError as error:
            raise ValueError(f'in <{element.tag} file="{name}">, {error}') from None
        return file, root


def count_elements(root: Element) -> Counter[str]:
    """At most how many elements of each tag an expanded MJCF makes, once all is replicated and attached."""
    models = {each.get("name") or each[0].get("model"): count_elements(each[0]) for each in root.findall("asset/model")}
    counts = _count(root, models)
    return _times(counts, 2 ** min(counts[_COPY_OF_ITSELF], 64))


def _count(element: Element, models: Mapping[str | None, Counter[str]]) -> Counter[str]:
    counts = Counter([element.tag])
    if element.tag == "attach":
        counts.update(models.get(element.get("model"), [_COPY_OF_ITSELF]))
    elif element.tag in ("composite", "flexcomp"):
        counts["body"] += product(element, "count")
    elif element.tag != "model":
        for child in element:
            counts.update(_count(child, models))
    return _times(counts, product(element, "count")) if element.tag == "replicate" else counts


def _times(counts: Counter[str], factor: int) -> Counter[str]:
    return Counter({tag: count * factor for tag, count in counts.items()})


def product(element: Element, *keys: str) -> int:
    """The product of all numbers in these attributes, each taken as 1 or more."""
    words = [word for key in keys for word in element.get(key, "").split()[:10]]
    try:
        return math.prod(max(1, int(abs(float(word)))) for word in words)
    except (ValueError, OverflowError):
        raise ValueError(f"the {' and '.join(keys)} of <{element.tag}> should be numbers: {' '.join(words)}") from None
