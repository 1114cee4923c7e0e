"""The kinds of action, and a task's list of them."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from typing import Sequence

import numpy as np

from isaac_eval.tasks.rebuilt.joints import Joints


class ActionTerm(ABC):
    """A run of the policy's outputs that mean the same. Each gives one joint the target `offset + scale * action`.

    A PD motor's torque is `gain * target + bias - stiffness * position - damping * velocity`, and the term says what
    the gain and the bias are. So every kind keeps the fast path, with no Python between the physics steps.
    """

    def __init__(self, joints: Sequence[int]) -> None:
        self.joints = list(joints)  # indices into `Joints.names`. Each array below has one entry for each.

    @abstractmethod
    def default_offset(self, default_pose: np.ndarray) -> np.ndarray:
        """The targets at an action of zero, where the task gives no `action_offset`."""

    @abstractmethod
    def gain_and_bias(
        self, stiffness: np.ndarray, damping: np.ndarray, default_pose: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How a target enters the torque."""


class JointPositionAction(ActionTerm):
    """Targets for the joints' positions."""

    def default_offset(self, default_pose: np.ndarray) -> np.ndarray:
        return default_pose

    def gain_and_bias(
        self, stiffness: np.ndarray, damping: np.ndarray, default_pose: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return stiffness, np.zeros_like(stiffness)


class JointVelocityAction(ActionTerm):
    """Targets for the joints' velocities, as wheels have. Any stiffness pulls toward 0, as in Isaac Lab and mjlab."""

    def default_offset(self, default_pose: np.ndarray) -> np.ndarray:
        return np.zeros_like(default_pose)

    def gain_and_bias(
        self, stiffness: np.ndarray, damping: np.ndarray, default_pose: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return damping, np.zeros_like(damping)


class JointEffortAction(ActionTerm):
    """Torques, to which any stiffness and damping add their pull toward 0."""

    def default_offset(self, default_pose: np.ndarray) -> np.ndarray:
        return np.zeros_like(default_pose)

    def gain_and_bias(
        self, stiffness: np.ndarray, damping: np.ndarray, default_pose: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return np.ones_like(stiffness), np.zeros_like(stiffness)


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
