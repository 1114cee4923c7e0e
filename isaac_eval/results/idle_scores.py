"""idle.jsonl: what a policy that does nothing earns, once for each set of scores."""

from __future__ import annotations

import contextlib
from typing import Any, cast

from isaac_eval.store.files import JsonLines
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import Idle


def read_idle(out: OutFolder, settings_id: str, rescored: int) -> Idle | None:
    key = {"settings_id": settings_id, "rescored": rescored}
    stored = JsonLines(out.idle).read_new()
    lines = [line for line in stored if key.items() <= line.items() and _is_sound(line.get("idle"))]
    return cast(Idle, lines[-1]["idle"]) if lines else None


def add_idle(out: OutFolder, settings_id: str, rescored: int, idle: Idle) -> None:
    with contextlib.suppress(OSError):  # the next scorer measures it again
        JsonLines(out.idle).append({"settings_id": settings_id, "rescored": rescored, "idle": idle})


def _is_sound(idle: Any) -> bool:
    try:
        numbers = [*idle["means"].values(), *idle["stds"].values()]
        return idle["episodes"] > 0 and all(isinstance(each, (int, float)) for each in numbers)
    except (LookupError, TypeError, AttributeError):
        return False
