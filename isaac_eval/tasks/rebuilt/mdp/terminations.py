"""What ends an episode before its time."""

from __future__ import annotations

from functools import partial
from typing import Callable, Mapping

import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.mdp.observations import first_value
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.mdp.terms import TERMINATIONS
from isaac_eval.tasks.rebuilt.registry import Term, find_term

Ending = Callable[[RobotState], Tensor]


class TerminationManager:
    """Evaluates the contract's terminations, and the `further` ones that its family always has."""

    def __init__(
        self, task: RobotTask, robot: RobotState, further: Mapping[str, Ending], sourced: Mapping[str, Term]
    ) -> None:
        """`sourced` has the functions of the terms that come from the source, by their names."""
        self._endings: list[tuple[str, Ending]] = []
        standard = {**TERMINATIONS, **task.built.contract.own_terms("termination")}
        for term in task.built.contract.terminations:
            function = sourced.get(term.name) or find_term("termination", term.name, term.term, term.params, standard)
            first_value("termination", term, function, robot)
            self._endings.append((term.name, partial(function, **term.params)))
        self._endings += further.items()
        self.names = [name for name, _ in self._endings]
        self.holding = task.episode_state(len(self.names), dtype=torch.bool)  # which of them hold in this step

    def update(self, robot: RobotState) -> None:
        for index, (_, holds) in enumerate(self._endings):
            self.holding[:, index].copy_(holds(robot))
