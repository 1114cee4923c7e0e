"""The forms in which Isaac Lab, mjlab and Unitree's tools all save a term."""

from __future__ import annotations

import re
from typing import Iterator, Mapping, Sequence

from isaac_eval.tasks.rebuilt.readers.ledger import ignore, is_set
from isaac_eval.tasks.rebuilt.registry import last_word
from isaac_eval.trees import Tree, lookup

# A function of the same name in any other module may compute anything.
_STANDARD_MODULES = re.compile(
    r"(omni\.isaac\.(lab|orbit)|isaaclab|mjlab)\.(envs\.mdp|actuators|terrains)[.:]|mjlab\.tasks\.velocity\.mdp\."
    r"|unitree_rl_lab\."
)


def standard_name(function: str) -> str:
    """The name of a function or class without its module. Empty for one of the user's own."""
    return last_word(function) if _STANDARD_MODULES.match(function) else ""


def listed(patterns: str | Sequence[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def terms_in(group: Tree | None) -> Iterator[tuple[str, Tree]]:
    """The terms of a group, with their names. A task switches a term off by setting it to None."""
    return ((name, term) for name, term in dict.items(group or {}) if isinstance(term, dict))


def is_of_robot(params: Tree) -> bool:
    return (lookup(params, "asset_cfg.name") or "robot") == "robot"


def names_in(entity: Tree | None, kind: str) -> list[str]:
    """The patterns by which a SceneEntityCfg picks the parts of this kind, such as `joint`."""
    patterns = (entity or {}).get(f"{kind}_names")
    if patterns:
        ignore("The indices follow from the names.", entity, f"{kind}_ids")
    return listed(patterns or ())


def at_indices(names: list[str], ids: object) -> list[str]:
    """The names at a list of indices, or in a saved slice. Empty where that stands for all."""
    if ids is not None and not isinstance(ids, list) and ids != "slice(None,None,None)":
        raise ValueError(f"the indices {ids!r} are no list")
    if not (isinstance(ids, list) and is_set(ids)):
        return []
    return names[slice(*ids)] if None in ids else [names[index] for index in ids]


def looks_down(grid: Tree) -> bool:
    return list(grid.get("direction", (0, 0, -1))) == [0, 0, -1]


def command_ranges(ranges: Mapping[str, object]) -> Tree:
    return {"x": ranges["lin_vel_x"], "y": ranges["lin_vel_y"], "yaw": ranges["ang_vel_z"]}
