"""Refuses a change to a task that cannot act, since a score under it would pass for a test that was never run."""

from __future__ import annotations

from typing import Iterator

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import LONGEST_STEP, PASSIVE, PER_JOINT, Contract, as_tree
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.motors.kinds import NETWORK, computed_kind
from isaac_eval.tasks.rebuilt.noise import has_saved_noise
from isaac_eval.tasks.robots.robot import Robot
from isaac_eval.trees import lookup

_ACTION_KEYS = ("action_scale", "action_offset")
_GAINS = ("stiffness", "damping")
_DC_MOTOR_KEYS = ("velocity_limit", "saturation_effort")


def refuse_ineffective_changes(before: Contract, after: Contract, robot: Robot, prefix: str) -> None:
    """Raises UsageError for a key that differs between the two, and acts in neither."""
    old, new = as_tree(before), as_tree(after)
    if old == new:
        return
    was_unused = dict(_unused_keys(before, prefix))
    for key, reason in _unused_keys(after, prefix):
        if key in was_unused and lookup(old, key) != lookup(new, key):
            raise _refusal(prefix + key, reason)
    if after.terrain == "saved" != before.terrain and not after.saved_terrain and after.terrain_height is None:
        raise _refusal(f"{prefix}terrain", "the run describes no terrain. Try rough, slope or stairs")
    if after.sensor_noise != before.sensor_noise and after.sensor_noise == "saved" and not has_saved_noise(after):
        raise _refusal(f"{prefix}sensor_noise", "the run saved no noise. Try observations.NAME.noise")
    if after.physics_step != before.physics_step and min(after.physics_step, before.physics_step) >= LONGEST_STEP:
        raise _refusal(f"{prefix}physics_step", f"no step is longer than {LONGEST_STEP} s")
    for key in (key for key in PER_JOINT if old[key] != new[key]):
        _refuse_unaffected_joints(key, before, after, robot, prefix)


def _refusal(key: str, reason: str) -> UsageError:
    return UsageError(f"{key} would change nothing: {reason}. Correct it, or leave it out.")


def _unused_keys(contract: Contract, prefix: str) -> Iterator[tuple[str, str]]:
    """The keys that no episode of this task depends on, each with the reason."""
    yield "training_scales", "it acts only in training. A scenario's friction, mass and motor scale those"
    if "scenarios" in prefix:
        yield from ((key, "no episode depends on it") for key in ("motor_order", "is_training_reward"))
    if contract.terrain != "saved":
        yield "saved_terrain", "it is used only with terrain=saved"
    if all(term.history == 1 for term in contract.observations):
        yield from ((key, "no observation has a history") for key in ("history_order", "newest_first"))
    if contract.fixed_base:
        yield from ((key, "the base is fixed") for key in ("terrain", "terrain_height", "reset.pose", "reset.velocity"))
    yield from contract.unused_keys()


def _refuse_unaffected_joints(key: str, before: Contract, after: Contract, robot: Robot, prefix: str) -> None:
    """Raises UsageError if the key acts on none of the joints whose value has changed."""
    try:
        old_joints, joints = Joints(before, robot), Joints(after, robot)
        old, new = old_joints.named(key), joints.named(key)
    except UsageError:  # the change may be the repair, and otherwise building the task says what is wrong
        return
    differing = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    if differing and not any(_acts_on(key, name, each) for name in differing for each in (old_joints, joints)):
        kind = "a DC motor" if key in _DC_MOTOR_KEYS else "an action" if key in _ACTION_KEYS else "a motor"
        if key in _GAINS and computed_kind(joints.motors.get(differing[0], "")) == NETWORK:
            kind = "a PD controller"
        other = " joint_speed_limit limits any motor's speed." if key == "velocity_limit" else ""
        raise UsageError(
            f"{prefix}{key} would change nothing: it acts on joints with {kind}, and {differing[0]} has none.{other} "
            "Correct it, or leave it out."
        )
    is_new_delay = key in ("delay_ms", "delay_spread_ms") and not any(old.values())
    if is_new_delay and 0 < max(new.values(), default=0) <= 1000 * after.timestep / 2:
        raise _refusal(prefix + key, f"a delay goes by whole physics steps, which take {1000 * after.timestep:.3g} ms")


def _acts_on(key: str, name: str, joints: Joints) -> bool:
    kind = joints.motors.get(name, PASSIVE)
    if key == "default_pose":
        return True
    if key in _ACTION_KEYS:
        return name in joints.driven_names
    if computed_kind(kind) == NETWORK:
        return name in joints.named("saturation_effort") if key in _DC_MOTOR_KEYS else key not in _GAINS
    if key == "saturation_effort":
        return kind == "dc"
    if key == "velocity_limit":  # a user's motor may read it
        return kind not in ("implicit", "ideal", PASSIVE) and not computed_kind(kind)
    return kind != PASSIVE
