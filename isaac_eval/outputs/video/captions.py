"""The words, and the small learning curve, that are drawn on a video.

Pillow draws the curve, since turning the report's SVG into pixels would take a native library such as Cairo.
"""

from __future__ import annotations

import functools
from typing import Sequence, cast

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from isaac_eval.outputs.console import with_interval
from isaac_eval.settings import NOMINAL
from isaac_eval.store.records import Headline

_PANEL = (16, 22, 34, 200)
_BRIGHT = (255, 255, 255, 255)
_DIM = (190, 201, 218, 255)
_ACCENT = (255, 163, 61, 255)
_OVERSAMPLE = 3  # PIL smooths no line or corner


def score_lines(task: str, score: Headline) -> list[str]:
    """The caption of a checkpoint: its task and epoch, and its return."""
    figure = with_interval(score["return"]).replace("+-", "\N{PLUS-MINUS SIGN}")
    scenario = score.get("scenario", NOMINAL)  # the best's figure may be that of its worst scenario
    under = "" if scenario == NOMINAL else f" under {scenario}"
    return [f"{task[:32]} \N{MIDDLE DOT} epoch {score['epoch']}", f"return {figure}{under}"]


@functools.lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont:
    return cast(ImageFont.FreeTypeFont, ImageFont.load_default(size))


class Caption:
    """Panels that are drawn on each picture: lines of text at the top left, and a learning curve at the top right.

    `curve` is (x, y) points, and `reached` how far along x to mark.
    """

    def __init__(
        self,
        size: tuple[int, int],
        lines: Sequence[str],
        curve: Sequence[tuple[float, float]] = (),
        reached: float = 0.0,
    ) -> None:
        self._size = size
        unit = min(size[1] / 360, size[0] / 480)
        margin = round(12 * unit)
        self._panels = [(_words(lines, unit), (margin, margin))] if any(lines) else []
        if len(curve) > 1:
            chart = _chart(np.array(curve, float), reached, unit)
            self._panels.append((chart, (size[0] - margin - chart.width, margin)))

    def on(self, pixels: np.ndarray) -> Image.Image:
        """The picture, fitted to the video's size, with the caption."""
        picture = Image.fromarray(np.ascontiguousarray(pixels))
        if picture.size != self._size:
            enlarged = picture.height * 2 <= self._size[1]  # as a game's few pixels, which should stay crisp
            resampling = Image.Resampling.NEAREST if enlarged else Image.Resampling.BILINEAR
            picture = ImageOps.pad(picture, self._size, resampling, _PANEL[:3])
        for panel, corner in self._panels:
            picture.paste(panel, corner, panel)
        return picture


def _panel(width: float, height: float, scale: float) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    panel = Image.new("RGBA", (round(width), round(height)), (*_PANEL[:3], 0))
    draw = ImageDraw.Draw(panel)
    draw.rounded_rectangle((0, 0, panel.width - 1, panel.height - 1), round(7 * scale), _PANEL)
    return panel, draw


def _words(lines: Sequence[str], unit: float) -> Image.Image:
    scale = unit * _OVERSAMPLE
    lines = [" ".join(line.split())[:100] for line in lines]
    fonts = [_font(round((13 if index else 18) * scale)) for index in range(len(lines))]
    tops = np.cumsum([6 * scale] + [1.3 * font.size for font in fonts])
    width = max(font.getlength(line) for font, line in zip(fonts, lines))
    panel, draw = _panel(width + 22 * scale, tops[-1] + 6 * scale, scale)
    for index, (font, line) in enumerate(zip(fonts, lines)):
        draw.text((11 * scale, tops[index]), line, _DIM if index else _BRIGHT, font)
    return panel.reduce(_OVERSAMPLE)


def _chart(curve: np.ndarray, reached: float, unit: float) -> Image.Image:
    scale = unit * _OVERSAMPLE
    panel, draw = _panel(130 * scale, 52 * scale, scale)
    shares = (curve - curve.min(axis=0)) / np.maximum(np.ptp(curve, axis=0), 1e-12)
    points = [(x, y) for x, y in (((10, 42) + shares * (110, -32)) * scale).tolist()]
    done = max(1, int((curve[:, 0] <= reached).sum()))
    draw.line(points, (110, 122, 142, 255), max(1, round(1.5 * scale)), "curve")
    draw.line(points[:done], _ACCENT, max(1, round(2 * scale)), "curve")
    (x, y), radius = points[done - 1], 3.5 * scale
    draw.ellipse((x - radius, y - radius, x + radius, y + radius), _BRIGHT)
    return panel.reduce(_OVERSAMPLE)
