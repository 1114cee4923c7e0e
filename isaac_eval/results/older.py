"""Reads what earlier releases stored as if today's had written it. Nothing here writes."""

from __future__ import annotations

import json
import math
import os
import re
from typing import Any, Mapping

from isaac_eval.settings import SCHEMA
from isaac_eval.store.device_kinds import ON_A_GPU, gpu_id
from isaac_eval.store.records import BAD_ACTION_RATE, CheckRecord, Invocation, Leader, LineSettings
from isaac_eval.store.working import is_shown_to_work
from isaac_eval.task_spec import Metric, TaskSpec
from isaac_eval.trees import Tree, nest

# Before results stored a task's description, every rebuilt task was a velocity task with these metrics.
_VELOCITY_TASK = TaskSpec(
    metrics=(
        Metric("tracking", "tracking", "", "higher", 0.0, 1.0),
        Metric("velocity_error", "velocity error", "m/s", "lower", 0.0, digits=3, is_headline=True),
        Metric("yaw_rate_error", "yaw rate error", "rad/s", "lower", 0.0, digits=3, is_headline=True),
        Metric("cost_of_transport", "cost of transport", "", "lower", 0.0, is_headline=True),
        Metric("torque_saturation", "torque saturation", "", "lower", 0.0, 1.0),
    ),
    quality="tracking",
).stored()
_NOMINAL_REQUIREMENT = re.compile(r"baseline|(min|max)\.(?!margin)[^.]+")


def current_result(result: dict[str, Any]) -> dict[str, Any]:
    """A line of results.jsonl in today's form."""
    settings = result.get("settings")
    if not isinstance(settings, dict):
        return result
    if "device_kind" not in settings and settings.get("device", "cpu") != "cpu":
        # The first release stored a GPU's scores under the CPU's settings_id.
        result = {**result, "settings": {**settings, **ON_A_GPU}, "settings_id": gpu_id(result.get("settings_id"))}
    if "rebuilt" in settings and "task_spec" not in result:
        result = {**result, "task_spec": _VELOCITY_TASK}
    return current_figures(result)


def current_figures(record: dict[str, Any]) -> dict[str, Any]:
    """A result or best.json, with the interval of its length and its fall rate as they are worked out today."""
    try:
        return _with_diverged_as_falls(_with_possible_lengths(record))
    except (LookupError, TypeError, ValueError, AttributeError):  # it is damaged, which its reader finds out
        return record


def _with_possible_lengths(record: dict[str, Any]) -> dict[str, Any]:
    length, metrics = record["length"], record["metrics"]
    low, high = length["ci95"] or (1.0, 1.0)
    longest = length["max"] if metrics["timeout_rate"] or metrics["capped_rate"] else math.inf
    if low >= 1 and high <= longest:
        return record
    return {**record, "length": {**length, "ci95": [max(low, 1.0), min(high, longest)]}}


def _with_diverged_as_falls(record: dict[str, Any]) -> dict[str, Any]:
    metrics, count = record["metrics"], record["episodes"]
    if not metrics["diverged_rate"] or BAD_ACTION_RATE in metrics:
        return record
    # The bound keeps it from being added twice, to a best.json that was made from such a result.
    rate = min(metrics["fall_rate"] + metrics["diverged_rate"], 1 - metrics["timeout_rate"] - metrics["capped_rate"])
    record = {**record, "metrics": {**metrics, "fall_rate": rate}}
    if "metrics_std" in record and count > 1:
        record["metrics_std"] = {
            **record["metrics_std"],
            "fall_rate": math.sqrt(rate * (1 - rate) * count / (count - 1)),
        }
    return record


def is_blind_check(check: CheckRecord, best: Leader) -> bool:
    """Whether this check is from before checks asked if a policy works, and the best's score does not show that.

    That score is a nominal one. It cannot show that a robot did not collapse unnoticed under a scenario.
    """
    if "wiring" in check:
        return False
    is_nominal = all(_NOMINAL_REQUIREMENT.fullmatch(each["name"]) for each in check["requirements"])
    return not (is_nominal and is_shown_to_work(best.get("nominal", best), TaskSpec.of(best), best.get("idle")))


def predates_collapses(result: Mapping[str, object]) -> bool:
    """Whether it is a rebuilt task's score from when a robot that had collapsed did not count as fallen."""
    return result.get("task_spec") is _VELOCITY_TASK


def inferred_invocation(best: Leader, settings: LineSettings | None) -> Invocation:
    """The command that scored a folder of the first release, which did not record it, as far as the results tell."""
    given = settings_of_best(best, settings) if settings else {}
    scoring = (key for key in given if SCHEMA[key].role == "scoring")
    return {"arguments": [f"{key}={json.dumps(given[key])}" for key in scoring], "folder": ""}


def settings_of_best(best: Leader, settings: LineSettings) -> Tree:
    """What a folder of version 0.1 would remember, from its best and the settings of that one's score."""
    told = dict(settings)
    found: Tree = {f"eval.{key}": told[key] for key in ("num_envs", "episodes", "max_steps", "seed", "deterministic")}
    found["eval.rank_by"] = "return" if "constant_reward" in best else best["rank_by"]
    found["eval.task"] = nest({key: _as_given(value) for key, value in settings["task_overrides"].items()})
    found["eval.env_state"] = nest(settings.get("env_state", {}))
    found["eval.scenarios"] = best.get("scenarios", {})
    found["sigma"] = settings["sigma"]
    invocation = best.get("scored_with")
    if not invocation and settings["simulator"] == "mujoco":
        found["task"] = settings["task"]
    for key, _, value in (word.partition("=") for word in invocation["arguments"]) if invocation else ():
        if key in ("run_config", "task_file") and invocation:
            found[key] = os.path.join(invocation["folder"], value)
        elif key in ("task", "activation", "simulator", "trainer"):
            found[key] = value.strip('"')
        elif key in ("eval.retest_episodes", "eval.confirm_episodes", "eval.stress_top") and value.isdecimal():
            found[key] = int(value)
        elif key == "imports" and "code_digest" in settings:
            found[key] = value.strip("[]").split(",")
    return {key: value for key, value in found.items() if value != SCHEMA[key].default}


def _as_given(recorded: object) -> object:
    """Results are strict JSON, so they hold an infinite clip as text."""
    return float(recorded) if recorded in ("inf", "-inf") else recorded
