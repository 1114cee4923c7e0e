"""failures/: for each scenario, how the best's worst episode ended, and a video of its last seconds."""

from __future__ import annotations

from pathlib import Path
from typing import TypedDict, cast

from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.files import inside, read_json
from isaac_eval.store.layout import OutFolder


class _LaterTraces(TypedDict, total=False):
    actions: list[str]  # the kind of each joint's targets. Where that is a velocity, `positions` holds velocities.


class Traces(_LaterTraces):
    """The joints in an episode's last seconds: a row for each joint, and a column for each of `seconds`."""

    joints: list[str]
    seconds: list[float]
    targets: list[list[float]]
    positions: list[list[float]]
    torques: list[list[float]]


class Failure(TypedDict):
    """The worst episode of one checkpoint under one scenario."""

    weights: str
    settings_id: str
    scenario: str
    scenario_settings: dict[str, object]
    total_return: float
    seconds: float
    ending: str  # terminated, timed out, capped or diverged
    ended_by: list[str]  # the task's terminations, where it names them
    traces: Traces | None


def failure_file(out: OutFolder, scenario: str, suffix: str = ".json") -> Path:
    """Where the record of this scenario belongs, or with ".mp4" its video."""
    return inside(out.failures, f"{scenario}{suffix}")


def read_failure(out: OutFolder, best: BestRecord, scenario: str) -> Failure | None:
    """The stored failure. None unless it is of this best, under that scenario as it is now defined."""
    stored = read_json(failure_file(out, scenario))
    wanted = best["weights"], best["settings_id"], scenario, best.get("scenarios", {}).get(scenario, {})
    is_current = tuple(map(stored.get, ("weights", "settings_id", "scenario", "scenario_settings"))) == wanted
    return cast(Failure, stored) if is_current and stored.keys() >= Failure.__annotations__.keys() else None


def how_it_ended(failure: Failure) -> str:
    """In words, as in "ended by base_contact after 1.2 s"."""
    after = f"after {failure['seconds']:.1f} s"
    if failure["ending"] == "terminated":
        return f"ended by {' and '.join(failure['ended_by']) or 'the task'} {after}"
    if failure["ending"] == "diverged":
        return f"the physics diverged {after}"
    return f"still going {after}, when time ran out"
