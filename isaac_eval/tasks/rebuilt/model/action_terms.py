"""The kinds of action, and a task's list of them."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from typing import Sequence

import numpy as np

from isaac_eval.tasks.rebuilt.joints import Joints


class ActionTerm(ABC):
    """A run of the policy's outputs that mean the same. Each gives one joint the target `offset + scale * action`.

    A PD motor's torque is `gain * target - stiffness * position - damping * velocity`, and the term says what the gain
    is. So every kind keeps the fast path, with no Python between the physics steps.
    """

    def __init__(self, joints: Sequence[int]) -> None:
        self.joints = list(joints)  # indices into `Joints.names`. Each array below has one entry for each.

    def default_offset(self, default_pose: np.ndarray) -> np.ndarray:
        """The targets at an action of zero, where the task gives no `action_offset`."""
        return np.zeros_like(default_pose)

    @abstractmethod
    def gain(self, stiffness: np.ndarray, damping: np.ndarray) -> np.ndarray:
        """The torque for a target of 1."""


class JointPositionAction(ActionTerm):
    """Targets for the joints' positions."""

    def default_offset(self, default_pose: np.ndarray) -> np.ndarray:
        return default_pose

    def gain(self, stiffness: np.ndarray, damping: np.ndarray) -> np.ndarray:
        return stiffness


class JointVelocityAction(ActionTerm):
    """Targets for the joints' velocities, as wheels have. Any stiffness pulls toward 0, as in Isaac Lab and mjlab."""

    def gain(self, stiffness: np.ndarray, damping: np.ndarray) -> np.ndarray:
        return damping


class JointEffortAction(ActionTerm):
    """Torques, to which any stiffness and damping add their pull toward 0."""

    def gain(self, stiffness: np.ndarray, damping: np.ndarray) -> np.ndarray:
        return np.ones_like(stiffness)


# By the name that a task's `action` gives.
ACTIONS: dict[str, type[ActionTerm]] = {
    "position": JointPositionAction,
    "velocity": JointVelocityAction,
    "effort": JointEffortAction,
}


def action_terms(joints: Joints) -> list[ActionTerm]:
    """A task's actions, in the order of the policy's outputs."""
    runs = itertools.groupby(joints.driven, lambda index: joints.actions[joints.names[index]])
    return [ACTIONS[kind](list(indices)) for kind, indices in runs]


def held_targets(actions: Sequence[ActionTerm], pose: np.ndarray) -> np.ndarray:
    """The targets that hold the joints in this pose, which for a wheel is a speed of zero."""
    targets = pose.copy()
    for term in actions:
        targets[term.joints] = term.default_offset(pose[term.joints])
    return targets
