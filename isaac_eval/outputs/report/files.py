"""The files of a report, and how to tell them from a user's files of the same names."""

from __future__ import annotations

import codecs
import os
from pathlib import Path
from typing import Collection, Mapping

from isaac_eval.errors import UsageError
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.files import head_of, write_bytes
from isaac_eval.terminal import short_path
from isaac_eval.trees import fingerprint

# Every release has begun its files like this. Keep it so, or a report could not replace an earlier one.
_PAGE_START = b"<!doctype html>"
_PAGE_TITLE = b" isaac-eval report</title>"
_SHEET_STARTS = (
    b'"run","checkpoint","epoch","frame","kind","purpose","status","scenario","episodes",',
    b'"ranking","rank","run","seed",',
    b'"ranking","settings","runs","iqm",',
)
_HEAD_BYTES = 2**15  # the title holds a path


def is_ours(path: Path) -> bool:
    """Whether this is a page or a CSV file that a report wrote."""
    head = head_of(path, _HEAD_BYTES)
    if head.startswith(_PAGE_START):
        return _PAGE_TITLE in head.partition(b"<style>")[0]
    return head.lstrip(codecs.BOM_UTF8).startswith(_SHEET_STARTS)


def verdict_stamp(best: BestRecord) -> str:
    """A digest of what a report says of the best. The page holds it."""
    keys = ("weights", "settings_id", "rank_by", "return", "caveats", "assumptions")
    return fingerprint({**{key: best.get(key) for key in keys}, "verdict": best["verdict"]["kind"]})


def write_report(contents: Mapping[Path, bytes], unneeded: Collection[Path]) -> None:
    """Writes these files, or none if one would replace a user's. What an earlier report left at `unneeded` goes."""
    for path in contents:
        is_empty = path.is_file() and not path.is_symlink() and not path.stat().st_size  # as from mktemp
        if os.path.lexists(path) and not (is_empty or is_ours(path)):
            raise UsageError(
                f"Cannot write {short_path(path)}: it is there already, and no report wrote it. "
                "Move it, or give the report another name with isaac-eval report RUN out=FILE."
            )
    for path, content in contents.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(path, content)
    for path in filter(is_ours, unneeded):
        path.unlink()
