"""Words and figures for the page."""

from __future__ import annotations

import html

from isaac_eval.terminal import printable


def escaped(text: object) -> str:
    """All text that goes into HTML goes through here. None goes to viser's Markdown, which would render tags."""
    return html.escape(printable(str(text)))


def age(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(0.0, seconds):.0f} s"
