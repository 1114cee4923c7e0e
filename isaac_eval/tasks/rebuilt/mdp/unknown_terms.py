"""Refuses a task that has several unknown parts with one message, so that its user sees all the work at once."""

from __future__ import annotations

from typing import Mapping

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.mdp.terms import OBSERVATIONS, TERMINATIONS
from isaac_eval.tasks.rebuilt.model.action_terms import ACTIONS
from isaac_eval.tasks.rebuilt.motors.kinds import is_known_motor, motors_of
from isaac_eval.tasks.rebuilt.registry import Kind, registered, sourced_terms


def _unknown_terms(contract: Contract, kind: Kind, standard: Mapping[str, object]) -> list[str]:
    known = {*standard, *contract.own_terms(kind), *(term.term for _, term in sourced_terms(contract))}
    terms = contract.observations if kind == "observation" else contract.terminations
    return [
        f"{kind} {each.name}: {each.term}" for each in terms if not (each.term in known or registered(kind, each.term))
    ]


def unknown_besides_terms(contract: Contract) -> list[str]:
    """Its unknown motors, actions and commands, with which no model can be built."""
    actions = contract.action.values() if isinstance(contract.action, dict) else [contract.action]
    return [
        *(f"motor {kind}" for kind in motors_of(contract) if not is_known_motor(kind)),
        *(f"action {kind}" for kind in dict.fromkeys(actions) if kind not in ACTIONS),
        *(f"command {kind}" for _, kind, _ in contract.unknown_parts()),
    ]


def refuse_unknown_terms(contract: Contract, faults: Mapping[str, str] | None = None) -> None:
    """`faults` say why each of some terms cannot be run from the source.

    Without any, a single unknown part is left to the code that builds it, whose message can say more about it.
    """
    unknown = [
        *(f"{term}, since {clause}" for term, clause in (faults or {}).items()),
        *_unknown_terms(contract, "observation", OBSERVATIONS),
        *_unknown_terms(contract, "termination", TERMINATIONS),
        *unknown_besides_terms(contract),
    ]
    if len(unknown) > 1 or faults:
        count = f"{len(unknown)} parts that are" if len(unknown) > 1 else "a part that is"
        raise UsageError(
            f"The task has {count} not known here:\n"
            + "".join(f"  the {part}\n" for part in unknown)
            + "An Isaac Lab or mjlab project's own observations, terminations and velocity command are taken from the "
            "checkouts that source=[FOLDER,...] names. Or write an observation, a termination or a motor in a few "
            "lines, with isaac_eval.register_term(KIND, NAME, function) and imports=[your_module]. If a part equals a "
            "standard one, say which, as in eval.task.observations.NAME.term=joint_pos_rel, eval.task.motor=ideal, "
            "eval.task.action=position or eval.task.commands.kind=uniform. docs/task-file.md lists them."
        )
