"""Refuses a task that has several unknown parts with one message, so that its user sees all the work at once."""

from __future__ import annotations

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.motors import STANDARD_MOTORS
from isaac_eval.tasks.rebuilt.registry import registered
from isaac_eval.tasks.rebuilt.terms import OBSERVATIONS, TERMINATIONS


def refuse_unknown_terms(contract: Contract) -> None:
    """A single unknown part is left to the code that builds it, whose message can say more about it."""
    motors = contract.motor.values() if isinstance(contract.motor, dict) else [contract.motor]
    unknown = [
        *(
            f"the observation {each.name}: {each.term}"
            for each in contract.observations
            if each.term not in OBSERVATIONS and not registered("observation", each.term)
        ),
        *(
            f"the termination {each.name}: {each.term}"
            for each in contract.terminations
            if each.term not in TERMINATIONS and not registered("termination", each.term)
        ),
        *(
            f"the motor {kind}"
            for kind in dict.fromkeys(motors)
            if kind not in STANDARD_MOTORS and not registered("motor", kind)
        ),
    ]
    if contract.action != "position":
        unknown.append(f"the action {contract.action}")
    if contract.commands.kind != "uniform":
        unknown.append(f"the command {contract.commands.kind}")
    if len(unknown) > 1:
        raise UsageError(
            f"The task has {len(unknown)} parts that are not known here:\n"
            + "".join(f"  {part}\n" for part in unknown)
            + "Write an observation, a termination or a motor in a few lines, with isaac_eval.register_term(KIND, "
            "NAME, function) and imports=[your_module]. If a part equals a standard one, say which, as in "
            "eval.task.observations.NAME.term=joint_pos_rel, eval.task.motor=ideal, eval.task.action=position or "
            "eval.task.commands.kind=uniform. docs/task-file.md lists them."
        )
