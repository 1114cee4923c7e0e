"""mjlab's params/env.yaml. The metadata of its ONNX export adds what only the run's own robot model knew."""

from __future__ import annotations

import functools
import math
import re
from statistics import mean
from typing import TYPE_CHECKING, Mapping

from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.managers import (
    Managers,
    Term,
    has_velocity_command,
    listed,
    looks_down,
    terms_in,
    velocity_command,
)
from isaac_eval.tasks.rebuilt.readers.metadata import listed_in, mjlabs_own
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved, TaskSource
from isaac_eval.tasks.rebuilt.readers.saved_terrain import saved_patches
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_SENSED = {"velocimeter": "base_lin_vel", "gyro": "base_ang_vel"}
_USUAL_SENSORS = {"imu_lin_vel": "base_lin_vel", "imu_ang_vel": "base_ang_vel"}
_PASSIVE = (("joint_friction", "frictionloss", "frictionloss"), ("joint_damping", "viscous_damping", "damping"))
# It saves no actuator's class, so these keys tell them apart.
_OTHER_MOTORS = {
    "network_file": "LearnedMlpActuator",
    "motor_params": "BuiltinDcMotorActuator",
    "gear": "BuiltinMotorActuator",
}


def read(draft: Draft, saved: Saved) -> Reading:
    env, trainer_settings, metadata = saved
    velocity_command(draft, env)  # first, since another kind of task may have no robot
    robot, options = env["scene"]["entities"]["robot"], env["sim"]["mujoco"]
    names = draft.joints(listed_in(metadata, "joint_names"))
    # So that a run keeps its settings_id when its first export appears.
    order = "file" if names == [name for name in draft.robot.joints if name in names] else names
    draft.put("read" if names else "assumed", joint_order=order)
    managers = Managers(draft, env, order, functools.partial(_sensor_term, draft, env))
    managers.read_timing(options["timestep"])
    managers.read_commands()
    for actuator in robot["articulation"]["actuators"]:
        _read_actuator(draft, actuator, options["timestep"], metadata)
    selected = []
    for name, action in terms_in(env["actions"]):
        if "use_default_offset" not in action or "vel" in name:  # the only signs of its class
            draft.put(action=name)
        selected += draft.selection(action["actuator_names"], keeps_order=False)
        managers.read_action({"use_default_offset": True, **action}, action["actuator_names"])
    draft.put(action_joints=selected)
    managers.read_observations(trainer_settings)
    start = robot["init_state"]
    managers.read_reset(_default_pose(draft, start["joint_pos"]), start["pos"][2], start["rot"])
    managers.read_terminations()
    collides = any(any(_values(each.get("conaffinity", 1))) for each in robot.get("collisions") or ())
    draft.put(
        velocity_point="origin",
        friction_cone=options["cone"],
        gravity=options["gravity"],
        self_collisions=collides,
        saved_terrain=saved_patches(env["scene"].get("terrain")),
    )
    drawn = managers.event_params(lambda name, params: "geom_friction" in (name, params.get("field")))
    if drawn and drawn.get("operation") == "abs" and isinstance(drawn["ranges"], list):
        draft.put(friction=round(mean(drawn["ranges"]), 6))
    return draft.finish()


def _default_pose(draft: Draft, saved: Mapping[str, float] | None) -> dict[str, float]:
    """Here alone the first pattern counts, and it need only match the start of a name."""
    if saved is None:
        return {name: angle for name, angle in draft.robot.source.pose.items() if name in draft.robot.joints}
    pose: dict[str, float] = {}
    for pattern, angle in saved.items():
        for name in [name for name in draft.robot.joints if re.match(pattern, name)] or draft.joints(pattern):
            pose.setdefault(name, angle)
    return pose


def _values(setting: object) -> list[object]:
    return list(setting.values()) if isinstance(setting, dict) else [setting]


def _read_actuator(draft: Draft, saved: Tree, physics_step: float, metadata: Mapping[str, str]) -> None:
    saved = {**saved, **saved.get("base_cfg", {})}  # a delayed one wraps another
    names = draft.joints(saved.get("target_names_expr") or saved["joint_names_expr"])
    put = functools.partial(draft.put_for, names)
    other = next((kind for key, kind in _OTHER_MOTORS.items() if key in saved), None)
    put("motor", other or ("dc" if "saturation_effort" in saved else "implicit"))
    for key in ("stiffness", "damping", "armature", "effort_limit", "saturation_effort", "velocity_limit"):
        put(key, saved.get(key))
    for key, setting, field in _PASSIVE:
        put(key, saved.get(setting))
        if saved.get(setting) is None and any(getattr(draft.robot.model.joint(name), field).any() for name in names):
            draft.notes.append(
                f"mjlab leaves each joint the {field} of the run's own model, which is taken to have none. If it had "
                f"that of {draft.robot.path.name}, give it with eval.task.{key}=."
            )
    if saved.get("delay_max_lag"):
        put("delay_ms", 1000 * physics_step * saved["delay_min_lag"])
        put("delay_spread_ms", 1000 * physics_step * (saved["delay_max_lag"] - saved["delay_min_lag"]))
    for key in {"stiffness", "damping"} - saved.keys():  # the actuator is in the run's MJCF
        joints, values = (listed_in(metadata, entry) for entry in ("joint_names", f"joint_{key}"))
        if joints and len(joints) == len(values):
            put(key, dict(zip(joints, map(float, values))))


