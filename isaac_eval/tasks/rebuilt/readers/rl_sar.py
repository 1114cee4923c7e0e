"""The config.yaml of a policy in rl_sar, with the robot's ../base.yaml.

Each file holds one map, and a key of the policy's overrules the robot's. `joint_names` is in the motors' order, and
`joint_mapping` leads there from the policy's, in which every other list is.
"""

from __future__ import annotations

import contextlib
from collections import ChainMap
from pathlib import Path
from typing import TYPE_CHECKING, Any, Mapping

from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.settings import Limits
from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.harmless import RL_SAR
from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

BASE = "base.yaml"  # under which the document holds that file's map
_TERMS = {  # by its controller's name: the standard term, and the key of its scale
    "lin_vel": ("base_lin_vel", "lin_vel_scale"),
    "ang_vel": ("base_ang_vel", "ang_vel_scale"),
    "gravity_vec": ("projected_gravity", ""),
    "commands": ("command", "commands_scale"),
    "dof_pos": ("joint_pos_rel", "dof_pos_scale"),
    "dof_vel": ("joint_vel", "dof_vel_scale"),
    "actions": ("last_action", ""),
}
_PER_JOINT = {
    "default_pose": "default_dof_pos",
    "stiffness": "rl_kp",
    "damping": "rl_kd",
    "action_scale": "action_scale",
    "effort_limit": "torque_limits",
}

Config = Mapping[str, Any]


def read(draft: Draft, given: Saved) -> Reading:
    document = draft.account_for(given.document, RL_SAR)
    own, base = document[_policy_in(given.document)], document[BASE]
    for key in base.keys() & own.keys():
        ignore("The policy's config overrules it.", base, key)
    saved = ChainMap(own, base)
    names = _read_joints(draft, saved)
    for key, name in _PER_JOINT.items():
        draft.put_for(names, key, dict(zip(names, _for_each(draft, saved, name, names))))
    wheels = _read_wheels(draft, saved, names)
    _read_action_clip(draft, saved, names, wheels)
    _read_observations(draft, saved, wheels)
    draft.put(control_period=round(saved["dt"] * saved["decimation"], 9), physics_step=saved["dt"])
    draft.put_for(names, "motor", "implicit", "assumed")
    draft.assume_motors_and_ground("A config of rl_sar")
    draft.assume("commands", "A config of rl_sar has no ranges of commands, so the usual ones are assumed.")
    return draft.finish()


def _read_joints(draft: Draft, saved: Config) -> list[str]:
    """Returns the policy's joints, as the controller wires them."""
    motors, mapping = saved["joint_names"], _for_each(draft, saved, "joint_mapping", range(saved["num_of_dofs"]))
    if len(set(mapping)) < len(mapping) or not set(mapping) <= set(range(len(motors))):
        raise UsageError(
            f"In {draft.origin}, joint_mapping is {mapping}. It must hold different numbers of the {len(motors)} "
            f"joint_names in {BASE}, counted from 0."
        )
    order = [draft.robot.own_name(name) for name in motors]
    if lacking := [motors[motor] for motor in mapping if not order[motor]]:
        raise UsageError(
            f"{draft.origin} drives {', '.join(lacking)}, which {draft.robot.path.name} lacks. Check that robot= "
            f"names this policy's robot, with the joint_names of {BASE}."
        )
    names = [order[motor] for motor in mapping]
    draft.put(joint_order=names, motor_order=order)
    return names


def _for_each(draft: Draft, saved: Config, key: str, joints: list[str] | range) -> list[Any]:
    values = saved[key]
    if not isinstance(values, list) or len(values) != len(joints):
        raise UsageError(f"In {draft.origin}, {key} must be a list of {len(joints)} numbers, as num_of_dofs says.")
    return values


def _read_wheels(draft: Draft, saved: Config, names: list[str]) -> list[str]:
    indices = saved.get("wheel_indices") or []
    if not set(indices) <= set(range(len(names))):
        raise UsageError(f"In {draft.origin}, wheel_indices is {indices}. Each must be from 0 to {len(names) - 1}.")
    wheels = [name for index, name in enumerate(names) if index in indices]
    if sprung := [name for name in wheels if draft.get("stiffness")[name] and draft.get("default_pose")[name]]:
        raise UsageError(
            f"In {draft.origin}, rl_kp pulls the wheel {sprung[0]} toward a default_dof_pos other than 0, which "
            "cannot be played. A wheel that is to turn freely has an rl_kp of 0."
        )
    draft.put(action=dict.fromkeys(wheels, "velocity") or "position")
    return wheels


