"""The stock terms of two projects that many runs come from: robot_lab, and Unitree's tasks for mjlab."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Callable

from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.saved_terms import Term, at_indices, is_from_robot_lab, names_in
from isaac_eval.tasks.rebuilt.registry import last_word
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_UNITREE_CLOCK = "src.tasks.velocity.mdp.observations.phase"
_UNITREE_STANDSTILL = 0.1
_ROBOT_LAB_DEAD_ZONE = 0.2  # m/s
_LISTS_OF_NAMES = re.compile(r"(\w+_)?(link|joint)_names?")  # at the top of its configs


def project_observation(
    draft: Draft, function: str, params: Tree, command: str, joints_in: Callable[[Tree], Tree]
) -> Term | None:
    """The standard term that a saved function amounts to, with its parameters. `command` names the velocity command."""
    name = last_word(function) if is_from_robot_lab(function) else ""
    if name == "joint_pos_rel_without_wheel" and params.keys() <= {"asset_cfg", "wheel_asset_cfg"}:
        joints = joints_in(params.get("asset_cfg") or {})
        zeroed = _zeroed(draft, joints.get("joints") or [".*"], params.get("wheel_asset_cfg") or {})
        return "joint_pos_rel", {**joints, "zeroed": zeroed}
    if name == "phase" and params.keys() == {"cycle_time"}:
        return "gait_phase", {"period": params["cycle_time"]}
    if function == _UNITREE_CLOCK and params.keys() == {"period", "command_name"} and params["command_name"] == command:
        draft.assume(
            "observations",
            f"{function} is taken to be the gait clock of unitree_rl_mjlab, which is zero while the command's norm is "
            f"below {_UNITREE_STANDSTILL}. To run the project's own function, add source=FOLDER.",
        )
        return "gait_phase", {"period": params["period"], "standstill": _UNITREE_STANDSTILL}
    return None


def _zeroed(draft: Draft, patterns: list[str], wheels: Tree) -> list[str]:
    """robot_lab zeroes the term's columns at the places that the wheels have among all joints.

    Those are the wheels' own columns only if the term lists its joints suitably.
    """
    every = draft.in_order(draft.get("joint_order"))
    columns = [name for pattern in patterns for name in every if name in draft.matching(pattern)]
    order = [name for name in every if name in columns or name in (draft.get("motor") or ())]
    named = draft.joints(names_in(wheels, "joint")) or at_indices(order, wheels.get("joint_ids"))
    ignore("The robot has the wheels, and their order has no effect.", wheels, "name", "preserve_order")
    return [columns[order.index(name)] for name in named] if named else columns


def project_command(draft: Draft, env: Tree, kind: str) -> Tree:
    """The keys of `commands` by which a command of this class differs from the uniform one. Empty if it is unknown."""
    if not (is_from_robot_lab(kind) and last_word(kind) == "UniformThresholdVelocityCommand"):
        return {}
    lists = [key for key in env if _LISTS_OF_NAMES.fullmatch(str(key))]
    if lists:
        ignore("robot_lab fills its terms in from it, and those are read.", env, *lists)
    patches = lookup(env, "scene.terrain.terrain_generator.sub_terrains") or {}
    if "pits" in patches:
        draft.assume("commands", "In training, a robot in a pit is sent straight ahead. Here it keeps its command.")
    return {"kind": "uniform", "dead_zone": _ROBOT_LAB_DEAD_ZONE}