def _sensor_term(draft: Draft, env: Tree, function: str, params: Tree) -> Term | None:
    if function == "builtin_sensor":
        return _builtin_sensor(draft, params["sensor_name"].rpartition("/")[2])
    if function not in ("illegal_contact", "height_scan"):
        return None
    sensor = {each["name"]: each for each in env["scene"]["sensors"]}[params["sensor_name"]]
    if function == "illegal_contact":
        threshold = params.get("force_threshold", 10.0) if sensor.get("history_length") else 0.0
        other = sensor.get("secondary")
        if other and other["pattern"] != "terrain":
            return None
        bodies = draft.falls_on(_touching_bodies(draft, sensor["primary"]))
        return "contact", {"bodies": bodies, "threshold": threshold, **({"ground_only": True} if other else {})}
    frame, grid = sensor["frame"], sensor["pattern"]
    if not (lookup(frame, "type") == "body" and sensor["ray_alignment"] == "yaw" and "resolution" in grid):
        return None
    if not looks_down(grid):
        return None
    step = grid["resolution"]
    size = [round((math.ceil(side / step + 0.5) - 1) * step, 9) for side in grid["size"]]  # its last row may overshoot
    shift = [round((ours - saved) / 2, 9) for ours, saved in zip(size, grid["size"])]
    scan = {
        "size": size,
        "resolution": step,
        "offset": params.get("offset", 0.0),
        **({"shift": shift} if any(shift) else {}),
    }
    return "height_scan", {**scan, "body": (draft.bodies(frame["name"]) or [frame["name"]])[0]}


def _builtin_sensor(draft: Draft, name: str) -> Term | None:
    from scipy.spatial.transform import Rotation  # which recognising a file does without

    kind, frame = draft.robot.source.sensors.get(name, (None, None))
    if kind and frame and frame.body == draft.robot.base:
        x, y, z, w = Rotation.from_matrix(frame.offset[:3, :3]).as_quat().tolist()
        place = {"point": frame.offset[:3, 3].tolist()} if kind == "velocimeter" else {}
        return _SENSED[kind], {**place, "rotation": [w, x, y, z]}
    if kind or name not in _USUAL_SENSORS:
        return None
    draft.notes.append(f"{draft.robot.path.name} has no sensor {name}, so it is assumed to lie at the base's origin.")
    return _USUAL_SENSORS[name], {}


def _touching_bodies(draft: Draft, match: Tree) -> list[str]:
    """A sensor on geoms counts for each body all of whose geoms it covers."""
    model, excluded = draft.robot.model, match.get("exclude") or ()
    if match["mode"] != "geom":
        named = [frame.body for pattern in draft.bodies(match["pattern"]) for frame in draft.robot.frames(pattern)]
        bodies = {model.body(name).id for name in named if not any(draft.is_match(each, name) for each in excluded)}
        for body in range(model.nbody) if match["mode"] == "subtree" else ():
            bodies |= {body} if model.body_parentid[body] in bodies else set()
        return [model.body(body).name for body in sorted(bodies)]
    covered: dict[str, bool] = {}
    for geom in map(model.geom, range(model.ngeom)):
        body = model.body(geom.bodyid[0]).name
        is_sensed = any(draft.is_match(pattern, geom.name) for pattern in listed(match["pattern"]))
        covered[body] = (
            covered.get(body, True) and is_sensed and not any(draft.is_match(each, geom.name) for each in excluded)
        )
    if any(covered.values()):
        return [body for body, is_covered in covered.items() if is_covered]
    draft.notes.append(f"{draft.robot.path.name} lacks the geoms whose contact ends an episode, so its base's does.")
    return [draft.robot.base]


def _asset(env: Tree) -> str:
    """The module that builds the robot."""
    return str(lookup(env, "scene.entities.robot.spec_fn", "")).rpartition(".")[0].rpartition(".")[2]


READER = Reader(
    read,
    recognises=lambda env: "scene" in env and "decimation" in env and lookup(env, "sim.mujoco") is not None,
    find=lambda run: TaskSource(READER, run.task, "the run's env.yaml") if run.origin == "mjlab" else None,
    is_run_config=True,
    can_rebuild=has_velocity_command,
    asset=_asset,
    choose_metadata=mjlabs_own,
)
