"""The params/deploy.yaml of unitree_rl_lab and unitree_rl_mjlab.

It names no joint. `joint_ids_map` leads from the policy's order to the numbers of the motors, the gains are in the
motors' order, and every other list is in the policy's.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.harmless import DEPLOY
from isaac_eval.tasks.rebuilt.readers.ledger import ignore, whole
from isaac_eval.tasks.rebuilt.readers.metadata import first_from_mjlab, listed_in
from isaac_eval.tasks.rebuilt.readers.motor_orders import SET_MOTORS, unitree_motor_order
from isaac_eval.tasks.rebuilt.readers.protocol import Metadata, Reader, Saved
from isaac_eval.tasks.rebuilt.readers.saved_terms import at_indices, command_ranges, terms_in
from isaac_eval.tasks.rebuilt.readers.tracking.controller import read_deployed_motion
from isaac_eval.tasks.rebuilt.readers.tracking.usual import OBSERVATIONS
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

RESTING_CLOCK, STANDSTILL = "gait_phase_my", 0.1  # a clock that reads 0 while the command's norm is below this

# Its controller knows a term by the name that the task gave it.
_TERMS = {name: name for name in ("base_lin_vel", "base_ang_vel", "projected_gravity", "joint_pos_rel", "last_action")}
_TERMS.update(joint_pos="joint_pos", joint_vel_rel="joint_vel", gait_phase="gait_phase")
_TERMS.update(velocity_commands="command", keyboard_velocity_commands="command", **OBSERVATIONS)
_TERMS[RESTING_CLOCK] = "gait_phase"
_CONVENTIONS = ("isaaclab", "file", "isaacgym")


def read(draft: Draft, given: Saved) -> Reading:
    saved = draft.account_for(given.document, DEPLOY)
    motors = saved["joint_ids_map"]
    if len(set(motors)) < len(motors) or not all(isinstance(motor, int) and motor >= 0 for motor in motors):
        raise UsageError(f"In {draft.origin}, joint_ids_map is {motors}. It must hold each motor's number once.")
    names = _read_joint_order(draft, motors, given.metadata)
    (kind, action), *others = terms_in(saved["actions"])
    driven = at_indices(names, action.get("joint_ids"))
    of_all = {
        "default_pose": saved["default_joint_pos"],
        **{key: _gains(draft, saved, key) for key in ("stiffness", "damping")},
    }
    if len(driven) == len(motors) == len(names) and driven != names:  # a list would be read in the actions' order
        of_all = {key: dict(zip(names, values)) for key, values in of_all.items()}
    scale, offset = action["scale"] or 1.0, action["offset"] or 0.0  # as the controller takes a null
    draft.put(
        action="position" if kind == "JointPositionAction" and not others else " and ".join(saved["actions"]),
        action_joints=driven or [".*"],
        action_scale=_one_or_all(scale),
        action_offset=None if offset == of_all["default_pose"] else offset,
        **of_all,
        control_period=saved["step_dt"],
    )
    if action.get("clip"):
        low, high = zip(*action["clip"])
        draft.put(target_low=_one_or_all(list(low)), target_high=_one_or_all(list(high)))
    observations = observations_in(saved)
    _read_observations(draft, observations, names)
    if OBSERVATIONS.keys() & observations.keys():
        read_deployed_motion(draft, given.files, names, driven or names)
        return draft.finish()
    if ranges := lookup(saved, "commands.base_velocity.ranges"):
        draft.put(commands=command_ranges(ranges))
    else:
        draft.assume("commands", f"{draft.origin} has no ranges of commands, so the usual ones are assumed.")
    draft.assume_motors_and_ground("A deploy.yaml")
    return draft.finish()


def _read_joint_order(draft: Draft, motors: list[int], metadata: Metadata) -> list[str]:
    """Returns the policy's joints, as the robot's controller would wire them."""
    motor_order = _given_motor_order(draft, motors) or unitree_motor_order(draft.robot, motors)
    exported = [draft.robot.own_name(name) for name in listed_in(metadata, "joint_names")]
    exported = exported if len(exported) == len(motors) and all(exported) else []
    if motor_order:
        names = [motor_order[motor] for motor in motors]
        draft.put("preset", motor_order=motor_order)
    elif exported:
        names = exported
    else:
        convention = "file" if motors == sorted(motors) else "isaaclab"
        names = draft.in_order(convention)
        draft.assume(
            "joint_order",
            f"Nothing shows which joints the numbers in joint_ids_map stand for, so the policy's order is assumed to "
            f"be that of {draft.robot.path.name if convention == 'file' else 'Isaac Lab'}. {SET_MOTORS}",
        )
    draft.put(joint_order=next((each for each in _CONVENTIONS if draft.in_order(each) == names), names))
    usual = [[name for name in draft.in_order(each) if name in names] for each in _CONVENTIONS]
    if names not in ([exported] if exported else [*usual, [name for name in motor_order if name in names]]):
        other = "than its ONNX file names" if exported else "than any simulator's"
        draft.assume(
            "joint_order",
            f"On this robot's motors, joint_ids_map gives the policy another order of joints {other}. It is played as "
            f"the robot would play it, so check the map. If the robot is not Unitree's: {SET_MOTORS}",
        )
    return names


def _given_motor_order(draft: Draft, motors: list[int]) -> list[str]:
    given = draft.changes.get("motor_order")
    if not given:
        return []
    if not isinstance(given, (list, tuple)):
        raise UsageError(f"eval.task.motor_order is {given}. {SET_MOTORS}")
    order = [draft.robot.own_name(str(name)) for name in given]
    if lacking := [motor for motor in motors if motor >= len(order) or not order[motor]]:
        raise UsageError(
            f"joint_ids_map uses motor {lacking[0]}, for which eval.task.motor_order names no joint of "
            f"{draft.robot.path.name}. {SET_MOTORS}"
        )
    return order


def _gains(draft: Draft, saved: Tree, key: str) -> list[float]:
    """In the policy's order."""
    motors, gains = saved["joint_ids_map"], saved[key]
    if len(gains) == len(motors) <= max(motors):
        draft.assume(
            key, f"The list {key} skips the motors that joint_ids_map skips, so it is taken to go by those it uses."
        )
        gains = dict(zip(sorted(motors), gains))
    return [gains[motor] for motor in motors]


