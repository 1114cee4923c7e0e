"""Refuses saved settings that would make an env import or call code which the user has not named."""

from __future__ import annotations

import re
import sys
from typing import Iterator, Sequence

from isaac_eval.errors import UsageError

_ID_KEYS = ("id", "name", "env", "env_id", "env_name", "entry_point", "task")
# Both match module:name, which Gymnasium and Isaac Lab import. The first refuses a run, so it spares ordinary text.
_ENTRY_POINT = re.compile(r"[A-Za-z_][\w.]+:[A-Za-z][\w./-]*")
_POSSIBLE_ENTRY_POINT = re.compile(r"[\w.]+:[A-Za-z_].*")


def may_name_code(text: str) -> bool:
    """Whether a simulator could take this for something to import. In doubt it could."""
    return bool(_POSSIBLE_ENTRY_POINT.fullmatch(text))


def refuse_named_code(settings: object, imports: Sequence[str]) -> None:
    """Raises UsageError for a setting that names code outside the user's `imports`.

    gym.make imports the module in `module:Env-v0`, and Hydra calls whatever a `_target_` names.
    """
    packages = {name.partition(".")[0] for name in imports}
    for key, value in _texts(settings, ""):
        name = key.rpartition(".")[2]
        if name == "_target_":
            module = value.rpartition(".")[0]
            is_allowed = module in sys.modules and module.partition(".")[0] in packages
        elif ":" in value and (name in _ID_KEYS or _ENTRY_POINT.fullmatch(value)):
            module = value.partition(":")[0]
            is_allowed = module in sys.modules and (name != "entry_point" or module.partition(".")[0] in packages)
        else:
            continue
        if not is_allowed:
            raise UsageError(
                f"The task's {key} is {value}, which would import {module}, and nothing that a config names is "
                f"imported. If you trust that module, add imports=[{module}]."
            )


def _texts(node: object, key: str) -> Iterator[tuple[str, str]]:
    """Every string in the settings with its dotted key. Those in a list have the list's key."""
    if isinstance(node, str):
        yield key, node
    elif isinstance(node, dict):
        for name, value in node.items():
            yield from _texts(value, f"{key}.{name}".lstrip("."))
    elif isinstance(node, (list, tuple)):
        for value in node:
            yield from _texts(value, key)
