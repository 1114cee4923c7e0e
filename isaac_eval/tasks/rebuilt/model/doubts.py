"""Finds the parts of a task that cannot do on this robot what they did in training. Each gets a sentence."""

from __future__ import annotations

import math
from typing import Iterator

from isaac_eval.tasks.rebuilt.contract import Contract, Termination
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.model.sensors import contact_bodies
from isaac_eval.tasks.robots.robot import Robot

_ROUNDING = 1e-3  # rad, by which two files may differ on one limit


def doubts(contract: Contract, robot: Robot, joints: Joints) -> Iterator[str]:
    if outside := list(_outside_limits(robot, joints)):
        yield (
            f"The default pose lies outside the limits in {robot.path.name} for {', '.join(outside)}, so the robot "
            "cannot take it. Check that robot= names this run's robot, with its joints' axes the same way round."
        )
    for term in contract.terminations:
        if reason := _why_never(term, robot):
            yield f"The termination {term.name} can never end an episode, since {reason}."
    if contract.terrain == "saved" and not contract.saved_terrain:
        yield "The run describes no terrain, so the ground is flat. Try eval.task.terrain=rough."


def _outside_limits(robot: Robot, joints: Joints) -> Iterator[str]:
    for name, angle in zip(joints.names, joints.values("default_pose", 0)):
        joint = robot.model.joint(name)
        low, high = joint.range
        if joint.limited[0] and not low - _ROUNDING <= angle <= high + _ROUNDING:
            yield f"{name} ({angle:.3g}, limits {low:.3g} to {high:.3g})"


def _why_never(term: Termination, robot: Robot) -> str:
    """Why a termination can never hold, or empty. A parameter that is no number is refused when it is first used."""
    numbers = {key: value for key, value in term.params.items() if isinstance(value, (int, float))}
    if term.term == "contact":
        bodies = contact_bodies(term, robot)
        if bodies and not any(robot.model.body(name).geomnum[0] for name in bodies):
            return f"{robot.path.name} gives {', '.join(bodies)} no collision shape"
        if numbers.get("threshold") == math.inf:
            return "its threshold is infinite"
    if term.term == "tilt" and numbers.get("limit", 0) >= math.pi:
        return "no tilt is beyond its limit"
    if term.term == "roll_or_pitch" and min(numbers.get("roll", 0), 2 * numbers.get("pitch", 0)) >= math.pi:
        return "no roll or pitch is beyond its limits"
    if term.term == "low_base" and numbers.get("height", 1) <= 0:
        return "its height is not above the ground"
    return ""