def observations_in(saved: Tree) -> Tree:
    """The terms and their switches. Later controllers also take them in a group, named after the network's input."""
    group, *others = dict.values(saved["observations"])
    is_group = not others and "params" not in group and any(terms_in(group))
    return group if is_group else saved["observations"]


def _read_observations(draft: Draft, saved: Tree, names: list[str]) -> None:
    keys, observations = list(saved), []
    for name, term in terms_in(saved):
        # The controller takes this switch for the terms that come after it.
        scales_first = "scale_first" in keys[: keys.index(name)] and saved["scale_first"]
        observations.append(_observation(name, term, names, scales_first))
    ignore("It comes after every term, or none of them has a clip.", saved, "scale_first")
    draft.put(observations=observations, history_order="time" if saved.get("use_gym_history") else "term")
    if "joint_pos" in saved:
        draft.assume(
            "observations",
            "The observation joint_pos is taken as the plain angles, as the robot's controller does. If training "
            "took the default pose off, add eval.task.observations.joint_pos.term=joint_pos_rel.",
        )


def _observation(name: str, saved: Tree, names: list[str], scales_first: bool) -> Tree:
    term, params = _TERMS.get(name, name), saved.get("params") or {}
    if name not in _TERMS:
        params = whole(params)
    elif term == "gait_phase":
        params = {"period": params["period"], **({"standstill": STANDSTILL} if name == RESTING_CLOCK else {})}
    else:
        joints = at_indices(names, lookup(params, "asset_cfg.joint_ids"))
        params = {"joints": joints} if joints else {}
    clip, scale = saved.get("clip"), _one_or_all(saved.get("scale") or 1.0)
    if clip and scales_first and isinstance(scale, list):
        term = f"{name}_scaled_first"  # which would need a clip for each number
    elif clip and scales_first:
        clip = sorted(bound / scale for bound in clip)
    history = saved.get("history_length") or 1
    return {"name": name, "term": term, "params": params, "clip": clip, "scale": scale, "history": history}


def _one_or_all(values: float | list[float]) -> float | list[float]:
    return values[0] if isinstance(values, list) and len(set(values)) == 1 else values


READER = Reader(
    read,
    recognises=lambda saved: "joint_ids_map" in saved,
    files=("params/deploy.yaml", "param/deploy.yaml", "deploy.yaml"),
    choose_metadata=first_from_mjlab,
)
