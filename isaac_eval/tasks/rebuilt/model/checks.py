"""Refuses a contract whose values have the right types, and still describe no task that can be built."""

from __future__ import annotations

import math

import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.settings import MOST_DELAY_MS
from isaac_eval.tasks.rebuilt.contract import PER_JOINT, Contract, as_tree
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.model.action_terms import ACTIONS
from isaac_eval.tasks.rebuilt.motors.kinds import IN_THE_MODEL, network_motors
from isaac_eval.trees import Tree, flatten

_SIGNED = ("action_scale", "action_offset", "default_pose", "target_low", "target_high")
_UNBOUNDED = ("target_low", "target_high", "effort_limit", "velocity_limit", "saturation_effort", "joint_speed_limit")
# Limits on what takes time and memory, each far above what a real task has.
_MOST_HISTORY = 1000  # control steps
_MOST_SUBSTEPS = 500
_MOST_PHYSICS_STEPS = 1_000_000  # in an episode: 83 minutes at 200 Hz
_MOST_TERMS = 200
_MOST_GAIN = 1e12
_MOST_NUMBER = 1e30  # which float32 still holds
_LEAST_PATCH_WIDTH, _MOST_PATCH_HEIGHT = 0.01, 10.0  # m


def require(holds: object, key: str, value: object, wanted: str) -> None:
    """Raises UsageError unless it holds."""
    if not holds:
        raise UsageError(f"The task's {key} is {value}. Set it to {wanted}.")


def require_ranges(groups: Tree) -> None:
    """Raises UsageError unless all numbers are finite, and each pair of them is in order."""
    for key, value in flatten(groups).items():
        is_sound = value is None or isinstance(value, str) or (np.abs(value) <= _MOST_NUMBER).all()
        require(is_sound, key, value, "finite numbers")
        require(np.size(value) != 2 or value[0] <= value[1], key, value, "[lowest, highest]")


def check_contract(contract: Contract, joints: Joints) -> None:
    """Checks the keys that all families have. A family's command checks its own."""
    _check_kinds(contract, joints)
    _check_joints(joints)
    _check_time(contract)
    _check_world(contract)
    _check_terms(contract)


def _check_kinds(contract: Contract, joints: Joints) -> None:
    if unknown := {name: kind for name, kind in joints.actions.items() if kind not in ACTIONS}:
        joint, kind = next(iter(unknown.items()))
        is_alone = set(joints.actions.values()) - {"position"} == {kind}
        key = "action" if is_alone else f"action.{joint}"
        raise UsageError(
            f"The run's action is {kind}, which is not known here. If it does what one of "
            f"{', '.join(ACTIONS)} does, say which, as in eval.task.{key}=position. Otherwise, score the run in its "
            "own simulator."
        )
    for key, kind, known in contract.unknown_parts():
        raise UsageError(
            f"The run's {key} is {kind}, which is not known here. If it extends the standard one, name its project "
            f"with source=FOLDER. If it does what the standard one does, say so with eval.task.{key}={known}. "
            "Otherwise, score the run in its own simulator."
        )
    for kind in contract.motor_params:
        is_used = kind in joints.motors.values() and kind not in IN_THE_MODEL
        require(is_used, "motor_params", f"for {kind}", "a map from those of its motors that have parameters")
    if contract.actuator_network and not network_motors(contract):
        raise UsageError(
            "actuator_network names a file, and no motor of this task is a network. Leave it out, or add "
            "eval.task.motor=network."
        )


def _check_joints(joints: Joints) -> None:
    for key in PER_JOINT:
        for name, value in joints.named(key).items():
            is_number = math.isfinite(value) or (key in _UNBOUNDED and not math.isnan(value))
            require(is_number, f"{key} of {name}", value, "a finite number")
            require(key in _SIGNED or value >= 0, f"{key} of {name}", value, "0 or more")
            require(key in _UNBOUNDED or abs(value) <= _MOST_GAIN, f"{key} of {name}", value, f"{_MOST_GAIN:g} or less")
    delay = (joints.values("delay_ms", 0) + joints.values("delay_spread_ms", 0)).max()
    require(delay <= MOST_DELAY_MS, "delay_ms, with its spread,", delay, f"{MOST_DELAY_MS:g} or less")


