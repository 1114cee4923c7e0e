"""Words and figures for the page."""

from __future__ import annotations

import html

from isaac_eval.terminal import printable


def escaped(text: object) -> str:
    """Text, made safe for HTML. All text goes through here, and none to viser's Markdown, which renders tags."""
    return html.escape(printable(str(text)))


def age(seconds: float) -> str:
    """A length of time in one unit, as in "5 min"."""
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0.0, seconds):.0f} s"
