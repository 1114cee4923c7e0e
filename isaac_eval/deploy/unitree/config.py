"""The params/deploy.yaml that Unitree's controller loads.

`joint_ids_map` leads from each action to its motor. The gains are in the motors' order, and all else in the actions'.
"""

from __future__ import annotations

import json
import textwrap
from typing import Mapping, Sequence

import numpy as np
import yaml

from isaac_eval.deploy.wiring import Term, Wiring
from isaac_eval.tasks.rebuilt.readers.deploy import RESTING_CLOCK, STANDSTILL
from isaac_eval.trees import Tree, plain

KEYBOARD = "keyboard_velocity_commands"
ANCHOR = "motion_anchor_ori_b"
WAIST = slice(12, 15)  # the motors that turn the anchor on the base, about z, x and y
AXES = {"x": "lin_vel_x", "y": "lin_vel_y", "yaw": "ang_vel_z"}

_NAMES = {
    **{name: name for name in ("base_ang_vel", "projected_gravity", "joint_pos", "joint_pos_rel", "last_action")},
    "joint_vel": "joint_vel_rel",
    "command": "velocity_commands",
}
_OF_MOTION = {"command": "motion_command", ANCHOR: ANCHOR}
_COMMAND_NAMES = {"velocity_commands": "base_velocity", KEYBOARD: "base_velocity"}
_COMMAND_NAMES.update(dict.fromkeys(_OF_MOTION.values(), "motion"))
# The first controllers take this switch for a term that they lack, and stop. Later ones go on as without it.
_LATER_SWITCH = "scale_first"


def name_in_controller(term: Term, wiring: Wiring) -> str:
    """What the controller calls this observation. Empty if it has none that computes the same."""
    observation = term.observation
    if observation.term == "gait_phase":
        beyond = {key: value for key, value in term.params.items() if key != "period"}
        if beyond == {"standstill": STANDSTILL}:
            return RESTING_CLOCK
        return "" if beyond else "gait_phase"
    if term.params:
        return ""
    if wiring.is_tracking and observation.term in _OF_MOTION:
        return _OF_MOTION[observation.term]
    if (observation.term, observation.name) == ("command", KEYBOARD):
        return KEYBOARD
    return _NAMES.get(observation.term, "")


def config_of(wiring: Wiring, sizes: Sequence[int], ranges: Mapping[str, Sequence[float]]) -> Tree:
    """The deploy.yaml of a wiring that has no obstacles. `sizes` are its terms', and `ranges` those of its commands."""
    order = wiring.motor_order()
    motors = [order.index(name) for name in wiring.driven]

    def by_action(key: str) -> list[float]:
        values = wiring.values(key)
        return [values[name] for name in wiring.driven]

    def by_motor(key: str) -> list[float]:
        values = dict(zip(motors, by_action(key)))
        return [values.get(motor, 0.0) for motor in range(max(motors) + 1)]

    bounds = [list(pair) for pair in zip(by_action("target_low"), by_action("target_high"))]
    action = {
        "clip": bounds if np.isfinite(bounds).any() else None,
        "joint_names": [".*"],
        "scale": by_action("action_scale"),
        "offset": by_action("action_offset"),
        "joint_ids": None,
    }
    limits = {**{AXES[axis]: list(pair) for axis, pair in ranges.items()}, "heading": None}
    return {
        "joint_ids_map": motors,
        "step_dt": wiring.contract.control_period,
        "stiffness": by_motor("stiffness"),
        "damping": by_motor("damping"),
        "default_joint_pos": by_action("default_pose"),
        "commands": {"base_velocity": {"ranges": limits}} if ranges else {},
        "actions": {"JointPositionAction": action},
        "observations": _observations(wiring, sizes),
    }


def _observations(wiring: Wiring, sizes: Sequence[int]) -> Tree:
    terms: Tree = {}
    for term, size in zip(wiring.terms, sizes):
        observation, name = term.observation, name_in_controller(term, wiring)
        params: Tree = {}
        if name in _COMMAND_NAMES:
            params = {"command_name": _COMMAND_NAMES[name]}
        elif name.startswith("gait_phase"):
            params = {"period": term.params["period"]}
        elif term.joints and term.joints != wiring.driven:
            params = {"asset_cfg": {"joint_ids": [wiring.driven.index(joint) for joint in term.joints]}}
        terms[name] = {
            "params": params,
            "clip": observation.clip and list(observation.clip),
            "scale": np.broadcast_to(observation.scale, size).astype(float).tolist(),
            "history_length": observation.history,
        }
    # The switches come last, since the controller looks at the first entry to tell terms from groups of terms.
    is_by_time = wiring.contract.history_order == "time" and any(term["history_length"] > 1 for term in terms.values())
    picks_joints = any("asset_cfg" in term["params"] for term in terms.values())
    if is_by_time:
        terms["use_gym_history"] = True
    if is_by_time or picks_joints or "joint_pos" in terms:
        terms[_LATER_SWITCH] = False
    return terms


def needs_later_controller(config: Tree) -> bool:
    """Whether the first controllers of unitree_rl_lab cannot follow this config of ours."""
    return _LATER_SWITCH in config["observations"]


def encode(config: Tree, joints: Sequence[str]) -> str:
    """The file's text. It has no tags and no anchors, and a comment names the joint of each action."""
    names = textwrap.wrap(f"The actions drive {json.dumps(joints)}.", 108)
    return "".join(f"# {line}\n" for line in names) + yaml.safe_dump(
        plain(config), sort_keys=False, default_flow_style=None, width=110
    )
