"""Joins a tracking task's keys with the code that plays it. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.mdp.commands import CommandTerm
    from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
    from isaac_eval.tasks.rebuilt.registry import Kind, Term


class TrackingFamily(TrackingContract, kw_only=True):
    """The class of every tracking task that is read."""

    def command_term(self, task: RobotTask) -> CommandTerm:
        from isaac_eval.tasks.rebuilt.tracking.command import MotionCommand

        return MotionCommand(task)

    def own_terms(self, kind: Kind) -> Mapping[str, Term]:
        from isaac_eval.tasks.rebuilt.tracking.terms import TERMS

        return TERMS[kind]
