"""The forms in which Isaac Lab, mjlab and Unitree's tools all save a term."""

from __future__ import annotations

import re
from typing import Iterator, Mapping, Tuple

from isaac_eval.tasks.rebuilt.readers.ledger import ignore, is_set
from isaac_eval.tasks.rebuilt.registry import last_word
from isaac_eval.trees import Tree, as_list, lookup

Term = Tuple[str, Tree]  # a standard term's name, and its parameters

SCAN_DEPTH = 2.0  # m under the body, which a ray must reach
# A function of the same name in any other module may compute anything.
_STANDARD_MODULES = re.compile(
    r"(omni\.isaac\.(lab|orbit)|isaaclab|mjlab)\.(envs\.mdp|actuators|terrains)[.:]|mjlab\.tasks\.velocity\.mdp\."
    r"|unitree_rl_lab\."
)
_ROBOT_LAB = re.compile(r"robot_lab\.tasks\.(manager_based\.)?locomotion\.velocity\.mdp[.:]")
# Its events that take the parameters of the standard ones, and do the same with them.
_ROBOT_LAB_EVENTS = ("reset_root_state_uniform", "randomize_rigid_body_inertia", "randomize_com_positions")


def standard_name(function: str) -> str:
    """The name of a function or class without its module. Empty for one of the user's own."""
    name = last_word(function)
    return (
        name if _STANDARD_MODULES.match(function) or (is_from_robot_lab(function) and name in _ROBOT_LAB_EVENTS) else ""
    )


def is_from_robot_lab(function: str) -> bool:
    """Whether a function or a class belongs to robot_lab's velocity tasks."""
    return bool(_ROBOT_LAB.match(function))


def quaternion_order(env: Tree) -> str:
    """From Isaac Lab 3.0 on, whose config has `sim.physics`, quaternions are xyzw."""
    return "xyzw" if "physics" in env["sim"] else "wxyz"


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
    return as_list(patterns or ())


def at_indices(names: list[str], ids: object) -> list[str]:
    """The names at a list of indices, or in a saved slice. Empty where that stands for all."""
    if ids is not None and not isinstance(ids, list) and ids != "slice(None,None,None)":
        raise ValueError(f"the indices {ids!r} are no list")
    if not (isinstance(ids, list) and is_set(ids)):
        return []
    return names[slice(*ids)] if None in ids else [names[index] for index in ids]


def looks_down(grid: Tree) -> bool:
    return list(grid.get("direction", (0, 0, -1))) == [0, 0, -1]


def tilt_termination(limit: float) -> Tree:
    """The termination that counts a tilt of so many radians as a fall."""
    return {"name": "tilt", "term": "tilt", "params": {"limit": limit}}


def command_ranges(ranges: Mapping[str, object]) -> Tree:
    return {"x": ranges["lin_vel_x"], "y": ranges["lin_vel_y"], "yaw": ranges["ang_vel_z"]}
