"""The observations and terminations of a tracking task. Each is a pure function of the robot's state."""

from __future__ import annotations

from typing import Sequence

from torch import Tensor

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.rebuilt.mdp.kinematics import sum_of_three
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.registry import Kind, Term
from isaac_eval.tasks.rebuilt.tracking.command import Moment, MotionCommand


def _moment(robot: RobotState) -> Moment:
    return robot.command_term.moment(robot)


def _places_from_anchor(robot: RobotState, poses: Tensor) -> Tensor:
    """Where (num_envs, n, 3, 4) poses lie, as the robot's anchor sees them."""
    anchor = _moment(robot).poses[:, -1]
    return ((poses[..., 3] - anchor[:, None, :, 3]) @ anchor[..., :3]).flatten(1)


def _rotations_from_anchor(robot: RobotState, poses: Tensor) -> Tensor:
    """Likewise, the first two columns of their rotations, row by row."""
    return sum_of_three(_moment(robot).poses[:, -1:, :, :3, None] * poses[:, :, :, None, :2], 2).flatten(1)


def motion_anchor_pos_b(robot: RobotState) -> Tensor:
    return _places_from_anchor(robot, _moment(robot).next_anchor.unsqueeze(1))


def motion_anchor_ori_b(robot: RobotState) -> Tensor:
    return _rotations_from_anchor(robot, _moment(robot).next_anchor.unsqueeze(1))


def robot_body_pos_b(robot: RobotState) -> Tensor:
    return _places_from_anchor(robot, _moment(robot).poses[:, :-1])


def robot_body_ori_b(robot: RobotState) -> Tensor:
    return _rotations_from_anchor(robot, _moment(robot).poses[:, :-1])


def _is_beyond(gaps: Tensor, limit: float, height_only: bool) -> Tensor:
    return (gaps[..., 2].abs() if height_only else gaps.square().sum(-1).sqrt()) > limit


def anchor_off(robot: RobotState, limit: float, height_only: bool = True) -> Tensor:
    return _is_beyond(_moment(robot).gaps[:, -1], limit, height_only)


def anchor_tilt_off(robot: RobotState, limit: float) -> Tensor:
    """Whether gravity's z in the anchor's frame differs from that in the reference's by more than the limit."""
    now = _moment(robot)
    return (now.due[:, -1, 2, 2] - now.poses[:, -1, 2, 2]).abs() > limit


def bodies_off(
    robot: RobotState, limit: float, bodies: Sequence[str] | None = None, height_only: bool = True
) -> Tensor:
    """Whether any of these tracked bodies is too far from the re-anchored reference. None takes the limbs' ends."""
    command, names = robot.command_term, [bodies] if isinstance(bodies, str) else bodies
    columns = robot.keep(("tracked", *(names or ())), lambda: command.task.indices(_columns(command, names)))
    return _is_beyond(_moment(robot).anchored_gaps.index_select(1, columns), limit, height_only).any(dim=1)


def _columns(command: MotionCommand, names: Sequence[str] | None) -> list[int]:
    tracked = command.reference.bodies
    if unknown := [name for name in names or () if name not in tracked]:
        raise UsageError(f"{unknown[0]} is none of motion.bodies. {suggest(unknown[0], tracked)}")
    return [tracked.index(name) for name in names] if names else _limb_ends(command)


def _limb_ends(command: MotionCommand) -> list[int]:
    """The tracked bodies that carry no other, such as a humanoid's ankles and wrists."""
    model = command.task.model
    bodies = [model.body(frame.body).id for frame in command.reference.frames[:-1]]
    carrying = set()
    for body in bodies:
        while body := int(model.body_parentid[body]):
            carrying.add(body)
    return [index for index, body in enumerate(bodies) if body not in carrying]


_OBSERVATIONS = motion_anchor_pos_b, motion_anchor_ori_b, robot_body_pos_b, robot_body_ori_b
_TERMINATIONS: tuple[Term, ...] = anchor_off, anchor_tilt_off, bodies_off
TERMS: dict[Kind, dict[str, Term]] = {
    "observation": {term.__name__: term for term in _OBSERVATIONS},
    "termination": {term.__name__: term for term in _TERMINATIONS},
}
