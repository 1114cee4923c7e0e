"""unitree_rl_lab's params/deploy.yaml. It names no joint: its lists are in the policy's order, or in the motors'."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.managers import at_indices, command_ranges, terms_in
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

# Its controller knows a term by the name that the task gave it.
_TERMS = {name: name for name in ("base_lin_vel", "base_ang_vel", "projected_gravity", "joint_pos_rel", "last_action")}
_TERMS.update(joint_pos="joint_pos", joint_vel_rel="joint_vel", gait_phase="gait_phase")
_TERMS.update(velocity_commands="command", keyboard_velocity_commands="command")


def read(draft: Draft, given: Saved) -> Reading:
    saved = given.document
    motors, names = saved["joint_ids_map"], draft.robot.ordered("isaaclab")
    (kind, action), *others = terms_in(saved["actions"])
    driven = at_indices(names, action.get("joint_ids"))
    of_all = {
        "default_pose": saved["default_joint_pos"],
        **{key: [saved[key][motor] for motor in motors] for key in ("stiffness", "damping")},
    }
    if len(driven) == len(motors) == len(names) and driven != names:  # a list would be read in the actions' order
        of_all = {key: dict(zip(names, values)) for key, values in of_all.items()}
    draft.put(
        joint_order="isaaclab",
        action="position" if kind == "JointPositionAction" and not others else " and ".join(saved["actions"]),
        action_joints=driven or [".*"],
        action_scale=_one_or_all(action["scale"]),
        action_offset=None if action["offset"] == of_all["default_pose"] else action["offset"],
        **of_all,
        control_period=saved["step_dt"],
        observations=[_observation(name, term, names) for name, term in terms_in(saved["observations"])],
        history_order="time" if saved["observations"].get("use_gym_history") else "term",
    )
    if "joint_pos" in saved["observations"]:
        draft.notes.append(
            "The observation joint_pos is taken as the plain angles, as the robot's controller does. If training "
            "took the default pose off, add eval.task.observations.joint_pos.term=joint_pos_rel."
        )
    if action.get("clip"):
        low, high = zip(*action["clip"])
        draft.put(target_low=_one_or_all(list(low)), target_high=_one_or_all(list(high)))
    if ranges := lookup(saved, "commands.base_velocity.ranges"):
        draft.put(commands=command_ranges(ranges))
    draft.put("assumed", armature=0.01, terminations=[{"name": "tilt", "term": "tilt", "params": {"limit": 0.8}}])
    return draft.finish()


def _observation(name: str, saved: Tree, names: list[str]) -> Tree:
    term, params = _TERMS.get(name, name), saved.get("params") or {}
    if name in _TERMS and term != "gait_phase":
        joints = at_indices(names, lookup(params, "asset_cfg.joint_ids"))
        params = {"joints": joints} if joints else {}
    return {
        "name": name,
        "term": term,
        "params": params,
        "clip": saved.get("clip"),
        "scale": _one_or_all(saved.get("scale") or 1.0),
        "history": saved.get("history_length") or 1,
    }


def _one_or_all(values: float | list[float]) -> float | list[float]:
    return values[0] if isinstance(values, list) and len(set(values)) == 1 else values


READER = Reader(read, recognises=lambda saved: "joint_ids_map" in saved, files=("params/deploy.yaml", "deploy.yaml"))
