"""Keeps a damaged best.json, or a damaged line of results.jsonl, from the rest of the program."""

from __future__ import annotations

from typing import Any, Iterator, cast

from isaac_eval.results.older.scores import current_result
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.files import JsonLines, is_plain_name
from isaac_eval.store.records import Measurement, Result
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.trees import lookup


def checked_best(stored: dict[str, Any]) -> BestRecord:
    """The content of best.json. Raises LookupError or TypeError if it is damaged."""
    if not {"checkpoint", "epoch", "frame", "return", "confirmed", "rank_by"} <= stored.keys():
        raise LookupError
    lists = [stored.get("assumptions", []), stored.get("differs", []), lookup(stored, "scored_with.arguments", [])]
    if not all(isinstance(each, list) and all(isinstance(text, str) for text in each) for each in lists):
        raise TypeError
    return cast(BestRecord, stored)


def valid_lines(file: JsonLines) -> Iterator[Result]:
    """Passes over a line that is JSON, but lacks what is needed to place it."""
    for line in map(current_result, file.read_new()):
        try:
            if line["status"] == "ok":
                ScorePoint.of(cast(Measurement, line))
                dict(line["scenario_settings"])
                keys = ("scenario", "kind" if line["kind"] == "score" else "purpose")
            else:
                keys = ("checkpoint", "reason")
            is_valid = all(isinstance(line[key], str) for key in ("settings_id", *keys))
            is_valid &= isinstance(line.get("rescored", 0), int)
            is_valid &= is_plain_name(line["settings_id"]) and is_plain_name(line.get("weights") or "")
        except (LookupError, TypeError, ValueError):
            continue
        if is_valid:
            yield cast(Result, line)
