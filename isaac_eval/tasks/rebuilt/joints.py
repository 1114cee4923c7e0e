"""A contract's joints on one robot: which they are, in what order, and each one's values."""

from __future__ import annotations

import math
from collections import Counter
from typing import Sequence

import numpy as np

from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.rebuilt.contract import PASSIVE, Contract, PerJoint
from isaac_eval.tasks.robots.robot import Robot, matching


class Joints:
    """The joints that have a motor or are passive. `names` has them in the policy's order, and so has every array."""

    def __init__(self, contract: Contract, robot: Robot) -> None:
        self._contract, self._robot = contract, robot
        order, motor = contract.joint_order, contract.motor
        listed = robot.ordered(order) if isinstance(order, str) else self._listed(order)
        self.motors = self._by_name(motor, "motor") if isinstance(motor, dict) else dict.fromkeys(listed, motor)
        self.names = [name for name in dict.fromkeys([*listed, *robot.joints]) if name in self.motors]
        if not self.names:
            raise UsageError(f"No joint of {robot.path.name} has a motor. Check that robot= names this run's robot.")
        self.driven = self.select(contract.action_joints, "action_joints")
        self.driven_names = [self.names[index] for index in self.driven]  # in the order of the actions
        action = contract.action
        kinds = self._by_name(action, "action") if isinstance(action, dict) else dict.fromkeys(self.names, action)
        self.actions = {name: kinds.get(name, "position") for name in self.driven_names}
        self.kinds_of_action = [self.actions.get(name, "position") for name in self.names]  # undriven ones hold a pose

    def _listed(self, order: Sequence[str]) -> list[str]:
        names = [name for entry in order for name in self._matching(entry, self._robot.joints, "joint_order")]
        counts = Counter(names)
        if twice := [name for name in names if counts[name] > 1]:
            raise UsageError(f"joint_order has {twice[0]} twice. Name each joint once.")
        return names

    def _matching(self, pattern: str, names: list[str], key: str) -> list[str]:
        if found := matching(pattern, names):
            return found
        having = "" if names is self._robot.joints else " that has a motor"
        raise UsageError(
            f"{key} names {pattern}, and {self._robot.path.name} has no such joint{having}. "
            f"{suggest(pattern, names)} Check that robot= names this run's robot."
        )

    def _by_name(self, values: dict[str, float] | dict[str, str], key: str) -> dict:
        joints = self._robot.joints
        return {name: value for pattern, value in values.items() for name in self._matching(pattern, joints, key)}

    def select(self, patterns: Sequence[str], key: str) -> list[int]:
        """Indices into `names`: the matches of the first pattern in the policy's order, then those of the next."""
        return [self.names.index(name) for pattern in patterns for name in self._matching(pattern, self.names, key)]

    def named(self, key: str) -> dict[str, float]:
        """The value of this key for each joint that it gives one, with a motor or not."""
        value: PerJoint = getattr(self._contract, key)
        if isinstance(value, dict):
            return self._by_name(value, key)
        if not isinstance(value, list):
            return {} if value is None else dict.fromkeys(self.names, value)
        for names in (self.driven_names, self.names):
            if len(names) == len(value):
                return dict(zip(names, value))
        raise UsageError(
            f"{key} has {len(value)} numbers, and {len(self.driven)} joints of {self._robot.path.name} are driven. "
            "Check that robot= names this run's robot, or list the policy's joints in eval.task.joint_order=[...]."
        )

    def values(self, key: str, default: float | Sequence[float] | np.ndarray = math.nan) -> np.ndarray:
        """The value of this key for each of `names`. Raises UsageError where there is neither one nor a default."""
        named = self.named(key)
        values = np.array([named.get(*each) for each in zip(self.names, np.broadcast_to(default, len(self.names)))])
        if np.isnan(values).any():
            lacking = self.names[int(np.isnan(values).argmax())]
            raise UsageError(f"Nothing gives the {key} of {lacking}. Set it with eval.task.{key}=NUMBER.")
        return values.astype(float)

    def summary(self) -> str:
        """Which joints are driven, and what holds the others, in sentences."""
        driven = self.driven_names
        unpowered = [name for name in self._robot.joints if self.motors.get(name, PASSIVE) == PASSIVE]
        parts = [f"The policy drives {len(driven)} joints, in this order: {', '.join(driven)}."]
        if held := [name for name in self.names if name not in driven and name not in unpowered]:
            parts.append(f"Held at the default pose by their motors: {', '.join(held)}.")
        if unpowered:
            parts.append(f"Held rigid, or by a linkage, since they have no motor: {', '.join(unpowered)}.")
        return " ".join(parts)
