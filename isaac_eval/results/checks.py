"""The checks of a run: checks.jsonl has every one that finished, and check.json the latest."""

from __future__ import annotations

import contextlib
from numbers import Real
from typing import cast

from isaac_eval.results.older.checks import is_wired_as, unlisted_check
from isaac_eval.store.files import JsonLines, read_json, write_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import CheckRecord
from isaac_eval.trees import has_kinds

_UNFINISHED = {"passed": False, "finished": False, "requirements": []}
_CHECK = {"weights": str, "settings_id": str, "passed": bool, "differs": list}
_ROW = {"name": str, "limit": Real, "value": Real, "ci95": list, "episodes": int, "verdict": str, "passed": bool}


def begin_check(out: OutFolder) -> None:
    """Withdraws an earlier pass, so that a check that is refused or interrupted leaves none standing."""
    if _is_check(unlisted := unlisted_check(out)):
        JsonLines(out.checks).append(unlisted)
    if read_json(out.check) or out.checks.exists():
        write_json(out.check, _UNFINISHED)


def record_check(out: OutFolder, check: CheckRecord) -> None:
    """Stores a finished check, as the latest."""
    JsonLines(out.checks).append(check)
    write_json(out.check, check)


def is_unfinished(out: OutFolder) -> bool:
    """Whether the latest check is still running, or ended without an outcome."""
    return read_json(out.check).get("finished") is False


def last_check(out: OutFolder, weights: str, wiring: str, settings_id: str = "") -> CheckRecord | None:
    """The last finished check of these weights with this wiring. `settings_id` is that of the best."""
    checks = [read_json(out.check)]
    with contextlib.suppress(OSError):
        checks = list(JsonLines(out.checks).read_new()) or checks
    for check in reversed(checks):
        if _is_check(check) and check["weights"] == weights and is_wired_as(check, wiring, settings_id):
            return cast(CheckRecord, check)
    return None


def _is_check(stored: dict[str, object]) -> bool:
    rows = stored.get("requirements")
    has_rows = isinstance(rows, list) and bool(rows) and all(has_kinds(row, _ROW) for row in rows)
    return has_rows and has_kinds({"differs": [], **stored}, _CHECK)
