"""The metadata that mjlab writes into its ONNX exports, and the velocity task of an export that has nothing else.

Each value is a list of names or numbers, joined by commas. The numbers are rounded to three decimals.
"""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, Iterable, Mapping

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.protocol import Metadata, Reader, Saved
from isaac_eval.tasks.rebuilt.readers.saved_terms import Term, tilt_termination
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

# mjlab's stock robots derive their gains from this natural frequency, in rad/s, at a damping ratio of 2.
_NATURAL_FREQUENCY = 20 * math.pi
_EFFORT_PER_ACTION = 0.25  # of a motor's limit, from which they derive the scale of an action
_ROUNDING = 0.01  # the share by which three decimals can miss such a gain
_CONTROL_PERIOD, _FALLEN = 0.02, math.radians(70)
_SCAN = {"size": [1.6, 1.0], "resolution": 0.1, "offset": 0.0}
_SCAN_SCALE = 0.2
_PER_JOINT = {
    "stiffness": "joint_stiffness",
    "damping": "joint_damping",
    "default_pose": "default_joint_pos",
    "action_scale": "action_scale",
}
_HISTORIES = ("observation_terms_history_length", "observation_history_lengths")
_READ = (
    *("run_path", "joint_names", "joint_stiffness", "joint_damping", "default_joint_pos", "action_scale"),
    *("command_names", "observation_names", "observation_terms_scale", "observation_terms_clip"),
    *("observation_terms_flatten_history_dim", *_HISTORIES),
)
# The standard terms, by the names that the stock tasks give them.
_TERMS = {
    **{name: name for name in ("base_lin_vel", "base_ang_vel", "projected_gravity", "joint_vel")},
    **dict.fromkeys(("joint_pos", "joint_pos_rel"), "joint_pos_rel"),
    **dict.fromkeys(("actions", "last_action"), "last_action"),
    **dict.fromkeys(("command", "velocity_commands"), "command"),
    "joint_vel_rel": "joint_vel",
}
_IMU = {"base_lin_vel": "imu_lin_vel", "base_ang_vel": "imu_ang_vel"}


def listed_in(metadata: Metadata, key: str) -> list[str]:
    """The entries under this key. Empty unless they are in mjlab's form: our own exports hold JSON there."""
    value = metadata.get(key, "")
    return value.split(",") if re.fullmatch(r'[^\[\]{}"]+', value) else []


def first_from_mjlab(exports: Iterable[Metadata]) -> Metadata:
    """The first of these that mjlab wrote."""
    return next((metadata for metadata in exports if listed_in(metadata, "joint_names")), {})


def read_exported_joints(draft: Draft, metadata: Metadata) -> list[str]:
    """Reads the joints' order, gains, default pose and action scales. Returns the joints as the model calls them."""
    exported = listed_in(metadata, "joint_names")
    own_names = [draft.robot.own_name(name) for name in exported]
    names, lacking = list(filter(None, own_names)), [name for name, own in zip(exported, own_names) if not own]
    unfit = _unfit_lists(draft, metadata, len(exported))
    if lacking and "action_joints" not in draft.changes:
        raise UsageError(
            f"In {draft.origin} are {len(exported)} joints, and {draft.robot.path.name} has {len(draft.robot.joints)}, "
            f"without {', '.join(lacking[:4])}. Check that robot= names this run's robot. If the policy drives "
            f"none of those, name the joints that it does drive in eval.task.action_joints=[...]. {unfit}".rstrip()
        )
    if unfit:
        raise UsageError(unfit)
    draft.joints([re.escape(name) for name in lacking])  # which reports them as dropped
    draft.put(joint_order=names)
    draft.put_for(names, "motor", "implicit")
    for key, saved in _PER_JOINT.items():
        values = [float(entry) for entry in listed_in(metadata, saved)]
        if len(values) == len(exported):
            draft.put(None, **{key: {name: value for name, value in zip(own_names, values) if name}})
        elif _scales_actions(draft, key, len(values)):
            draft.put(action_scale=values if len(values) > 1 else values[0])
        else:
            draft.put(**{key: None})
    stiffness, damping = draft.get("stiffness") or {}, draft.get("damping") or {}
    by_torque = [name for name in names if stiffness.get(name) == 1 and damping.get(name) == 0]
    if by_torque and not {"stiffness", "damping"} <= draft.changes.keys():
        raise UsageError(
            f"{draft.origin} has a stiffness of 1 and no damping for {by_torque[0]}, as mjlab writes for a motor whose "
            "gains lie outside MuJoCo. Name the run's env.yaml with run_config=FILE, or add eval.task.stiffness= and "
            "eval.task.damping=."
        )
    wheels = [name for name in names if stiffness.get(name) and stiffness[name] == damping.get(name)]
    if wheels and "action" not in draft.changes:
        raise UsageError(
            f"{draft.origin} has the same stiffness and damping for {wheels[0]}, as mjlab writes for a wheel, and does "
            "not say which actions are velocities. Name the run's env.yaml with run_config=FILE, or add "
            "eval.task.action=, eval.task.action_joints= and the wheels' eval.task.stiffness=."
        )
    return names


