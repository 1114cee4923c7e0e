"""How Unitree's SDK numbers the motors of its robots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Sequence

if TYPE_CHECKING:
    from isaac_eval.tasks.robots.robot import Robot


SET_MOTORS = "List the robot's joints as its SDK numbers the motors: eval.task.motor_order=[...]."


def _joints(limbs: str, parts: str) -> list[str]:
    return [f"{limb}_{part}_joint" for limb in limbs.split() for part in parts.split()]


_LEGS, _SIDES = "FR FL RR RL", "left right"
_SHOULDER = "shoulder_pitch shoulder_roll shoulder_yaw elbow"
_ARMS = _joints(_SIDES, f"{_SHOULDER} wrist_roll wrist_pitch wrist_yaw")
_QUADRUPED = [*_joints(_LEGS, "hip thigh calf"), *_joints(_LEGS, "foot")]  # the last four are the Go2-W's wheels
_G1 = [
    *_joints(_SIDES, "hip_pitch hip_roll hip_yaw knee ankle_pitch ankle_roll"),
    *_joints("waist", "yaw roll pitch"),
    *_ARMS,
]
_H1 = [
    *_joints("right left", "hip_roll hip_pitch knee"),
    "torso_joint",
    *_joints(_SIDES, "hip_yaw"),
    "",
    *_joints(_SIDES, "ankle"),
    *_joints("right left", _SHOULDER),
]
_H1_2 = [*_joints(_SIDES, "hip_yaw hip_pitch hip_roll knee ankle_pitch ankle_roll"), "torso_joint", *_ARMS]


def unitree_motor_order(robot: Robot, motors: Sequence[int]) -> list[str]:
    """The joint at each number, if the model is that of a Unitree robot which has these motors. Else nothing.

    A number whose joint the model lacks gets an empty name.
    """
    return _known_order(robot, lambda order: all(motor < len(order) and order[motor] for motor in motors))


def known_motor_order(robot: Robot, joints: Sequence[str]) -> list[str]:
    """Likewise, if the model is that of a Unitree robot which has a motor for each of these joints."""
    return _known_order(robot, lambda order: set(joints) <= set(order))


def _known_order(robot: Robot, fits: Callable[[list[str]], bool]) -> list[str]:
    orders = [[robot.own_name(name) for name in order] for order in (_QUADRUPED, _G1, _H1, _H1_2)]
    fitting = list(filter(fits, orders))
    most = max((len(set(filter(None, order))) for order in fitting), default=0)
    fitting = [order for order in fitting if len(set(filter(None, order))) == most]
    if len(fitting) > 1:  # the legs of the G1 and the H1-2 have the same names, and Unitree's models list them in order
        fitting = [order for order in fitting if list(filter(None, order)) == robot.joints]
    if len(fitting) != 1:
        return []
    last = max(number for number, name in enumerate(fitting[0]) if name)
    return fitting[0][: last + 1]
