"""Charts as SVG, for the report and the viewer. A page's CSS gives each its size, and each class its colour.

No library serves: the report has no script, viser's uPlot wants one x for all series, and Plotly is megabytes.
"""

from __future__ import annotations

import html
import math
from typing import TYPE_CHECKING

import numpy as np

from isaac_eval.terminal import printable

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_COLOURS = 8  # the classes c0, c1, ...
_TICKS = 6  # at most


def series_style(index: int) -> str:
    return f"c{index % _COLOURS}" + (" dashed" if index >= _COLOURS else "")


def escaped(text: object) -> str:
    """Text, made safe for HTML. All of the viewer's goes through here, since viser's Markdown would render tags."""
    return html.escape(printable(str(text)))


class Axis:
    """Maps values to percentages of its length, so that a chart fits any width and its text keeps its size."""

    def __init__(self, values: ArrayLike) -> None:
        low, high = float(np.min(values)), float(np.max(values))
        margin = 0.03 * (high - low) or 0.05 * abs(high) or 1.0
        self._low, self._high = low - margin, high + margin

    def __call__(self, values: ArrayLike) -> np.ndarray:
        return np.round(np.interp(np.asarray(values, float), (self._low, self._high), (0, 100)), 2)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values, with their labels."""
        rough = (self._high - self._low) / _TICKS
        power = 10.0 ** math.floor(math.log10(rough))
        step = next((power * factor for factor in (1, 2, 5) if power * factor >= rough), 10 * power)
        units = (("G", 1e9), ("M", 1e6), ("k", 1e3))
        unit, size = next(((unit, size) for unit, size in units if step >= max(size / 10, 1e4)), ("", 1))
        counts = range(math.ceil(self._low / step), math.floor(self._high / step) + 1)
        return [(count * step, f"{count * step / size:.10g}{unit}" if count else "0") for count in counts]


class Chart:
    """A chart of lines and dots, as markup for a page.

    `style` is CSS classes. The axes cover all marks, and the (x, y) points in `covering`.
    """

    def __init__(self, title: str, x_label: str = "", y_label: str = "", covering: ArrayLike = ()) -> None:
        self.legend: dict[str, str] = {}  # text -> the classes of its sample
        self._labels = title, x_label, y_label
        self._covering = np.reshape(covering, (-1, 2))
        self._lines: list[tuple[np.ndarray, str, str]] = []  # points, classes and tooltip, as is the next
        self._dots: list[tuple[np.ndarray, str, str]] = []

    def line(self, style: str, xs: ArrayLike, ys: ArrayLike, tip: str = "") -> None:
        """A line of one point is a dot."""
        points = np.column_stack((xs, ys))
        marks, shape = (self._lines, "line") if len(points) > 1 else (self._dots, "dot")
        marks.append((points, f"{shape} {style}", tip))

    def dot(self, style: str, x: float, y: float, tip: str = "") -> None:
        self.line(style, [x], [y], tip)

    def band(self, style: str, xs: ArrayLike, lows: ArrayLike, highs: ArrayLike) -> None:
        outline = np.concatenate((np.column_stack((xs, lows)), np.column_stack((xs, highs))[::-1]))
        self._lines.append((outline, f"{'area' if len(outline) > 2 else 'line'} {style}", ""))

    def __html__(self) -> str:
        """The plot and its legend. Jinja takes an object with this method for markup."""
        everything = np.concatenate([self._covering, *(points for points, _, _ in self._lines + self._dots)])
        x, y = map(Axis, everything.T)
        title, x_label, y_label = map(escaped, self._labels)
        parts = [f'<svg class="plot" role="img" aria-label="{title}" overflow="visible">']
        for value, label in y.ticks():
            down = f"{100 - y(value):.2f}%"
            parts.append(f'<line class="grid" x2="100%" y1="{down}" y2="{down}"/>')
            parts.append(f'<text x="-5" y="{down}" dy="0.35em" text-anchor="end">{label}</text>')
        for value, label in x.ticks():
            parts.append(f'<text x="{x(value)}%" y="100%" dy="1.3em" text-anchor="middle">{label}</text>')
        parts.append(f'<text x="50%" y="100%" dy="2.7em" text-anchor="middle">{x_label}</text>')
        parts.append(f'<text dy="-0.5em">{y_label}</text>')
        parts.append('<svg viewBox="0 0 100 100" preserveAspectRatio="none" overflow="visible">')
        for points, style, tip in self._lines:
            places = np.column_stack((x(points[:, 0]), 100 - y(points[:, 1])))
            path = "%.2f,%.2f " * len(places) % tuple(places.ravel().tolist())
            parts.append(f'<polyline class="{style}" points="{path}"><title>{escaped(tip)}</title></polyline>')
        parts.append("</svg>")
        for points, style, tip in self._dots:
            place = f'cx="{x(points[0, 0])}%" cy="{100 - y(points[0, 1]):.2f}%"'
            parts.append(f'<circle class="{style}" {place} r="3"><title>{escaped(tip)}</title></circle>')
        keys = (f'<span><i class="{style}"></i>{escaped(text)}</span> ' for text, style in self.legend.items())
        return f'{"".join(parts)}</svg><div class="legend">{"".join(keys)}</div>'
