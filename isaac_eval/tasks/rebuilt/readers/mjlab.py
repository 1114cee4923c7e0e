"""mjlab's params/env.yaml. The metadata of its ONNX export adds what only the run's own robot model knew."""

from __future__ import annotations

import functools
import math
from typing import TYPE_CHECKING, Mapping

from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.actuators.mjlab import Drives
from isaac_eval.tasks.rebuilt.readers.harmless import MJLAB
from isaac_eval.tasks.rebuilt.readers.ledger import ignore, peek
from isaac_eval.tasks.rebuilt.readers.managers.commands import has_known_command, read_commands
from isaac_eval.tasks.rebuilt.readers.managers.curriculum import read_curriculum
from isaac_eval.tasks.rebuilt.readers.managers.events import read_events, read_soft_limits
from isaac_eval.tasks.rebuilt.readers.managers.mjlab_contacts import read_collisions, read_friction_event
from isaac_eval.tasks.rebuilt.readers.managers.observations import read_observations
from isaac_eval.tasks.rebuilt.readers.managers.reader import Managers
from isaac_eval.tasks.rebuilt.readers.managers.saved_terrain import saved_patches
from isaac_eval.tasks.rebuilt.readers.managers.scene import read_rest_of_scene
from isaac_eval.tasks.rebuilt.readers.managers.terminations import contact_substeps, read_terminations
from isaac_eval.tasks.rebuilt.readers.metadata import first_from_mjlab, imu_params, listed_in
from isaac_eval.tasks.rebuilt.readers.protocol import Metadata, Reader, Saved, TaskSource
from isaac_eval.tasks.rebuilt.readers.saved_terms import SCAN_DEPTH, Term, looks_down
from isaac_eval.tasks.robots.patterns import is_match
from isaac_eval.trees import Tree, as_list, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_SENSED = {"velocimeter": "base_lin_vel", "gyro": "base_ang_vel"}
_USUAL_SENSORS = {"imu_lin_vel": "base_lin_vel", "imu_ang_vel": "base_ang_vel"}


def read(draft: Draft, saved: Saved) -> Reading:
    env = draft.account_for(saved.document, MJLAB)
    sensors: set[str] = set()
    managers = Managers(draft, env, functools.partial(_sensor_term, draft, env, sensors))
    robot, options = env["scene"]["entities"]["robot"], env["sim"]["mujoco"]
    exported = _read_joint_order(draft, saved.metadata)
    managers.read_timing(options["timestep"])
    read_commands(managers)
    read_curriculum(draft, env, managers.command, saved.files)
    drives = Drives(draft, robot["articulation"]["actuators"], options["timestep"], saved.metadata)
    read_observations(managers, saved.trainer_settings)
    start = robot["init_state"]
    draft.put(default_pose={})
    draft.put_for(draft.robot.joints, "default_pose", _default_pose(draft, start["joint_pos"]))
    managers.read_passive_joints(exported or list(start["joint_pos"] or ()))
    drives.read_actions(env["actions"], managers)
    read_collisions(draft, robot.get("collisions") or [])
    reset = {"height": start["pos"][2], "rotation": start["rot"]}
    read_events(draft, env, reset, functools.partial(read_friction_event, draft, robot.get("collisions") or []))
    read_soft_limits(draft, robot["articulation"])
    read_terminations(managers)
    draft.put(
        velocity_point="origin",
        friction_cone=options["cone"],
        gravity=options["gravity"],
        saved_terrain=saved_patches(env["scene"].get("terrain")),
    )
    read_rest_of_scene(draft, env["scene"]["entities"], {"robot", *sensors}, env["scene"].get("sensors") or ())
    return draft.finish()


def _read_joint_order(draft: Draft, metadata: Metadata) -> list[str]:
    """Returns the joints that the run's export names."""
    names = draft.joints(listed_in(metadata, "joint_names"))
    # So that a run keeps its settings_id when its first export appears.
    draft.put(joint_order="file" if names == [name for name in draft.robot.joints if name in names] else names)
    if not names:
        draft.assume(
            "joint_order",
            f"The run has no ONNX export that names its joints, so their order is assumed to be that of "
            f"{draft.robot.path.name}. eval.task.joint_order= sets another.",
        )
    return names


def _default_pose(draft: Draft, saved: Mapping[str, float] | None) -> dict[str, float]:
    """Each joint's angle. Here alone the first pattern counts, and it need only match the start of a name."""
    if saved is None:
        draft.assume(
            "default_pose", f"The default pose is a keyframe, taken to be the first of {draft.robot.path.name}."
        )
        return {name: angle for name, angle in draft.robot.source.pose.items() if name in draft.robot.joints}
    pose: dict[str, float] = {}
    for pattern, angle in saved.items():
        matches = [name for name in draft.robot.joints if is_match(pattern, name, whole=False)]
        for name in matches or draft.joints(pattern):
            pose.setdefault(name, angle)
    return pose


