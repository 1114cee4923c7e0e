"""The events of an Isaac Lab or mjlab task: how an episode starts, and what is drawn at random."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING, Callable, Sequence

from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.managers.randomisation import OPERATIONS, read_randomisation
from isaac_eval.tasks.rebuilt.readers.saved_terms import at_indices, is_of_robot, names_in, standard_name, terms_in
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_MODES = ("prestartup", "startup", "reset", "interval", "step")  # the env itself starts no other
_ONLY_DRAWN = re.compile(r"randomize_visual_|(cam|light|mat)_|geom_(rgba|matid)")
_SPOTS_START = re.compile(r"(isaaclab|omni\.isaac\.lab)_tasks\..*\.spot\.mdp\.events:reset_joints_around_default")
_JOINT_STARTS = ("joint_scale", "joint_offset", "joint_velocity")

# Takes a standard function's name and its saved parameters. Returns whether that event was one of friction.
FrictionReader = Callable[[str, Tree], bool]


def read_events(draft: Draft, env: Tree, start: Tree, read_friction: FrictionReader) -> None:
    """Reads them into a draft that has its motors and its default pose. `start` is the reset without any event."""
    reset = dict(start)
    for name, event in terms_in(env.get("events")):
        function, params, mode = standard_name(event["func"]), event.get("params") or {}, event.get("mode", "startup")
        if function and not is_of_robot(params):
            ignore("It acts on another object than the robot, which is reported.", event)
        elif _ONLY_DRAWN.match(function):
            ignore("It changes only what is drawn.", event)
        elif function == "randomize_terrain":
            ignore("It picks the patch of ground to start on, as every rebuilt task does.", event)
        elif function == "reset_scene_to_default" and mode == "reset":
            reset = dict(start)
            ignore("Every episode starts from the default state.", params)
        elif function == "reset_root_state_uniform" and mode == "reset":
            for key in ("pose", "velocity"):
                reset[key] = dict((params.get(f"{key}_range") or {}).items())
        elif function in ("reset_joints_by_scale", "reset_joints_by_offset") and mode == "reset":
            _read_joint_starts(draft, name, function, params, reset)
        elif _SPOTS_START.fullmatch(event["func"]) and mode == "reset" and is_of_robot(params):
            _read_joint_starts(draft, name, "reset_joints_by_offset", params, reset)
        elif mode in _MODES and read_friction(function, params):
            ignore("Its middle is played throughout.", event, "min_step_count_between_reset")
        elif mode in _MODES and function in OPERATIONS:
            read_randomisation(draft, name, function, event)
        else:
            draft.leave_out_term(name, event, "reset")
    draft.put(reset=reset)


def _read_joint_starts(draft: Draft, name: str, function: str, params: Tree, reset: Tree) -> None:
    is_scale, entity = function.endswith("scale"), params.get("asset_cfg") or {}
    positions, speeds = params["position_range"], params["velocity_range"]
    if is_scale:
        ignore("It scales the default velocity, which is reported unless it is zero.", params, "velocity_range")
    order = draft.in_order(draft.get("joint_order"))
    patterns = names_in(entity, "joint") or at_indices(order, entity.get("joint_ids")) or [".*"]
    if set(draft.get("motor") or ()) - set(draft.joints(patterns)):
        if positions != ([1, 1] if is_scale else [0, 0]) or (any(speeds) and not is_scale):
            draft.assume("reset", f"The event {name} is for only some joints, so episodes start without it.")
        else:
            ignore("It starts these joints at the default pose, as all are.", entity)
        return
    for key in _JOINT_STARTS:  # each such event starts from the default pose, so the last one counts
        reset.pop(key, None)
    reset.update({"joint_scale": positions} if is_scale else {"joint_offset": positions, "joint_velocity": speeds})


def read_soft_limits(draft: Draft, saved: Tree) -> None:
    """The events that start the joints keep them within this share of their ranges. Call it after `read_events`."""
    key, reset = "soft_joint_pos_limit_factor", draft.get("reset")
    factor = saved.get(key, 1.0)
    if factor != 1 and reset.keys() & set(_JOINT_STARTS) and _starts_outside(draft, reset, factor):
        draft.put(reset={**reset, "joint_limit_factor": factor})
    else:
        ignore("No joint can start beyond the soft limits, and nothing else here knows them.", saved, key)


def _starts_outside(draft: Draft, reset: Tree, factor: float) -> bool:
    scales: Sequence[float] = reset.get("joint_scale", (1.0,))
    for name in draft.get("motor") or ():
        joint, pose = draft.robot.model.joint(name), draft.get("default_pose").get(name, 0.0)
        middle, half = joint.range.mean(), (joint.range[1] - joint.range[0]) / 2
        for scale, offset in itertools.product(scales, reset.get("joint_offset", (0.0,))):
            if joint.limited[0] and abs(pose * scale + offset - middle) > half * min(factor, 1):
                return True
    return False
