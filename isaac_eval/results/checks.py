"""The checks of a run: checks.jsonl has every one that finished, and check.json the latest.

deployment.json says, for each wiring, how the deployment files in the run's folder compare with it.
"""

from __future__ import annotations

import contextlib
import hashlib
from numbers import Real
from pathlib import Path
from typing import Iterator, Sequence, cast

from isaac_eval.results.older.checks import is_wired_as, unlisted_check
from isaac_eval.store.files import JsonLines, read_json, write_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.trial_records import CheckRecord, FileInRun
from isaac_eval.trees import has_kinds

DEPLOY = "deploy"  # the requirement that a deployment file is wired as the run is

_MOST_DIGESTED = 2**20  # bytes
_FILE = {"file": str, "digest": str, "note": str}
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
    """The last finished check of these weights with this wiring. `settings_id` is that of the best.

    One that passed on a deployment file alone says nothing of the policy, so it is added to the last that does.
    """
    checks = [read_json(out.check)]
    with contextlib.suppress(OSError):
        checks = list(JsonLines(out.checks).read_new()) or checks
    own = [
        cast(CheckRecord, check)
        for check in checks
        if _is_check(check) and check["weights"] == weights and is_wired_as(check, wiring, settings_id)
    ]
    if not own:
        return None
    last, of_policy = own[-1], [check for check in own if not is_of_file_alone(check)]
    if not (of_policy and last["passed"] and is_of_file_alone(last)):
        return last
    earlier = of_policy[-1]
    rows = [*(row for row in earlier["requirements"] if row["name"] != DEPLOY), *last["requirements"]]
    unmet = {row["name"] for row in earlier["requirements"] if not row["passed"]}
    return {**earlier, "requirements": rows, "passed": earlier["passed"] or unmet == {DEPLOY}}


def is_of_file_alone(check: CheckRecord) -> bool:
    """Whether it had no requirement but that of a deployment file."""
    return all(row["name"] == DEPLOY for row in check["requirements"])


def digest_of(path: Path) -> str:
    """Identifies a deployment file's content. Empty if it cannot be read."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return hashlib.sha256(file.read(_MOST_DIGESTED)).hexdigest()[:16]
    return ""


def record_files(out: OutFolder, wiring: str, files: Sequence[FileInRun]) -> None:
    """Stores how the run's deployment files compare with this wiring. Files that agree make no output folder."""
    known = _files_by_wiring(out)
    if known.get(wiring, []) != files and (out.root.is_dir() or any(each["note"] for each in files)):
        out.root.mkdir(parents=True, exist_ok=True)
        write_json(out.deployment, {"wirings": {**known, wiring: files}})


def notes_on_files(out: OutFolder, wiring: str) -> Iterator[str]:
    """What a verdict on this wiring must say of the deployment files that are in the run's folder now."""
    files = _files_by_wiring(out).get(wiring)
    for each in files if isinstance(files, list) else ():
        if not (out.source and has_kinds(each, _FILE)):
            continue
        name = Path(each["file"])
        if name.is_absolute() or ".." in name.parts or not (out.source.root / name).is_file():
            continue
        if digest_of(out.source.root / name) != each["digest"]:
            yield f"{name} has changed since it was compared with the run. isaac-eval check compares it again."
        elif each["note"]:
            yield each["note"]


def _files_by_wiring(out: OutFolder) -> dict[str, object]:
    stored = read_json(out.deployment).get("wirings")
    return stored if isinstance(stored, dict) else {}


def _is_check(stored: dict[str, object]) -> bool:
    rows = stored.get("requirements")
    has_rows = isinstance(rows, list) and bool(rows) and all(has_kinds(row, _ROW) for row in rows)
    return has_rows and has_kinds({"differs": [], **stored}, _CHECK)