def _sensor_term(draft: Draft, env: Tree, used: set[str], function: str, params: Tree) -> Term | None:
    """Adds the name of the term's sensor to `used`."""
    if function not in ("builtin_sensor", "illegal_contact", "height_scan"):
        return None
    used.add(params["sensor_name"])
    if function == "builtin_sensor":
        entity, _, name = params["sensor_name"].rpartition("/")
        return _builtin_sensor(draft, name) if entity in ("", "robot") else None
    sensor = {each["name"]: each for each in env["scene"]["sensors"]}[params["sensor_name"]]
    if function == "illegal_contact":
        return _contact(draft, env, sensor, params)
    return _height_scan(draft, sensor, params)


def _contact(draft: Draft, env: Tree, sensor: Tree, params: Tree) -> Term | None:
    threshold = params.get("force_threshold", 10.0)
    if not sensor.get("history_length"):
        ignore("Without a history, any contact counts.", params, "force_threshold")
        threshold = 0.0
    other = sensor.get("secondary")
    if other and other["pattern"] != "terrain":
        return None
    ignore("The terrain is one body.", other, "mode")
    bodies = draft.falls_on(_touching_bodies(draft, sensor["primary"]))
    ground_only = {"ground_only": True} if other else {}
    return "contact", {"bodies": bodies, "threshold": threshold, **ground_only, **contact_substeps(env, sensor)}


def _height_scan(draft: Draft, sensor: Tree, params: Tree) -> Term | None:
    frame, grid = sensor["frame"], sensor["pattern"]
    if not (lookup(frame, "type") == "body" and sensor["ray_alignment"] == "yaw" and "resolution" in grid):
        return None
    if not looks_down(grid):
        return None
    if (peek(sensor, "max_distance") or math.inf) >= SCAN_DEPTH:
        ignore("The rays reach the ground.", sensor, "max_distance")
        ignore("No ray misses.", params, "miss_value")
    step = grid["resolution"]
    size = [round((math.ceil(side / step + 0.5) - 1) * step, 9) for side in grid["size"]]  # its last row may overshoot
    shift = [round((ours - saved) / 2, 9) for ours, saved in zip(size, grid["size"])]
    scan = {
        "size": size,
        "resolution": step,
        "offset": params.get("offset", 0.0),
        **({"shift": shift} if any(shift) else {}),
    }
    bodies = draft.bodies(frame["name"], "it cannot carry a scan", "observations")
    return "height_scan", {**scan, "body": (bodies or [frame["name"]])[0]}


def _builtin_sensor(draft: Draft, name: str) -> Term | None:
    kind, _ = draft.robot.source.sensors.get(name, (None, None))
    if kind and (params := imu_params(draft, name)):
        return _SENSED[kind], params
    if kind or name not in _USUAL_SENSORS:
        return None
    lacking = " or ".join(each for each in _USUAL_SENSORS if each not in draft.robot.source.sensors)
    draft.assume(
        "observations", f"{draft.robot.path.name} has no sensor {lacking}, so the IMU is assumed at the base's origin."
    )
    return _USUAL_SENSORS[name], {}


def _touching_bodies(draft: Draft, match: Tree) -> list[str]:
    """The bodies that a sensor feels. One on geoms counts for each body all of whose geoms it covers."""
    model, excluded = draft.robot.model, match.get("exclude") or ()
    if match["mode"] != "geom":
        named = [frame.body for pattern in draft.touching(match["pattern"]) for frame in draft.robot.frames(pattern)]
        bodies = {model.body(name).id for name in named if not any(is_match(each, name) for each in excluded)}
        for body in range(model.nbody) if match["mode"] == "subtree" else ():
            bodies |= {body} if model.body_parentid[body] in bodies else set()
        return [model.body(body).name for body in sorted(bodies)]
    covered: dict[str, bool] = {}
    for geom in map(model.geom, range(model.ngeom)):
        body = model.body(geom.bodyid[0]).name
        is_sensed = any(is_match(pattern, geom.name) for pattern in as_list(match["pattern"]))
        covered[body] = (
            covered.get(body, True) and is_sensed and not any(is_match(each, geom.name) for each in excluded)
        )
    if any(covered.values()):
        return [body for body, is_covered in covered.items() if is_covered]
    draft.assume(
        "terminations", f"{draft.robot.path.name} lacks the geoms whose contact ends an episode, so its base's does."
    )
    ignore("The model lacks these geoms, which is reported.", match, "pattern", "exclude")
    return [draft.robot.base]


def _asset(env: Tree) -> str:
    """The module that builds the robot."""
    return str(lookup(env, "scene.entities.robot.spec_fn", "")).rpartition(".")[0].rpartition(".")[2]


READER: Reader = Reader(
    read,
    recognises=lambda env: "scene" in env and "decimation" in env and lookup(env, "sim.mujoco") is not None,
    find=lambda run: TaskSource(READER, run.task, "the run's env.yaml") if run.origin == "mjlab" else None,
    is_run_config=True,
    can_rebuild=has_known_command,
    asset=_asset,
    choose_metadata=first_from_mjlab,
)
