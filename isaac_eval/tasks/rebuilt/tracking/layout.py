"""How a motion's file lies on a robot: which joint each column is, and how its quaternions are written."""

from __future__ import annotations

from pathlib import Path
from typing import Iterator, NamedTuple

import numpy as np

from isaac_eval.errors import UsageError, suggest
from isaac_eval.formats.motion import MotionFile, is_csv
from isaac_eval.tasks.rebuilt.model.build import RobotModel
from isaac_eval.tasks.rebuilt.tracking.contract import Motion
from isaac_eval.tasks.robots.robot import matching
from isaac_eval.tasks.robots.source import Frame

_CONVENTIONS = ("file", "isaaclab", "isaacgym")
OTHER_ROBOT = "Name this robot's motion with motion=FILE, or the motion's robot with robot=FILE."


class Layout(NamedTuple):
    """One way to read a motion's file."""

    joints: list[str]  # of its columns, by the model's names
    quaternion: str

    def configurations(self, motion: MotionFile, built: RobotModel, frames: slice = slice(None)) -> np.ndarray:
        """The model's `qpos` for each of these frames. A joint that the motion lacks has its default pose."""
        quaternions = np.roll(motion.quaternion[frames], int(self.quaternion == "xyzw"), axis=1).astype(float)
        qpos = np.tile(built.pose, (len(quaternions), 1))
        qpos[:, :3], qpos[:, 3:7] = motion.position[frames], quaternions / np.linalg.norm(quaternions, axis=1)[:, None]
        columns = [built.model.joint(name).qposadr[0] for name in built.joints.names]
        qpos[:, columns] = motion.joint_position[frames][:, self.columns_of(built.joints.names)]
        return qpos

    def columns_of(self, joints: list[str]) -> list[int]:
        return [self.joints.index(name) for name in joints]


def layout_of(settings: Motion, motion: MotionFile, built: RobotModel) -> Layout:
    """The layout that the task gives. Raises UsageError for a motion with other joints than the robot."""
    order = settings.joint_order or ("file" if is_csv(settings.file) else built.joints.names)
    joints = _in_order(order, built) if isinstance(order, str) else _listed(order, built)
    name, count = Path(settings.file).name, motion.joint_position.shape[1]
    if count != len(joints):
        owner = (
            f"the task on {built.robot.path.name}" if len(joints) == len(built.joints.names) else "motion.joint_order"
        )
        raise UsageError(f"The motion {name} has {count} joints, and {owner} has {len(joints)}. {OTHER_ROBOT}")
    return Layout(joints, settings.quaternion or ("xyzw" if is_csv(name) else "wxyz"))


def _in_order(convention: str, built: RobotModel) -> list[str]:
    return [name for name in built.robot.ordered(convention) if name in built.joints.names]


def _listed(patterns: list[str], built: RobotModel) -> list[str]:
    robot, joints = built.robot, []
    for pattern in patterns:
        if not (found := matching(pattern, robot.joints)):
            raise UsageError(
                f"The motion has {len(patterns)} joints, and {robot.path.name} has {len(robot.joints)}, of which none "
                f"is its {pattern}. {OTHER_ROBOT}"
            )
        joints += found
    if unclear := [name for name in built.joints.names if joints.count(name) != 1]:
        raise UsageError(
            f"The motion has {len(joints)} joints, and the task on {robot.path.name} has {len(built.joints.names)}. "
            f"motion.joint_order must name {unclear[0]} once. {OTHER_ROBOT}"
        )
    return joints


def other_layouts(layout: Layout, built: RobotModel) -> Iterator[tuple[dict[str, object], Layout]]:
    """Each other layout that such files have, with the keys under `motion` that give it. Single changes come first."""
    swapped = "xyzw" if layout.quaternion == "wxyz" else "wxyz"
    yield {"quaternion": swapped}, layout._replace(quaternion=swapped)
    motors = [name for name in built.contract.motor_order if name]
    known = [*((each, _in_order(each, built)) for each in _CONVENTIONS), (motors, motors), (built.joints.names,) * 2]
    orders: dict[tuple[str, ...], object] = {}
    for value, joints in known:
        if joints != layout.joints and sorted(joints) == sorted(layout.joints):
            orders.setdefault(tuple(joints), value)
    for order, key in orders.items():
        yield {"joint_order": key}, layout._replace(joints=list(order))
    for order, key in orders.items():
        yield {"joint_order": key, "quaternion": swapped}, Layout(list(order), swapped)


def tracked_bodies(settings: Motion, built: RobotModel) -> list[str]:
    return settings.bodies or list(built.robot.scene.bodies)


def frame_of(name: str, key: str, built: RobotModel) -> Frame:
    """The one body or link of this name. `key` is the setting under `motion` that names it."""
    robot = built.robot
    if name in robot.scene.bodies:
        return Frame(name, np.eye(4))
    if name in robot.source.fused_links:
        return robot.source.fused_links[name]
    raise UsageError(
        f"motion.{key} names {name}, and none of the {len(robot.scene.bodies)} bodies of {robot.path.name} is called "
        f"so. {suggest(name, robot.scene.bodies)} Check that robot= names this run's robot, or set "
        f"eval.task.motion.{key}."
    )
