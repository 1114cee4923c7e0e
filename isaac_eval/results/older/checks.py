"""The checks of version 0.1, which kept only the latest, named no wiring, and did not ask whether a policy works."""

from __future__ import annotations

import re
from typing import Any, Mapping

from isaac_eval.store.best_record import Leader
from isaac_eval.store.files import read_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.trial_records import CheckRecord
from isaac_eval.store.working import is_shown_to_work
from isaac_eval.task_spec import TaskSpec

_NOMINAL_REQUIREMENT = re.compile(r"baseline|(min|max)\.(?!margin)[^.]+")


def unlisted_check(out: OutFolder) -> dict[str, Any]:
    """The content of check.json in a folder that has no checks.jsonl yet. Empty in any other."""
    return {} if out.checks.exists() else read_json(out.check)


def is_wired_as(check: Mapping[str, object], wiring: str, settings_id: str) -> bool:
    """Whether a check played this wiring. Where either names none, the `settings_id` of the best stands for it."""
    if wiring and "wiring" in check:
        return check["wiring"] == wiring
    return bool(wiring or settings_id) and check.get("wired_as", check["settings_id"]) == settings_id


def is_blind_check(check: CheckRecord, best: Leader) -> bool:
    """Whether this check is from before checks asked if a policy works, and the best's score does not show that.

    That score is a nominal one. It cannot show that a robot did not collapse unnoticed under a scenario.
    """
    if "wiring" in check:
        return False
    is_nominal = all(_NOMINAL_REQUIREMENT.fullmatch(each["name"]) for each in check["requirements"])
    return not (is_nominal and is_shown_to_work(best.get("nominal", best), TaskSpec.of(best), best.get("idle")))