def _scales_actions(draft: Draft, key: str, count: int) -> bool:
    """Whether this many numbers are the action's scale: one for all, or one for each joint that the user names."""
    return key == "action_scale" and (count == 1 or (count > 0 and "action_joints" in draft.changes))


def _unfit_lists(draft: Draft, metadata: Metadata, joints: int) -> str:
    """Why the lists that cover only some joints are refused, unless the user replaced them. Empty if there are none."""
    counts = {key: len(listed_in(metadata, saved)) for key, saved in _PER_JOINT.items() if key not in draft.changes}
    unfit = {key: count for key, count in counts.items() if count != joints and not _scales_actions(draft, key, count)}
    if not unfit:
        return ""
    lists = " and ".join(f"{_PER_JOINT[key]} has {count}" for key, count in unfit.items())
    keys = ("action_joints=[...]" if key == "action_scale" and count else f"{key}=" for key, count in unfit.items())
    return (
        f"In {draft.origin}, {lists} numbers for {joints} joints, and nothing says whose they are. Name the run's "
        f"env.yaml with run_config=FILE, or add {' '.join(f'eval.task.{key}' for key in keys)}."
    )


def exported_observations(draft: Draft, metadata: Metadata, known: Mapping[str, Term] | None = None) -> list[Tree]:
    """The contract's observations. `known` has further terms by their names, each with its parameters.

    A name that is not known becomes the name of the term, which is then refused.
    """
    names = listed_in(metadata, "observation_names")
    scales = _per_term(metadata, "observation_terms_scale", names)
    clips = _per_term(metadata, "observation_terms_clip", names)
    histories = _per_term(metadata, next((key for key in _HISTORIES if key in metadata), ""), names)
    observations = []
    for name, scale, clip, history in zip(names, scales, clips, histories):
        term, params = (known or {}).get(name) or (_TERMS.get(name, name), {})
        if name in _IMU and name not in (known or {}):
            params = imu_params(draft, _IMU[name]) or {}
        observation: Tree = {"name": name, "term": term, "params": params}
        if scale:
            observation["scale"] = scale if len(scale) > 1 else scale[0]
        if any(map(math.isfinite, clip)):
            observation["clip"] = clip
        if history:
            observation["history"] = max(1, round(history[0]))
        observations.append(observation)
    is_flat = listed_in(metadata, "observation_terms_flatten_history_dim")
    if any(history and history[0] and flag in ("False", "0", "0.000") for history, flag in zip(histories, is_flat)):
        draft.put(history_order="time")
    return observations


def _per_term(metadata: Metadata, key: str, names: list[str]) -> list[list[float]]:
    """Each term's numbers, which semicolons part. They are empty where the export lacks this key."""
    if key not in metadata:
        return [[] for _ in names]
    entries = re.findall(r"\[[^\]]*\]|\([^)]*\)|[^,\s][^,]*", metadata[key])  # some releases write lists in brackets
    if len(entries) != len(names):
        raise ValueError(f"{key} has {len(entries)} entries for {len(names)} observations")
    parts = (re.split("[;,]", entry.strip("[]() ")) for entry in entries)
    return [[float(number) for number in each if number != "None"] for each in parts]


