"""Refuses a task that has several unknown parts with one message, so that its user sees all the work at once."""

from __future__ import annotations

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.mdp.terms import OBSERVATIONS, TERMINATIONS
from isaac_eval.tasks.rebuilt.model.action_terms import ACTIONS
from isaac_eval.tasks.rebuilt.motors.kinds import is_known_motor, motors_of
from isaac_eval.tasks.rebuilt.registry import registered


def refuse_unknown_terms(contract: Contract) -> None:
    """A single unknown part is left to the code that builds it, whose message can say more about it."""
    unknown = [
        *(
            f"the observation {each.name}: {each.term}"
            for each in contract.observations
            if each.term not in {**OBSERVATIONS, **contract.own_terms("observation")}
            and not registered("observation", each.term)
        ),
        *(
            f"the termination {each.name}: {each.term}"
            for each in contract.terminations
            if each.term not in {**TERMINATIONS, **contract.own_terms("termination")}
            and not registered("termination", each.term)
        ),
        *(f"the motor {kind}" for kind in motors_of(contract) if not is_known_motor(kind)),
    ]
    actions = contract.action.values() if isinstance(contract.action, dict) else [contract.action]
    unknown += [f"the action {kind}" for kind in dict.fromkeys(actions) if kind not in ACTIONS]
    unknown += [f"the command {kind}" for _, kind, _ in contract.unknown_parts()]
    if len(unknown) > 1:
        raise UsageError(
            f"The task has {len(unknown)} parts that are not known here:\n"
            + "".join(f"  {part}\n" for part in unknown)
            + "Write an observation, a termination or a motor in a few lines, with isaac_eval.register_term(KIND, "
            "NAME, function) and imports=[your_module]. If a part equals a standard one, say which, as in "
            "eval.task.observations.NAME.term=joint_pos_rel, eval.task.motor=ideal, eval.task.action=position or "
            "eval.task.commands.kind=uniform. docs/task-file.md lists them."
        )
