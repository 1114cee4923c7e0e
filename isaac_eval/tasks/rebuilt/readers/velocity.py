"""task=Velocity: a contract for training any legged robot, with what the user left open worked out from its model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import TASK_NAME, Reading
from isaac_eval.tasks.rebuilt.readers.harmless import VELOCITY
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved, source_in_config

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft
    from isaac_eval.tasks.robots.robot import Robot

_OBSERVES_VELOCITY = "observes_velocity"
_STIFFNESS = 8.0  # N m/rad for each kilogram on a leg, a little above what Unitree and ANYbotics use
_DAMPING = 0.025  # seconds: damping over stiffness


def read(draft: Draft, saved: Saved) -> Reading:
    robot, task = draft.robot, saved.document
    draft.account_for({"env": task.get("env")}, VELOCITY)  # any other key is the contract's, or is refused
    draft.put(**{key: value for key, value in task.items() if key not in ("name", "env", _OBSERVES_VELOCITY)})
    observes_velocity = task.get(_OBSERVES_VELOCITY, True)
    if not isinstance(observes_velocity, bool):
        raise UsageError(f"task.{_OBSERVES_VELOCITY} is {observes_velocity}. Set it to True or False.")
    if not observes_velocity:
        draft.put(observations=[each for each in task["observations"] if each["term"] != "base_lin_vel"])
    stiffness, _ = usual_gains(robot)
    if task["default_pose"] is None:
        draft.put("assumed", default_pose=usual_pose(robot))
    if task["stiffness"] is None:
        draft.put("assumed", stiffness=stiffness)
    if task["damping"] is None:
        given = task["stiffness"] if isinstance(task["stiffness"], (int, float)) else stiffness
        draft.put("assumed", damping=round(_DAMPING * given, 6))
    return draft.finish()


def usual_gains(robot: Robot) -> tuple[float, float]:
    """A stiffness and a damping that suit the robot's weight."""
    from isaac_eval.tasks.robots.stance import feet_of  # which loads MuJoCo

    stiffness = float(f"{_STIFFNESS * robot.model.body_mass.sum() / max(2, len(feet_of(robot))):.2g}")
    return stiffness, round(_DAMPING * stiffness, 6)


def usual_pose(robot: Robot) -> dict[str, float]:
    """The model's keyframe, or else a crouch."""
    from isaac_eval.tasks.robots.stance import standing_pose

    pose = {name: angle for name, angle in robot.source.pose.items() if name in robot.joints}
    return pose if any(pose.values()) else standing_pose(robot)


READER: Reader = Reader(read, find=lambda run: source_in_config(run, TASK_NAME, READER), is_trainable=True)
