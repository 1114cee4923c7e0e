"""The terms that any contract's `rewards` may weigh, besides its command's own. Each is paid for every second."""

from __future__ import annotations

from typing import Callable, NamedTuple

from torch import Tensor

from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState


class Transition(NamedTuple):
    """The robot after a step, and the action of the step before."""

    robot: RobotState
    previous_action: Tensor
    is_wheel: Tensor  # (joints,) bool: those that follow a velocity, and so have no pose to keep


def _squares(values: Tensor) -> Tensor:
    return (values * values).sum(1)


REWARDS: dict[str, Callable[[Transition], Tensor]] = {
    "alive": lambda step: step.previous_action.new_ones(len(step.previous_action)),
    "torque": lambda step: _squares(step.robot.joint_torque),
    "vertical_speed": lambda step: _squares(step.robot.linear_velocity[:, 2:]),
    "rocking": lambda step: _squares(step.robot.angular_velocity[:, :2]),
    "tilt": lambda step: _squares(step.robot.gravity[:, :2]),
    "action_rate": lambda step: _squares(step.robot.last_action - step.previous_action),
    "pose": lambda step: _squares((step.robot.joint_position - step.robot.default_pose) * ~step.is_wheel),
}
