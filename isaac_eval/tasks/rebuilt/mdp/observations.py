"""Joins a contract's observation terms, with their history, into the vector that the policy gets."""

from __future__ import annotations

import math
from typing import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import JOINT_TERMS, Contract, Observation, Termination
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.mdp.sensor_noise import SensorNoise
from isaac_eval.tasks.rebuilt.mdp.terms import EULER_AXES, OBSERVATIONS
from isaac_eval.tasks.rebuilt.registry import Kind, Term, find_term

MOST_OBSERVED = 250_000  # numbers kept for each env
_AXES: dict[str, Sequence[str]] = {"gait_phase": ("sin", "cos")}
_AXES.update(dict.fromkeys(("base_lin_vel", "base_ang_vel", "projected_gravity"), ("x", "y", "z")))


def first_value(kind: Kind, term: Observation | Termination, function: Term, robot: RobotState) -> Tensor:
    """Calls a term once, so that a mistake in it or in its parameters shows by name."""
    try:
        value = function(robot, **term.params)
    except (UsageError, TypeError, ValueError, LookupError, AttributeError, ArithmeticError, RuntimeError) as error:
        remedy = f"Correct eval.task.{kind}s.{term.name}.params"
        raise UsageError(f"The {kind} {term.name} cannot be computed: {str(error).rstrip('.')}. {remedy}.") from error
    dimensions, dtype = (2, torch.float32) if kind == "observation" else (1, torch.bool)
    has_form = isinstance(value, Tensor) and value.dim() == dimensions and value.dtype == dtype
    if not (has_form and len(value) == len(robot.command)):
        shape = "(num_envs, n)" if kind == "observation" else "(num_envs,)"
        raise UsageError(f"The {kind} {term.name} gives {value!r:.60}. Return a {dtype} tensor of shape {shape}.")
    return value


class ObservationManager:
    """Computes a task's observation terms, and keeps their history.

    A frame is all terms at one step. An episode's first frame fills its history, as in Isaac Lab.
    """

    def __init__(
        self, task: RobotTask, robot: RobotState, command_names: Sequence[str], sourced: Mapping[str, Term]
    ) -> None:
        """`sourced` has the functions of the terms that come from the source, by their names."""
        contract, joints = task.built.contract, task.built.joints
        self._terms = terms = contract.observations
        standard = {**OBSERVATIONS, **contract.own_terms("observation")}
        self._functions = [
            sourced.get(term.name) or find_term("observation", term.name, term.term, term.params, standard)
            for term in terms
        ]
        self.sizes = [first_value("observation", *each, robot).shape[1] for each in zip(terms, self._functions)]
        for term, size in zip(terms, self.sizes):
            if np.size(term.scale) not in (1, size):
                raise UsageError(
                    f"The observation {term.name} has {size} numbers here, and its scale has {np.size(term.scale)}. "
                    "Check that robot= names this run's robot."
                )
        depth = max(term.history + term.delay for term in terms)
        kept = depth * sum(self.sizes)
        if kept > MOST_OBSERVED:
            raise UsageError(
                f"The task's observations, over their longest history and delay, are {kept:,} numbers. The limit is "
                f"{MOST_OBSERVED:,}. Shorten a history, or observe less."
            )
        self._scale = task.tensor(self._spread([term.scale for term in terms]))
        bounds = [term.clip or (-math.inf, math.inf) for term in terms]
        self._bounds = [task.tensor(self._spread(side)) for side in zip(*bounds) if any(term.clip for term in terms)]
        self._noise = SensorNoise(task, self.sizes)
        self._frames = task.episode_state(depth, sum(self.sizes))
        self.entries = entries = self._entries(contract)
        starts = np.cumsum([0, *self.sizes])
        columns = [(terms[term].delay + age) * starts[-1] + starts[term] + part for term, age, part in entries]
        self._columns = torch.tensor(columns, device=task.qpos.device)
        axes = {**_AXES, "command": command_names, "last_action": joints.driven_names}
        labels = [self._labels(term, size, robot, axes.get(term.term, ())) for term, size in zip(terms, self.sizes)]
        self.names = [
            f"{labels[term][part]} {age} steps ago" if age else labels[term][part] for term, age, part in entries
        ]

    def _spread(self, values: Sequence[float | list[float]]) -> np.ndarray:
        return np.concatenate([np.broadcast_to(value, size) for value, size in zip(values, self.sizes)])

    def _entries(self, contract: Contract) -> list[tuple[int, int, int]]:
        """For each number of the observation: its term, its age in steps, and its place in the term."""
        sign = 1 if contract.newest_first else -1
        entries = [
            (index, age, part)
            for index, (term, size) in enumerate(zip(self._terms, self.sizes))
            for age in range(term.history)[::sign]
            for part in range(size)
        ]
        return sorted(entries, key=lambda entry: sign * entry[1]) if contract.history_order == "time" else entries

    @staticmethod
    def _labels(term: Observation, size: int, robot: RobotState, parts: Sequence[str]) -> list[str]:
        if term.term in JOINT_TERMS:
            parts = robot.joint_names_matching(term.params.get("joints"))  # type: ignore[arg-type]
        elif term.term == "gait_phase" and term.params.keys() & {"offsets", "waves"}:
            parts = ()
        elif term.term == "base_euler":
            parts = np.ravel(term.params.get("axes", EULER_AXES)).tolist()  # type: ignore[call-overload]
        elif term.term == "base_quaternion":
            parts = str(term.params.get("order", "wxyz"))
        return [f"{term.name} {part}" for part in parts or range(size)]

    def _frame(self, robot: RobotState) -> Tensor:
        frame = torch.cat([function(robot, **term.params) for term, function in zip(self._terms, self._functions)], 1)
        frame = self._noise.added_to(frame)
        return ((frame.clamp(*self._bounds) if self._bounds else frame) * self._scale).unsqueeze(1)

    def start(self, envs: Tensor, robot: RobotState) -> None:
        """Fills the history of these envs with their first frame."""
        torch.where(envs.view(-1, 1, 1), self._frame(robot), self._frames, out=self._frames)

    def advance(self, robot: RobotState) -> None:
        """Adds this step's frame to the history."""
        frame = self._frame(robot)
        self._frames.copy_(torch.cat((frame, self._frames[:, :-1]), 1) if self._frames.shape[1] > 1 else frame)

    def observation(self) -> Tensor:
        """(num_envs, names): what the policy gets, before `observation_clip`."""
        if self._frames.shape[1] == 1:
            return self._frames[:, 0]
        return self._frames.flatten(1).index_select(1, self._columns)

    def layout(self) -> list[tuple[str, int, int]]:
        """Each term's name, its size, and its steps of history."""
        return [(term.name, size, term.history) for term, size in zip(self._terms, self.sizes)]