def imu_params(draft: Draft, name: str) -> Tree | None:
    """The parameters that put a term where the model has this gyro or velocimeter. None unless that is on the base."""
    from scipy.spatial.transform import Rotation  # which recognising a file does without

    kind, frame = draft.robot.source.sensors.get(name, (None, None))
    if not (frame and frame.body == draft.robot.base):
        return None
    x, y, z, w = Rotation.from_matrix(frame.offset[:3, :3]).as_quat().tolist()
    place = {"point": frame.offset[:3, 3].tolist()} if kind == "velocimeter" else {}
    return {**place, "rotation": [w, x, y, z]}


def read(draft: Draft, saved: Saved) -> Reading:
    metadata = saved.document
    names = read_exported_joints(draft, metadata)
    observations = exported_observations(draft, metadata, {"height_scan": ("height_scan", _SCAN)})
    for each in observations:
        if each["term"] == "height_scan":
            each.setdefault("scale", _SCAN_SCALE)
    draft.put(observations=observations, velocity_point="origin")
    unscaled = "" if "observation_terms_scale" in metadata else ", with the stock scales and no history"
    draft.assume(
        "observations",
        f"The export only names its observations, so each is taken to be the one of that name in mjlab's velocity "
        f"task{unscaled}. The run's env.yaml, in run_config=FILE, would settle that.",
    )
    assume_stock_motors(draft, names)
    tilt = tilt_termination(round(_FALLEN, 4))
    draft.put("assumed", control_period=_CONTROL_PERIOD, friction_cone="pyramidal", terminations=[tilt])
    draft.notes.append(
        "An export describes neither its timing, its commands nor the ground. Unless eval.task says otherwise, the "
        f"control period is {_CONTROL_PERIOD} s, the commands are the usual ones, the friction is 1, and a tilt of "
        f"{_FALLEN:.2f} rad is a fall."
    )
    report_unread(draft, metadata)
    if len(commands := listed_in(metadata, "command_names")) > 1:
        draft.notes.append(f"Training had the commands {', '.join(commands)}. Only a velocity is commanded here.")
    return draft.finish()


def report_unread(draft: Draft, metadata: Metadata, also_read: Iterable[str] = ()) -> None:
    if unread := sorted(metadata.keys() - {*_READ, *also_read}):
        draft.notes.append(f"The export's metadata also has {', '.join(unread)}, which the task here leaves out.")


def assume_stock_motors(draft: Draft, names: list[str], rounding: float = _ROUNDING) -> None:
    """Works out each motor's armature and limit from its gains, where those follow the rule of mjlab's own robots."""
    stiffness, damping = draft.get("stiffness") or {}, draft.get("damping") or {}
    stock = [
        name
        for name in names
        if stiffness.get(name)
        and math.isclose(damping.get(name, 0.0), 4 * stiffness[name] / _NATURAL_FREQUENCY, rel_tol=rounding)
    ]
    scales = draft.get("action_scale")
    for name in stock:
        draft.put_for([name], "armature", float(f"{stiffness[name] / _NATURAL_FREQUENCY**2:.6g}"), "assumed")
        if isinstance(scales, dict) and len(set(scales.values())) > 1:  # one scale for all comes from no such rule
            effort = abs(scales[name]) * stiffness[name] / _EFFORT_PER_ACTION
            draft.put_for([name], "effort_limit", round(effort, 1), "assumed")
    model = draft.robot.path.name
    derived = "armature and limit follow" if draft.get("effort_limit") else "armature follows"
    but = f", but for {len(stock)} motors whose {derived} from their gains, as in mjlab's own robots" if stock else ""
    draft.assume("armature", f"Nothing gives armatures or effort limits, so they are those of {model}{but}.")


def _is_of_velocity_task(metadata: Metadata) -> bool:
    has_lists = all(listed_in(metadata, key) for key in ("joint_names", "observation_names", "joint_stiffness"))
    commands = ",".join(listed_in(metadata, "command_names"))
    return has_lists and "anchor_body_name" not in metadata and bool(re.search("twist|vel", commands))


READER = Reader(read, in_metadata=_is_of_velocity_task)
