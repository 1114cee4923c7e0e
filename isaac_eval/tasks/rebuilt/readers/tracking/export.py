"""The tracking task of an ONNX export that has nothing else. BeyondMimic's and mjlab's hold their motion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.metadata import (
    assume_stock_motors,
    exported_observations,
    listed_in,
    read_exported_joints,
    report_unread,
)
from isaac_eval.tasks.rebuilt.readers.protocol import Metadata, Reader, Saved
from isaac_eval.tasks.rebuilt.readers.saved_terms import Term
from isaac_eval.tasks.rebuilt.readers.tracking.usual import OBSERVATIONS, assume_usual_task

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_CONTROL_PERIOD = 0.02
_OWN_KEYS = ("anchor_body_name", "body_names")
_ALIASES = {"body_pos": "robot_body_pos_b", "body_ori": "robot_body_ori_b"}


def read(draft: Draft, saved: Saved) -> Reading:
    metadata = saved.document
    names = read_exported_joints(draft, metadata)
    known: dict[str, Term] = {name: (term, {}) for name, term in {**OBSERVATIONS, **_ALIASES}.items()}
    # Only the order of the joints tells the two tools apart. Isaac Lab's velocities are the base's own, and no IMU's.
    is_isaac_lab = names != [name for name in draft.robot.joints if name in names]
    if is_isaac_lab:
        known.update({name: (name, {}) for name in ("base_lin_vel", "base_ang_vel")})
    else:
        draft.put("assumed", velocity_point="origin", friction_cone="pyramidal")
    draft.put(observations=exported_observations(draft, metadata, known))
    tool = "BeyondMimic's" if is_isaac_lab else "mjlab's"
    draft.assume(
        "observations",
        f"An export only names its observations, so each is taken to be the one of that name in {tool} tracking task. "
        "The run's env.yaml, in run_config=FILE, would settle that.",
    )
    draft.put(control_period=_CONTROL_PERIOD)
    draft.assume("control_period", f"An export does not give its control period, so {_CONTROL_PERIOD} s is assumed.")
    assume_stock_motors(draft, names)
    assume_usual_task(draft, {"anchor": metadata["anchor_body_name"], "bodies": listed_in(metadata, "body_names")})
    report_unread(draft, metadata, _OWN_KEYS)
    return draft.finish()


def _is_of_tracking_task(metadata: Metadata) -> bool:
    return all(listed_in(metadata, key) for key in ("joint_names", "observation_names", *_OWN_KEYS))


READER = Reader(read, in_metadata=_is_of_tracking_task)
