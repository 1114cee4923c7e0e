"""The standard observations and terminations. Each is a pure function of the robot's state and its own parameters."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.scene.transforms import from_wxyz
from isaac_eval.tasks.rebuilt.registry import Term

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState

MOST_SCAN_POINTS = 50_000  # Isaac Lab's has 187

Patterns = Sequence[str]
Numbers = Sequence[float]


def _in_frame(robot: RobotState, vector: Tensor, frame: str, rotation: Numbers | None) -> Tensor:
    """A vector of the base's frame in the world's, or in that of a sensor with this `rotation` (wxyz) on the base."""
    if frame == "world":
        return (robot.rotation * vector.unsqueeze(1)).sum(2)
    if frame != "base":
        raise UsageError(f"A term's frame is {frame}. Set it to base or world.")
    if rotation is None:
        return vector
    return vector @ robot.keep(("rotation", *rotation), lambda: robot.constant(from_wxyz(rotation).as_matrix()))


def base_lin_vel(
    robot: RobotState, frame: str = "base", point: Numbers | None = None, rotation: Numbers | None = None
) -> Tensor:
    return _in_frame(robot, robot.linear_velocity if point is None else robot.velocity_at(point), frame, rotation)


def base_ang_vel(robot: RobotState, frame: str = "base", rotation: Numbers | None = None) -> Tensor:
    return _in_frame(robot, robot.angular_velocity, frame, rotation)


def projected_gravity(robot: RobotState, frame: str = "base", rotation: Numbers | None = None) -> Tensor:
    """The unit vector that points down. The frame `inverse` turns it the wrong way, as IsaacGymEnvs' Anymal does."""
    return -robot.rotation[:, :, 2] if frame == "inverse" else _in_frame(robot, robot.gravity, frame, rotation)


def base_height(robot: RobotState) -> Tensor:
    return robot.position[:, 2:] - robot.ground_height(robot.position[:, None, :2])


def command(robot: RobotState) -> Tensor:
    return robot.command


def joint_pos(robot: RobotState, joints: Patterns | None = None) -> Tensor:
    return robot.of_joints(robot.joint_position, joints)


def joint_pos_rel(robot: RobotState, joints: Patterns | None = None) -> Tensor:
    return robot.of_joints(robot.joint_position - robot.default_pose, joints)


def joint_vel(robot: RobotState, joints: Patterns | None = None) -> Tensor:
    return robot.of_joints(robot.joint_velocity, joints)


def joint_effort(robot: RobotState, joints: Patterns | None = None) -> Tensor:
    return robot.of_joints(robot.joint_torque, joints)


def last_action(robot: RobotState) -> Tensor:
    return robot.last_action


def gait_phase(robot: RobotState, period: float) -> Tensor:
    angle = robot.time * (2 * math.pi / period)
    return torch.cat((angle.sin(), angle.cos()), dim=1)


def height_scan(
    robot: RobotState,
    size: Numbers = (1.6, 1.0),
    resolution: float = 0.1,
    ordering: str = "xy",
    shift: Numbers = (0.0, 0.0),
    offset: float = 0.5,
    body: str | None = None,
) -> Tensor:
    """How far the body is above each point of a level grid that turns with it, less `offset`. In `xy`, x runs first."""
    if ordering not in ("xy", "yx"):
        raise UsageError(f"A height scan's ordering is {ordering}. Set it to xy or yx.")

    def grid() -> Tensor:
        if not (resolution > 0 and len(size) == len(shift) == 2 and min(size) >= 0):
            raise UsageError("A height scan needs a resolution above 0, and two numbers for its size and its shift.")
        if not (count := math.prod(side / resolution + 1 for side in size)) <= MOST_SCAN_POINTS:
            raise UsageError(
                f"A height scan of {list(size)} m at a resolution of {resolution} has {count:,.0f} points. "
                f"The limit is {MOST_SCAN_POINTS:,}."
            )
        x, y = (np.arange(-side / 2, side / 2 + 1e-9, resolution) + moved for side, moved in zip(size, shift))
        points = np.stack(np.meshgrid(x, y, indexing="xy" if ordering == "xy" else "ij"), axis=-1)
        return robot.constant(points.reshape(-1, 2).T)

    position, rotation = (robot.position, robot.rotation) if body is None else robot.body_pose(body)
    ahead = rotation[:, :2, 0]
    ahead = ahead / (ahead * ahead).sum(1, keepdim=True).sqrt().clamp(min=1e-6)
    left = torch.stack((-ahead[:, 1], ahead[:, 0]), dim=1)
    x, y = robot.keep(("grid", *size, resolution, ordering, *shift), grid).unsqueeze(2)
    points = position[:, None, :2] + x * ahead.unsqueeze(1) + y * left.unsqueeze(1)
    return position[:, 2:] - offset - robot.ground_height(points)


def contact(
    robot: RobotState,
    bodies: Patterns | None = None,
    threshold: float = 1.0,
    ground_only: bool = False,
    substeps: int | None = None,
) -> Tensor:
    """Whether any of the bodies was struck in this control step, or in its last `substeps` physics steps."""
    if substeps is not None and not (isinstance(substeps, int) and substeps >= 1):
        raise UsageError(f"A contact's substeps is {substeps}. Set it to a whole number, 1 or more.")
    return (robot.contact_force(bodies, ground_only, substeps) > threshold).any(dim=1)


def tilt(robot: RobotState, limit: float) -> Tensor:
    return robot.rotation[:, 2, 2] < math.cos(min(limit, math.pi))


def roll_or_pitch(robot: RobotState, roll: float, pitch: float) -> Tensor:
    up = robot.rotation[:, 2]
    return (torch.atan2(up[:, 1], up[:, 2]).abs() > roll) | (up[:, 0].abs() > math.sin(min(pitch, math.pi / 2)))


def low_base(robot: RobotState, height: float) -> Tensor:
    return base_height(robot)[:, 0] < height


def _by_name(*terms: Term) -> dict[str, Term]:
    return {term.__name__: term for term in terms}


OBSERVATIONS = _by_name(
    *(base_lin_vel, base_ang_vel, projected_gravity, base_height, command),
    *(joint_pos, joint_pos_rel, joint_vel, joint_effort, last_action, gait_phase, height_scan),
)
TERMINATIONS = _by_name(contact, tilt, roll_or_pitch, low_base)
