"""The places where Unitree's controller would not do what somebody's deploy.yaml seems to say, each as a sentence."""

from __future__ import annotations

import math
from typing import Iterator, Sequence

from isaac_eval.deploy.unitree.config import ANCHOR, AXES, KEYBOARD
from isaac_eval.tasks.rebuilt.readers.deploy import RESTING_CLOCK, observations_in
from isaac_eval.tasks.rebuilt.readers.saved_terms import terms_in
from isaac_eval.trees import Tree, lookup

_SIZES = {
    **dict.fromkeys(("base_ang_vel", "projected_gravity", "velocity_commands", KEYBOARD), 3),
    **{"gait_phase": 2, RESTING_CLOCK: 2, ANCHOR: 6},
}
_SIZES_FOR_EACH_JOINT = {"joint_pos": 1, "joint_pos_rel": 1, "joint_vel_rel": 1, "last_action": 1, "motion_command": 2}


def faults_of(config: Tree, motor_order: Sequence[str]) -> list[str]:
    """All such places in this file, for a robot with these motors."""
    if beyond := [motor for motor in config["joint_ids_map"] if motor >= len(motor_order)]:
        return [f"The file's joint_ids_map has motor {max(beyond)}, and the run's robot has {len(motor_order)} motors."]
    return [*_gain_faults(config, motor_order), *_action_faults(config), *_observation_faults(config)]


def _is_numbers(values: object) -> bool:
    return isinstance(values, list) and all(isinstance(each, (int, float)) and math.isfinite(each) for each in values)


def _gain_faults(config: Tree, motor_order: Sequence[str]) -> Iterator[str]:
    for key in ("stiffness", "damping"):
        if not _is_numbers(config[key]):
            yield f"The file's {key} is no list of numbers, which the controller needs."
        elif beyond := [motor_order[motor] for motor in config["joint_ids_map"] if motor >= len(config[key])]:
            yield (
                f"The file's {key} has {len(config[key])} numbers, which the controller gives to the first motors. "
                f"So it sets none for {', '.join(beyond)}."
            )


def _action_faults(config: Tree) -> Iterator[str]:
    count, lists = len(config["joint_ids_map"]), {"default_joint_pos": config["default_joint_pos"]}
    for kind, action in terms_in(config["actions"]):
        chosen = action.get("joint_ids")
        if not isinstance(chosen, list) or None in chosen:
            given = (key for key in ("scale", "offset", "clip") if action.get(key) not in (None, []))
            lists.update({f"{kind}.{key}": action[key] for key in given})
        elif len(config["actions"]) == 1 and chosen != list(range(count)):
            yield f"The file's {kind} has the joint_ids {chosen}, and the controller goes by joint_ids_map alone."
    for key, values in lists.items():
        entries = values if isinstance(values, list) else []
        is_sound = all(isinstance(each, list) for each in entries) if key.endswith(".clip") else _is_numbers(entries)
        if len(entries) != count or not is_sound:
            kind = "pairs of bounds" if key.endswith(".clip") else "numbers"
            yield f"The file's {key} is no list of {count} {kind}, which the controller needs."


def _observation_faults(config: Tree) -> Iterator[str]:
    observations = observations_in(config)
    terms = dict(terms_in(observations))
    lengths = {term.get("history_length") or 1 for term in terms.values()}
    if observations.get("use_gym_history") and len(lengths) > 1:
        yield "The file has use_gym_history, with which the controller gives all terms the history of the first."
    for name, term in terms.items():
        if term.get("history_length") == 0:
            yield f"The file's {name} has a history_length of 0, with which the controller leaves it out."
        size, scale = _size(name, term, len(config["joint_ids_map"])), term.get("scale")
        if size and scale not in (None, []) and not (_is_numbers(scale) and len(term["scale"]) >= size):
            yield f"The file's scale of {name} is no list of {size} numbers, which the controller needs."
    lacking = [axis for axis in AXES.values() if not lookup(config, f"commands.base_velocity.ranges.{axis}")]
    if lacking and "velocity_commands" in terms:
        yield f"The file has no commands.base_velocity.ranges.{lacking[0]}, which the controller needs."


def _size(name: str, term: Tree, joints: int) -> int:
    """How many numbers the controller computes for a term. 0 if that is not known."""
    chosen = lookup(term, "params.asset_cfg.joint_ids")
    if chosen and _is_numbers(chosen):
        joints = len(chosen)
    return _SIZES.get(name) or joints * _SIZES_FOR_EACH_JOINT.get(name, 0)
