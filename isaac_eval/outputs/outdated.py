"""Moves the files that describe an earlier best to outdated/, so that none of them passes for current."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Callable, Iterable

from isaac_eval.formats.checkpoint import checkpoint_names
from isaac_eval.formats.onnx_metadata import spells_our_keys
from isaac_eval.outputs.export_metadata import gives_verdict
from isaac_eval.outputs.report.files import is_ours, verdict_stamp
from isaac_eval.outputs.video.store import BEST, TIMELAPSE, current_videos
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.store.best_record import BestRecord, ScorerSummary
from isaac_eval.store.layout import OutFolder
from isaac_eval.terminal import short_path

log = logging.getLogger(__name__)

_PAGE = "report.html"
_SHEETS = ("report.csv", "report-ranking.csv", "report-seeds.csv")
_EXPORTS_OF_THE_BEST = ("best.onnx", "best_with_contract.onnx")
_FOR_UNITREE = "unitree/best/exported/policy.onnx"


def is_outdated(page: Path, bests: Iterable[BestRecord]) -> bool:
    """Whether there is a report of ours here that does not tell of each of these as it stands."""
    content = page.read_bytes() if is_ours(page) else b""
    return bool(content) and any(verdict_stamp(best).encode() not in content for best in bests)


def our_exports(out: OutFolder) -> list[Path]:
    """The files in the output folder that `isaac-eval export` wrote."""
    paths = [out.root / name for name in sorted(checkpoint_names(out.root, ".onnx"))]
    paths += sorted(out.unitree.glob("*/exported/policy.onnx"))
    return [
        path for path in paths if path != out.best_checkpoint and path.is_file() and spells_our_keys(path.read_bytes())
    ]


def set_aside(out: OutFolder, paths: Iterable[Path]) -> None:
    """Moves those of these files that exist to outdated/."""
    for path in filter(Path.is_file, paths):
        (out.root / "outdated").mkdir(exist_ok=True)
        path.replace(out.root / "outdated" / path.name)


def set_report_aside(out: OutFolder) -> None:
    set_aside(out, filter(is_ours, (out.root / name for name in (*_SHEETS, _PAGE))))
    log.info("The report is out of date, and is now %s.", short_path(out.root / "outdated" / _PAGE))


def _set_export_aside(out: OutFolder, export: Path, cause: str) -> None:
    set_aside(out, [export])
    moved = short_path(out.root / "outdated" / export.name)
    log.info("%s, so its export is now %s. isaac-eval export makes a new one.", cause, moved)


def outdate_unmarked_exports(out: OutFolder) -> None:
    """Sets aside the exports of the best that hold no verdict.

    For when the settings change. An export of version 0.1 names no wiring, by which it could be known later.
    """
    for export in our_exports(out):
        if export.name in _EXPORTS_OF_THE_BEST and not gives_verdict(export.read_bytes()):
            _set_export_aside(out, export, "The best is now chosen under other settings")


def _why_outdated(path: Path, best: BestRecord) -> str:
    """The start of a sentence, or nothing if this export may stay. The digests are in its metadata."""
    export, is_named_best = path.read_bytes(), path.name in _EXPORTS_OF_THE_BEST or path.match(_FOR_UNITREE)
    if best["weights"].encode() not in export:
        return "The best has changed" if is_named_best else ""
    if not gives_verdict(export):
        return ""
    if best.get("wiring", "").encode() not in export:
        return "The best is now wired otherwise" if is_named_best else ""
    kind = best["verdict"]["kind"]
    if not gives_verdict(export, kind) and (kind == "do_not_ship" or gives_verdict(export, "ship")):
        return "The verdict on the best has changed"
    return ""


class OutdatedFiles(Reporter):
    """Sets aside each report, export and video that a new best outdates.

    For the scorer that owns the folder. Once all is scored, `write_report` replaces a report that was moved.
    """

    def __init__(self, out: OutFolder, write_report: Callable[[], object]) -> None:
        self._out = out
        self._page = out.root / _PAGE
        self._write_report = write_report
        self._checked = ""

    def best(self, best: BestRecord) -> None:
        if verdict_stamp(best) != self._checked:
            self._move_outdated(best)
            self._checked = verdict_stamp(best)

    def finish(self, summary: ScorerSummary) -> None:
        if summary["best"]:
            self._move_outdated(summary["best"])  # an export may have ended since the best last changed
            was_moved = (self._out.root / "outdated" / _PAGE).exists() and not self._page.exists()
            if was_moved or self._is_older_than_failures():
                self._write_report()

    def _is_older_than_failures(self) -> bool:
        failures = self._out.failures.glob("*.json")
        return is_ours(self._page) and any(path.stat().st_mtime > self._page.stat().st_mtime for path in failures)

    def _move_outdated(self, best: BestRecord) -> None:
        out, videos = self._out, self._out.root / "videos"
        set_aside(out, {videos / BEST, videos / TIMELAPSE} - set(current_videos(videos, best)))
        for export in our_exports(out):
            if cause := _why_outdated(export, best):
                _set_export_aside(out, export, cause)
        if is_outdated(self._page, [best]):
            set_report_aside(out)
