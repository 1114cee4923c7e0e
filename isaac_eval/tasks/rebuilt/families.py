"""The families of rebuilt tasks, by the name that a task's `family` gives.

A family is a subclass of `Contract`. It gives `commands` its form, adds keys and changes defaults, and makes the
`CommandTerm` that holds all else that is particular to it.
"""

from __future__ import annotations

import importlib

from isaac_eval.errors import UsageError, suggest

USUAL_FAMILY = "velocity"

# Our own are given as "module:class", and imported at first use.
_families: dict[str, type | str] = {
    USUAL_FAMILY: "isaac_eval.tasks.rebuilt.velocity.contract:VelocityContract",
    "tracking": "isaac_eval.tasks.rebuilt.tracking.family:TrackingFamily",
}


def register_family(name: str, contract: type) -> None:
    """Makes a task with `family: name` an instance of this subclass of `Contract`."""
    _families[name] = contract


def family(name: object) -> type:
    """The subclass of `Contract` that has this name."""
    if not isinstance(name, str) or name not in _families:
        raise UsageError(
            f"The task's family is {name}, which is not known here. {suggest(str(name), _families)} "
            "Name the module that registers it with imports=[your_module]."
        )
    found = _families[name]
    if isinstance(found, str):
        module, _, attribute = found.partition(":")
        return getattr(importlib.import_module(module), attribute)
    return found
