"""How a policy is connected, with each value under its joint's name. It needs no simulator to be built."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

from isaac_eval.tasks.rebuilt.contract import JOINT_TERMS, PASSIVE, Contract, Observation
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.model.action_terms import action_terms, held_targets
from isaac_eval.tasks.rebuilt.readers.motor_orders import known_motor_order
from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.trees import Tree, as_list

_DEFAULT_PARAMS: Tree = {
    **{"frame": "base", "rotation": [1, 0, 0, 0], "zeroed": []},
    **{"offsets": [0], "waves": "sin_cos", "standstill": 0, "at_standstill": "zero"},
}


class Term(NamedTuple):
    """An observation, with the joints that it is about."""

    observation: Observation
    joints: list[str]  # one for each of its numbers, or none
    params: Tree  # without the choice of joints, and without any that has its default


class Wiring:
    """A contract on a robot, as far as a controller has to follow it."""

    def __init__(self, contract: Contract, robot: Robot) -> None:
        self.contract, self.robot = contract, robot
        self._joints = joints = Joints(contract, robot)
        self.names = joints.names
        self.driven = joints.driven_names  # in the order of the actions
        self.held = [name for name in joints.names if name not in self.driven and joints.motors[name] != PASSIVE]
        self.motors, self.actions = joints.motors, joints.actions
        self.is_tracking = isinstance(contract, TrackingContract)
        self.terms = [self._term(each) for each in contract.observations]

    def _term(self, observation: Observation) -> Term:
        params: Tree = {
            key: value
            for key, value in observation.params.items()
            if value is not None and (list(value) if isinstance(value, tuple) else value) != _DEFAULT_PARAMS.get(key)
        }
        if observation.term not in JOINT_TERMS:
            return Term(observation, self.driven if observation.term == "last_action" else [], params)
        if "zeroed" in params:
            params["zeroed"] = sorted(self._matching(params["zeroed"], observation.name))
        return Term(observation, self._matching(params.pop("joints", ".*"), observation.name), params)

    def _matching(self, patterns: str | Sequence[str], key: str) -> list[str]:
        return [self.names[index] for index in self._joints.select(as_list(patterns), key)]

    def values(self, key: str) -> dict[str, float]:
        """A key's value for each joint that has a motor."""
        joints = self._joints
        if key == "action_offset":
            values = joints.values(key, held_targets(action_terms(joints), joints.values("default_pose", 0)))
        else:
            values = joints.values(key, {"target_low": -math.inf, "target_high": math.inf}.get(key, 0.0))
        return dict(zip(joints.names, values.tolist()))

    def motor_order(self) -> list[str]:
        """The joint at each of the robot's motors, or "" where the model has none. Empty if the order is not known."""
        given = [self.robot.own_name(name) for name in self.contract.motor_order]
        return given or known_motor_order(self.robot, self.driven)
