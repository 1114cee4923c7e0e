"""What a velocity task says about itself."""

from __future__ import annotations

import math
from typing import Sequence

from isaac_eval.task_spec import Control, Marker, Metric, TaskSpec

TRACKING_WIDTH = 0.25  # (m/s)^2, and (rad/s)^2

METRICS = (
    Metric("tracking", "tracking", "", "higher", 0.0, 1.0),
    Metric("idle_tracking", "tracking when standing still", "", None, 0.0, 1.0),
    Metric("velocity_error", "velocity error", "m/s", "lower", 0.0, digits=3, is_headline=True),
    Metric(
        "yaw_rate_error",
        "yaw rate error",
        "rad/s",
        "lower",
        0.0,
        digits=3,
        is_headline=True,
        large_error=math.sqrt(TRACKING_WIDTH),
    ),
    Metric("cost_of_transport", "cost of transport", "", "lower", 0.0, is_headline=True),
)


def velocity_spec(x: Sequence[float], y: Sequence[float], yaw: Sequence[float]) -> TaskSpec:
    """For commands that are drawn from these ranges."""
    return TaskSpec(
        metrics=METRICS,
        quality="tracking",
        idle_quality="idle_tracking",
        controls=(
            Control("ahead", "m/s", x[0], x[1], "ahead", "back"),
            Control("left", "m/s", y[0], y[1], "step left", "step right"),
            Control("turn", "rad/s", yaw[0], yaw[1], "turn left", "turn right"),
        ),
        markers=(Marker("command", "arrow"), Marker("actual", "arrow", is_measured=True)),
    )
