"""The terms and motors that users add. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import inspect
import re
from typing import TYPE_CHECKING, Callable, Literal, Mapping

from isaac_eval.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor

    from isaac_eval.tasks.rebuilt.contract import Contract, Observation, Termination

Kind = Literal["observation", "termination", "motor"]
Term = Callable[..., "Tensor"]

_registered: dict[Kind, dict[str, Term]] = {"observation": {}, "termination": {}, "motor": {}}


def register_term(kind: Kind, name: str, function: Term) -> None:
    """Teach rebuilt tasks an observation, a termination or a motor. docs/task-file.md has examples.

    `name` is the function or class as the run names it, with its module or without. An observation or a termination is
    called with the robot's state and the term's saved parameters, and a motor with its joints' state and its
    `motor_params`.
    """
    if kind not in _registered or not isinstance(name, str) or not callable(function):
        raise UsageError(f"register_term takes one of {', '.join(_registered)}, then a name and a function.")
    _registered[kind][name] = function


def last_word(name: str) -> str:
    """The name of a function or a class without its module."""
    return re.split("[.:]", name)[-1]


def registered(kind: Kind, name: str) -> Term | None:
    """The user's function for this name, if there is one."""
    return _registered[kind].get(name) or _registered[kind].get(last_word(name))


def has_users_terms(contract: Contract) -> bool:
    """Whether any of its observations or terminations is a registered one."""
    observed = any(registered("observation", term.term) for term in contract.observations)
    return observed or any(registered("termination", term.term) for term in contract.terminations)


def sourced_terms(contract: Contract) -> list[tuple[Kind, Observation | Termination]]:
    """The terms that are called with a stand-in for their own tool's env: all that are named with their module."""
    terms: list[tuple[Kind, Observation | Termination]] = [("observation", term) for term in contract.observations]
    terms += [("termination", term) for term in contract.terminations]
    named = [(kind, term) for kind, term in terms if contract.saved_env and _is_saved_function(term.term)]
    return [(kind, term) for kind, term in named if not registered(kind, term.term)]


def _is_saved_function(name: str) -> bool:
    return last_word(name) != name and not name.endswith("_modified")


def find_term(kind: Kind, name: str, term: str, params: Mapping[str, object], standard: Mapping[str, Term]) -> Term:
    """The standard or registered function `term`, if it takes these params. `name` is what the task calls its use."""
    function = standard.get(term) or registered(kind, term)
    setting = f"eval.task.{kind}s.{name}"
    if not function:
        leave_out = f" {setting}=null leaves it out." if kind == "termination" else ""
        write = "Name the project that has it with source=FOLDER, or write" if _is_saved_function(term) else "Write"
        raise UsageError(
            f"The {kind} {name} is computed by {term}, which is not known here. {write} it in a few lines, with "
            f'isaac_eval.register_term("{kind}", "{last_word(term)}", function) and imports=[your_module]. If it '
            f"equals one of {', '.join(standard)}, say which: {setting}.term=NAME.{leave_out}"
        )
    try:
        inspect.signature(function).bind(None, **params)
    except TypeError as error:
        raise UsageError(f"The {kind} {name} does not fit {term}: {error}. Correct {setting}.params.") from None
    return function
