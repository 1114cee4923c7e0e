"""What a tracking task says about itself."""

from __future__ import annotations

from isaac_eval.task_spec import Metric, TaskSpec
from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract

BODY_WIDTH = 0.2  # m: the root mean square error of the bodies at which tracking is 1 / e
ANCHOR_WIDTH = 0.3  # m, likewise for the anchor's distance from the reference's, in the world

METRICS = (
    Metric("tracking", "tracking", "", "higher", 0.0, 1.0),
    Metric("body_error", "body error", "m", "lower", 0.0, digits=3, is_headline=True),
    Metric("global_body_error", "body error in the world", "m", "lower", 0.0, digits=3, is_headline=True),
    Metric("joint_error", "joint error", "rad", "lower", 0.0, digits=3, is_headline=True),
    Metric("completion", "completion", "", "higher", 0.0, 1.0, is_headline=True),
)


def tracking_spec(contract: TrackingContract) -> TaskSpec:
    start = round(contract.clip_steps.start * contract.control_period, 9)
    return TaskSpec(metrics=METRICS, quality="tracking", along_clip="body_error", clip_start=start)
