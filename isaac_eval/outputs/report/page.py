"""The page: one file that holds its styles, charts and videos, has no script, and asks the network for nothing."""

from __future__ import annotations

import base64
import contextlib
import math
import os
import re
import time
from pathlib import Path
from typing import NamedTuple, Sequence

import jinja2
import markupsafe

from isaac_eval.envs.registry import title
from isaac_eval.errors import first_few
from isaac_eval.outputs.along_clip import clip_chart
from isaac_eval.outputs.chart import Axis, series_style
from isaac_eval.outputs.console import margin
from isaac_eval.outputs.differences import assignments
from isaac_eval.outputs.preflight import tables as preflight_tables
from isaac_eval.outputs.report import charts, findings, preflight, survival
from isaac_eval.outputs.report.comparison import Ranking
from isaac_eval.outputs.report.files import verdict_stamp
from isaac_eval.outputs.report.grouping import in_a_line
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.outputs.report.seeds import MIN_RUNS
from isaac_eval.outputs.report.side_by_side import conditions
from isaac_eval.outputs.survival import interval_in_words, undisturbed
from isaac_eval.outputs.video.store import BEST, current_videos, shown_in
from isaac_eval.results.failures import Failure, failure_file, how_it_ended, read_failure
from isaac_eval.results.margins import in_words
from isaac_eval.store.early_ends import early_ends
from isaac_eval.store.records import Measurement
from isaac_eval.store.working import falls_in_words
from isaac_eval.terminal import number, printable

_VIDEO_BYTES = 40 * 2**20  # in one page


class Video(NamedTuple):
    """A video on the page."""

    caption: str
    path: Path
    content: str  # base64; empty if the page had no room for it


def with_interval(mean: float, interval: Sequence[float] | None) -> str:
    """A figure as "mean ± margin", to two digits of the margin: close scores show apart, and rough ones look rough."""
    half = margin(mean, interval) if interval else 0.0
    if not 1e-4 < half < 1e7:
        return number(mean) + (f" ± {half:.2g}" if interval else "")
    decimals = max(0, 1 - math.floor(math.log10(half)))
    return f"{_rounded(mean, decimals):.{decimals}f} ± {half:.{decimals}f}"


def _rounded(value: float, decimals: int) -> float:
    """Rounds, and never to -0."""
    return round(value, decimals) + 0.0


def _score(result: Measurement) -> str:
    return with_interval(result["return"]["mean"], result["return"]["ci95"])


def _caption(video: Path) -> str:
    if video.name != BEST:
        return "Through training, with first scores"
    return "The best" if shown_in(video).figures else "The best; the return in the picture may be its first score"


class _Embedder:
    """Reads videos into the page while it has room. Those that are asked for first get it."""

    def __init__(self) -> None:
        self._room = _VIDEO_BYTES

    def video(self, path: Path, caption: str) -> Video | None:
        with contextlib.suppress(OSError):
            # A page gets passed on, so a link in a run folder must not draw another file into it.
            if not path.is_symlink():
                content = path.read_bytes() if path.stat().st_size <= self._room else b""
                self._room -= len(content)
                return Video(caption, path, base64.b64encode(content).decode())
        return None

    def of_best(self, run: ScoredRun) -> list[Video]:
        paths = current_videos(run.folder.out.root / "videos", run.best)
        return [video for path in paths if (video := self.video(path, _caption(path)))]

    def failures(self, run: ScoredRun) -> list[tuple[Failure, Video | None]]:
        out = run.folder.out
        found = filter(
            None, (read_failure(out, run.best, name) for name in run.scenarios if re.fullmatch(r"\w[\w-]*", name))
        )
        return [(failure, self.video(failure_file(out, failure["scenario"], ".mp4"), "")) for failure in found]


def _shown(value: object) -> object:
    """Makes a value printable. A file's name can hold control characters, or bytes that are no text."""
    if isinstance(value, str) and not isinstance(value, markupsafe.Markup) and not value.isprintable():
        return printable(value)
    return value


def render(rankings: Sequence[Ranking], unscored: Sequence[str]) -> bytes:
    """The page on these rankings. `unscored` names the runs that are left out."""
    runs = [run for ranking in rankings for run in ranking.runs]
    embedder = _Embedder()
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number,
        score=_score,
        settings=assignments,
        in_a_line=in_a_line,
        listed=first_few,
        simulator=title,
        falls=lambda line: falls_in_words(line["metrics"]),
        percent="{:.0%}".format,
        change=lambda share: f"{_rounded(share, 2):+.0%}",
        precise=lambda value: f"{value + 0.0:.5g}",
        stamp=verdict_stamp,
    )
    environment.globals.update(
        Axis=Axis,
        series_style=series_style,
        charts=charts,
        clip_chart=clip_chart,
        early_ends=early_ends,
        findings=findings,
        conditions=conditions,
        with_interval=with_interval,
        describe=lambda result: f"epoch {result['epoch']}: {_score(result)}",
        videos={run: embedder.of_best(run) for run in runs},
        failures={run: embedder.failures(run) for run in runs},
        survival=survival,
        preflight=preflight,
        preflight_tables=preflight_tables,
        how_it_ended=how_it_ended,
        in_words=in_words,
        interval_in_words=interval_in_words,
        undisturbed=undisturbed,
        made_at=time.strftime("%Y-%m-%d %H:%M %Z"),
        made_in=os.getcwd(),
        MIN_RUNS=MIN_RUNS,
    )
    return environment.get_template("page.html").render(rankings=rankings, runs=runs, unscored=unscored).encode()
