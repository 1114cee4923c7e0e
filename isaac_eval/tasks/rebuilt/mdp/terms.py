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
from isaac_eval.trees import as_list

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState

MOST_SCAN_POINTS = 50_000  # Isaac Lab's has 187
EULER_AXES = ("roll", "pitch", "yaw")
_WAVES = ("sin_cos", "cos_sin", "sines_first", "sin")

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


def base_euler(robot: RobotState, axes: Sequence[str] = EULER_AXES, from_zero: bool = False) -> Tensor:
    """The base's roll, pitch and yaw, from -pi to pi, or with `from_zero` from 0 to 2 pi."""
    axes = as_list(axes)
    if not axes or not set(axes) <= set(EULER_AXES):
        raise UsageError(f"The axes of base_euler are {axes}. List some of {', '.join(EULER_AXES)}.")
    up = robot.rotation[:, 2]
    angles = {"roll": torch.atan2(up[:, 1], up[:, 2]), "pitch": (-up[:, 0]).clamp(-1, 1).asin(), "yaw": robot.heading}
    chosen = torch.stack([angles[axis] for axis in axes], dim=1)
    return chosen % (2 * math.pi) if from_zero else chosen


def base_quaternion(robot: RobotState, order: str = "wxyz", positive: bool = False) -> Tensor:
    """The base's rotation. With `positive`, it is the one of its two quaternions whose w is not negative."""
    if order not in ("wxyz", "xyzw"):
        raise UsageError(f"A quaternion's order is {order}. Set it to wxyz or xyzw.")
    quaternion = robot.quaternion
    if positive:
        quaternion = torch.where(quaternion[:, :1] < 0, -quaternion, quaternion)
    return quaternion if order == "wxyz" else torch.cat((quaternion[:, 1:], quaternion[:, :1]), dim=1)


def command(robot: RobotState) -> Tensor:
    return robot.command


def joint_pos(robot: RobotState, joints: Patterns | None = None) -> Tensor:
    return robot.of_joints(robot.joint_position, joints)


def joint_pos_rel(robot: RobotState, joints: Patterns | None = None, zeroed: Patterns | None = None) -> Tensor:
    """The angles less the default pose. Joints that are `zeroed`, such as wheels, keep their place and read 0."""
    offsets = robot.joint_position - robot.default_pose
    if zeroed:

        def mask() -> Tensor:
            return robot.constant(~np.isin(robot.joint_names, robot.joint_names_matching(zeroed)))

        offsets = offsets * robot.keep(("zeroed", *zeroed), mask)
    return robot.of_joints(offsets, joints)


def joint_vel(robot: RobotState, joints: Patterns | None = None) -> Tensor:
    return robot.of_joints(robot.joint_velocity, joints)


def joint_effort(robot: RobotState, joints: Patterns | None = None) -> Tensor:
    return robot.of_joints(robot.joint_torque, joints)


def last_action(robot: RobotState) -> Tensor:
    return robot.last_action


def gait_phase(
    robot: RobotState,
    period: float,
    offsets: Numbers | None = None,
    waves: str = "sin_cos",
    standstill: float = 0.0,
    at_standstill: str = "zero",
) -> Tensor:
    """A clock for each of `offsets`, which are shares of the period.

    While the command's norm is below `standstill`, the whole term is `zero`, or its clocks are at their `start`.
    """
    if waves not in _WAVES or at_standstill not in ("zero", "start"):
        raise UsageError(f"A gait clock's waves are one of {', '.join(_WAVES)}, and at_standstill is zero or start.")
    if not period > 0 or (offsets is not None and not np.size(offsets)):
        raise UsageError("A gait clock needs a period above 0, and at least one offset.")
    angle = robot.time * (2 * math.pi / period)
    moves = robot.command.square().sum(1, keepdim=True) >= standstill**2 if standstill > 0 else None
    if moves is not None and at_standstill == "start":
        angle = angle * moves
    if offsets is not None:
        angle = angle + robot.constant(2 * math.pi * np.ravel(offsets))
    if waves == "sin":
        value = angle.sin()
    else:
        pair = (angle.cos(), angle.sin()) if waves == "cos_sin" else (angle.sin(), angle.cos())
        value = torch.cat(pair, dim=1) if waves == "sines_first" else torch.stack(pair, dim=2).flatten(1)
    return value * moves if moves is not None and at_standstill == "zero" else value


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
    *(base_lin_vel, base_ang_vel, projected_gravity, base_height, base_euler, base_quaternion, command),
    *(joint_pos, joint_pos_rel, joint_vel, joint_effort, last_action, gait_phase, height_scan),
)
TERMINATIONS = _by_name(contact, tilt, roll_or_pitch, low_base)