def _check_time(contract: Contract) -> None:
    has_own_end = contract.episode_seconds == math.inf and contract.episode_steps > 0  # as a clip has
    for key in ("control_period", "physics_step", *(() if has_own_end else ("episode_seconds",)), "friction"):
        require(1e-4 <= getattr(contract, key) <= 1e5, key, getattr(contract, key), "a number from 0.0001 to 100000")
    require(
        contract.substeps <= _MOST_SUBSTEPS,
        "physics_step",
        f"{contract.physics_step}, which makes {contract.substeps:,} in a control_period of {contract.control_period}",
        f"one that makes at most the limit of {_MOST_SUBSTEPS}, or shorten that period",
    )
    require(
        contract.episode_steps * contract.substeps <= _MOST_PHYSICS_STEPS,
        "episode_seconds",
        contract.episode_seconds,
        f"{_MOST_PHYSICS_STEPS * contract.timestep:g} or less: the limit is {_MOST_PHYSICS_STEPS:,} physics steps",
    )


def _check_world(contract: Contract) -> None:
    height = contract.terrain_height
    require(height is None or 0 <= height <= 2, "terrain_height", height, "from 0 to 2 metres")
    require(height is None or contract.terrain != "saved", "terrain_height", height, "null, since terrain is saved")
    tree = as_tree(contract)
    require_ranges({group: tree[group] for group in ("reset", "gravity", "rewards")})
    if contract.fixed_base:
        require(contract.terrain == "flat" and height is None, "terrain", "uneven", "flat, since the base is fixed")
        is_moved = np.any([*contract.reset.pose.values(), *contract.reset.velocity.values()])
        require(not is_moved, "reset.pose or reset.velocity", "given", "{}, since the base is fixed")
    factor = contract.reset.joint_limit_factor
    require(0 < factor <= 1, "reset.joint_limit_factor", factor, "a share above 0, and 1 at most")
    for key, (low, high) in contract.training_scales.items():
        require(0 < low <= high < math.inf, f"training_scales.{key}", [low, high], "[lowest, highest], above 0")
    for patch in contract.saved_terrain:
        is_sound = np.isfinite([*patch.heights, patch.share, patch.width, patch.platform]).all() and patch.share > 0
        require(is_sound, f"saved_terrain of the kind {patch.kind}", "unsound", "finite numbers, with a share above 0")
        place, most = f"saved_terrain's {patch.kind}", _MOST_PATCH_HEIGHT
        if contract.terrain == "saved":
            is_wide = patch.width == 0 or patch.width >= _LEAST_PATCH_WIDTH
            require(is_wide, f"width of {place}", patch.width, f"the limit of {_LEAST_PATCH_WIDTH} m, or more")
            require(np.abs(patch.heights).max() <= most, f"height of {place}", patch.heights, f"{most:g} m or less")
    require(any(contract.reset.rotation), "reset.rotation", tree["reset"]["rotation"], "a quaternion, wxyz")


def _check_terms(contract: Contract) -> None:
    for key in ("action_clip", "observation_clip"):
        clip = getattr(contract, key)
        require(clip in (None, math.inf) or 0 < clip <= _MOST_NUMBER, key, clip, "a number above 0, or null")
    for name, noise in contract.observation_noise.items():
        is_observed = any(term.name == name for term in contract.observations)
        require(is_observed, "observation_noise", f"for {name}", "a map from the names of its observations")
        require(0 <= noise < math.inf, f"observations.{name}.noise", noise, "a finite number, 0 or more")
    for name in contract.observation_bias:
        is_observed = any(term.name == name for term in contract.observations)
        require(is_observed, "observation_bias", f"for {name}", "a map from the names of its observations")
    require(contract.rewards, "rewards", "empty", "a map of terms to weights")
    require(contract.observations, "observations", "empty", "a list of terms")
    for key in ("observations", "terminations"):
        names = [term.name for term in getattr(contract, key)]
        require(len(names) <= _MOST_TERMS, key, f"{len(names):,} terms", f"at most the limit of {_MOST_TERMS}")
        require(len(set(names)) == len(names), key, f"named {', '.join(names)}", "terms with different names")
        for each in getattr(contract, key):
            for name, value in each.params.items():
                require(value == value, f"{key}.{each.name}.params.{name}", value, "a number")  # which NaN is not
    require(math.isfinite(contract.reward_floor or 0), "reward_floor", contract.reward_floor, "a finite number")
    for term in contract.observations:
        place = f"observations.{term.name}"
        require(1 <= term.history <= _MOST_HISTORY, f"{place}.history", term.history, f"1 to {_MOST_HISTORY}")
        require(0 <= term.delay <= _MOST_HISTORY, f"{place}.delay", term.delay, f"0 to {_MOST_HISTORY}")
        require(0 <= term.noise < math.inf, f"{place}.noise", term.noise, "a finite number, 0 or more")
        require(np.isfinite(term.scale).all(), f"{place}.scale", term.scale, "finite numbers")
        require(not term.clip or term.clip[0] <= term.clip[1], f"{place}.clip", term.clip, "[lowest, highest]")
