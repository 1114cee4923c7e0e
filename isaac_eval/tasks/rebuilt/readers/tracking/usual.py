"""BeyondMimic's settings, for a description that leaves them out: an export's metadata, or a deploy.yaml."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.tasks.rebuilt.tracking.contract import FAMILY
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

# The standard term behind each name that the three tools give an observation of the motion.
OBSERVATIONS = {
    **{name: name for name in ("motion_anchor_pos_b", "motion_anchor_ori_b", "robot_body_pos_b", "robot_body_ori_b")},
    "motion_command": "command",
}
ENDS = "an episode ends when the anchor tips over, or it or the end of a limb is 0.25 m too high or low"

_TORSO = "torso_link"
_LIMB_BODIES = ("hip_roll", "knee", "ankle_roll", "shoulder_roll", "elbow", "wrist_yaw")
_G1_BODIES = [
    "pelvis",
    *(f"{side}_{part}_link" for side in ("left", "right") for part in _LIMB_BODIES[:3]),
    _TORSO,
    *(f"{side}_{part}_link" for side in ("left", "right") for part in _LIMB_BODIES[3:]),
]
_POSE = {"x": 0.05, "y": 0.05, "z": 0.01, "roll": 0.1, "pitch": 0.1, "yaw": 0.2}
_VELOCITY = {"x": 0.5, "y": 0.5, "z": 0.2, "roll": 0.52, "pitch": 0.52, "yaw": 0.78}


def usual_bodies(draft: Draft) -> Tree:
    """The anchor and the tracked bodies: those of the G1's tasks if the robot has them, and else its base and all."""
    has_all = all(map(draft.robot.frames, _G1_BODIES))
    return {
        "anchor": _TORSO if draft.robot.frames(_TORSO) else draft.robot.base,
        "bodies": _G1_BODIES if has_all else [],
    }


def assume_usual_task(draft: Draft, motion: Tree) -> None:
    """Makes a tracking task of a draft, with what only training's own files tell of its episodes."""
    draft.put(family=FAMILY, motion=motion)
    reset = {
        "pose": {axis: (-size, size) for axis, size in _POSE.items()},
        "velocity": {axis: (-size, size) for axis, size in _VELOCITY.items()},
        "joint_offset": (-0.1, 0.1),
        "joint_limit_factor": 0.9,
    }
    draft.put("assumed", reset=reset, self_collisions=True)
    draft.notes.append(
        f"Nothing describes training's episodes or its ground, so BeyondMimic's are assumed. Starts vary as in its "
        f"training, the robot's parts collide, the friction is 1, and {ENDS}."
    )