def _read_action_clip(draft: Draft, saved: ChainMap[str, Any], names: list[str], wheels: list[str]) -> None:
    keys = "clip_actions_lower", "clip_actions_upper"
    if not all(saved.get(key) for key in keys):
        ignore("The controller clips only where it has both bounds.", saved.maps[0], *keys)
        return
    lows, highs = (_for_each(draft, saved, key, names) for key in keys)
    widest = max(map(abs, lows + highs))
    draft.put(action_clip=widest)
    if set(lows) == {-widest} and set(highs) == {widest}:
        return
    for name, *bounds in zip(names, lows, highs):
        offset = 0.0 if name in wheels else draft.get("default_pose")[name]
        low, high = sorted(offset + draft.get("action_scale")[name] * bound for bound in bounds)
        draft.put_for([name], "target_low", low)
        draft.put_for([name], "target_high", high)
    draft.assume(
        "action_clip",
        f"The controller clips each action to bounds of its own. The targets here obey those, but the policy observes "
        f"its last action clipped only to within {widest:g} of zero.",
    )


def _read_observations(draft: Draft, saved: ChainMap[str, Any], wheels: list[str]) -> None:
    steps, observations = _read_history(draft, saved), []
    for name in saved["observations"]:
        term, scale = _TERMS.get(name, (name, ""))
        params = {"zeroed": wheels} if name == "dof_pos" and wheels else {}
        observations.append({"name": name, "term": term, "params": params, "scale": saved[scale] if scale else 1.0})
    for name in _TERMS.keys() - saved["observations"]:
        ignore("The policy does not observe it.", saved.maps[0], _TERMS[name][1])
    draft.put(observations=[{**each, **steps} for each in observations], observation_clip=saved["clip_obs"])
    if "lin_vel" in saved["observations"]:
        draft.assume("observations", "The policy gets the true lin_vel here, where rl_sar's controller gives it zeros.")


def _read_history(draft: Draft, saved: ChainMap[str, Any]) -> Tree:
    """Returns each term's `history` and `delay`. The saved list has the age of each step, of which 0 is the newest."""
    ages = saved.get("observations_history") or [0]
    rising = list(range(ages[0], ages[0] + len(ages)))
    if ages not in (rising, list(range(ages[0], ages[0] - len(ages), -1))):
        raise UsageError(
            f"In {draft.origin}, observations_history is {ages}. Only steps that follow each other can be played, as "
            "in [0, 1, 2] or [2, 1, 0]."
        )
    if len(ages) == 1:
        ignore("There is no history to lay out.", saved.maps[0], "observations_history_priority")
    else:
        draft.put(history_order=saved["observations_history_priority"], newest_first=ages == rising)
    if any(ages):
        draft.assume("observations", "An episode's first observation fills the history, which rl_sar starts as zeros.")
    return {"history": len(ages), "delay": min(ages)}


def _policy_in(document: Tree) -> str:
    """The key of the policy's map, such as go2/robot_lab. Empty if the document has none."""
    maps = (key for key, value in document.items() if isinstance(value, dict) and key != BASE)
    return next((key for key in maps if "observations" in document[key] and _has_own_keys(document[key])), "")


def _has_own_keys(settings: Tree) -> bool:
    return bool({"rl_kp", "default_dof_pos", "joint_mapping"} & settings.keys())


def _with_base(document: Tree, path: Path, limits: Limits) -> Tree:
    file, robot = path.absolute().parent.parent / BASE, str(_policy_in(document)).partition("/")[0]
    if not file.is_file():
        raise UsageError(
            f"{path} is a config of rl_sar, whose joints and timing are in {file}, which is missing. Copy the robot's "
            f"whole folder, policy/{robot}/."
        )
    bases = read_yaml(file, limits)
    if not (isinstance(bases, dict) and isinstance(bases.get(robot), dict)):
        raise UsageError(f"{file} has no settings under {robot}:, which {path} is for. Put that robot's file there.")
    return {**document, BASE: bases[robot]}


def _is_own_file(path: Path) -> bool:
    """Trainers save a config.yaml too. One of rl_sar that is damaged must still be told from those."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return b"rl_kp" in file.read(2**20).replace(b"\0", b"")  # in UTF-16 too
    return False


READER = Reader(
    read,
    recognises=lambda document: bool(_policy_in(document)),
    files=("config.yaml",),
    is_own_file=_is_own_file,
    complete=_with_base,
    asset=lambda document: str(_policy_in(document)).partition("/")[0],
)
