"""Reads XML as leniently as MuJoCo and ROS do, and refuses a file whose structure is broken.

Parsers that recover from errors are no use here: they drop elements in silence, as after a comment that ends in `--->`.
"""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from isaac_eval.formats.text import decode_text

MOST_MEGABYTES = 32
MOST_ELEMENTS = 100_000
MOST_DEPTH = 200
# Comments and declarations hold no data, and are where files in use break XML's rules. CDATA may look like them.
_NO_DATA = re.compile(r"<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)|(?P<kept><!\[CDATA\[.*?(?:\]\]>|\Z))", re.DOTALL)


def read_xml(path: Path) -> Element:
    """The root element. Namespaces are not resolved, so a prefix is part of a name."""
    return parse_xml(read_text(path))


def read_text(path: Path) -> str:
    """The text of an XML file, in any encoding, with only the line ends of its comments and declarations."""
    if not path.is_file():
        raise ValueError("there is no such file")
    if path.stat().st_size > MOST_MEGABYTES * 2**20:
        raise ValueError(f"it is larger than the limit of {MOST_MEGABYTES} MB")
    text = decode_text(path.read_bytes())
    if not text.strip():
        raise ValueError("it is empty")
    if "\0" in text:
        raise ValueError("it is not text, or its encoding is UTF-16 with no byte order mark")
    return _NO_DATA.sub(lambda found: found["kept"] or "\n" * found[0].count("\n"), text)


def parse_xml(text: str) -> Element:
    """The root element of what `read_text` gives. Nothing outside the text is ever opened."""
    builder, parser = _LimitedBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.ExternalEntityRefHandler = parser.SkippedEntityHandler = _refuse_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"its XML is broken on line {error.lineno}: {expat.ErrorString(error.code)}") from None
    return builder.close()


def _refuse_entity(*_: object) -> int:
    raise ValueError("it takes an entity from another file, which is never read")


class _LimitedBuilder(TreeBuilder):
    _count = _depth = 0

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self._count, self._depth = self._count + 1, self._depth + 1
        if self._count > MOST_ELEMENTS:
            raise ValueError(f"it has more than the limit of {MOST_ELEMENTS:,} elements")
        if self._depth > MOST_DEPTH:
            raise ValueError(f"its elements are nested deeper than the limit of {MOST_DEPTH}")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)
