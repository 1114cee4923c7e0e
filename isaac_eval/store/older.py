"""Reads what earlier releases stored as if today's had written it. Nothing here writes."""

from __future__ import annotations

from typing import Any

from isaac_eval.store.device_kinds import ON_A_GPU, gpu_id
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
    return result
