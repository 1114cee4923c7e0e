"""Reads the scores of earlier releases as if today's had written them."""

from __future__ import annotations

import math
from typing import Any, Mapping

from isaac_eval.store.device_kinds import ON_A_GPU, gpu_id
from isaac_eval.store.records import BAD_ACTION_RATE
from isaac_eval.task_spec import Metric, TaskSpec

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


def predates_collapses(result: Mapping[str, object]) -> bool:
    """Whether it is a rebuilt task's score from when a robot that had collapsed did not count as fallen."""
    return result.get("task_spec") is _VELOCITY_TASK
