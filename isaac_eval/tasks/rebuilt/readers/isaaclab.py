"""Isaac Lab's params/env.yaml, from 1.x to 3.x, for manager-based velocity tasks."""

from __future__ import annotations

import functools
import math
from statistics import mean
from typing import TYPE_CHECKING, Callable

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.actuators.isaaclab import read_actuator
from isaac_eval.tasks.rebuilt.readers.harmless import ISAAC_LAB
from isaac_eval.tasks.rebuilt.readers.ledger import ignore, peek
from isaac_eval.tasks.rebuilt.readers.managers.commands import has_known_command, read_commands
from isaac_eval.tasks.rebuilt.readers.managers.curriculum import read_curriculum
from isaac_eval.tasks.rebuilt.readers.managers.events import read_events, read_soft_limits
from isaac_eval.tasks.rebuilt.readers.managers.observations import read_observations
from isaac_eval.tasks.rebuilt.readers.managers.randomisation import Draw, put_friction
from isaac_eval.tasks.rebuilt.readers.managers.reader import Managers
from isaac_eval.tasks.rebuilt.readers.managers.saved_terrain import saved_patches
from isaac_eval.tasks.rebuilt.readers.managers.scene import read_rest_of_scene
from isaac_eval.tasks.rebuilt.readers.managers.terminations import contact_substeps, read_terminations
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved, TaskSource
from isaac_eval.tasks.rebuilt.readers.saved_terms import (
    SCAN_DEPTH,
    Term,
    looks_down,
    names_in,
    quaternion_order,
    standard_name,
    terms_in,
)
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_ACTIONS = {"JointPositionAction": "position", "JointVelocityAction": "velocity", "JointEffortAction": "effort"}
# Of two materials in PhysX, the one whose mode comes later decides.
_COMBINED: dict[str, Callable[[list[float]], float]] = {"average": mean, "min": min, "multiply": math.prod, "max": max}
_NOT_FREE = ("fix_root_link", "fix_base", "disable_gravity", "kinematic_enabled")


def read(draft: Draft, saved: Saved) -> Reading:
    env = draft.account_for(saved.document, ISAAC_LAB)
    robot = lookup(env, "scene.robot")
    if not (robot and "observations" in env and "actions" in env):
        raise UsageError(
            f"{draft.origin} describes a direct task, whose observations are in its code. Describe them in a file "
            "of your own, as docs/task-file.md shows, and name it with task_file=FILE."
        )
    sensors: set[str] = set()
    managers = Managers(draft, env, functools.partial(_sensor_term, draft, env, sensors))
    _read_spawn(draft, robot.get("spawn") or {})
    _read_joint_order(draft, env)
    managers.read_timing(env["sim"]["dt"])
    read_commands(managers)
    read_curriculum(draft, env, managers.command, saved.files)
    for _, actuator in terms_in(robot["actuators"]):
        read_actuator(draft, actuator, env["sim"]["dt"], _is_physx(env))
    selected = []
    for name, action in terms_in(env["actions"]):
        kind = _ACTIONS.get(standard_name(action["class_type"])) or action["class_type"]
        selected += _driven(draft, action)
        managers.read_action(name, action, action.get("joint_names", ".*"), kind)
    draft.put(action_joints=selected)
    read_observations(managers, saved.trainer_settings)
    start = robot["init_state"]
    draft.put(default_pose={})
    draft.put_for(draft.robot.joints, "default_pose", start["joint_pos"])
    is_runs_model = str(lookup(robot, "spawn.asset_path")).rpartition("/")[2] == draft.robot.path.name
    managers.read_passive_joints([*start["joint_pos"], *(draft.robot.joints if is_runs_model else ())])
    drawn: list[list[float]] = []
    reset = {"height": start["pos"][2], "rotation": _wxyz(env, start["rot"])}
    read_events(draft, env, reset, functools.partial(_read_material_event, draft, drawn))
    read_soft_limits(draft, robot)
    read_terminations(managers)
    draft.put(gravity=env["sim"]["gravity"], saved_terrain=saved_patches(env["scene"].get("terrain")))
    _read_friction(draft, env, drawn[-1] if drawn else None)
    read_rest_of_scene(draft, env["scene"], {"robot", "terrain", "ground", "clone_cfg", *sensors})
    return draft.finish()


def _is_physx(env: Tree) -> bool:
    return "physx" in str(lookup(env, "sim.physics.class_type") or "physx").lower()


def _wxyz(env: Tree, rotation: list[float]) -> list[float]:
    return [rotation[3], *rotation[:3]] if quaternion_order(env) == "xyzw" else rotation


def _properties(spawn: Tree, key: str) -> list[Tree]:
    """A spawner's properties of one kind. From 3.0 on there may be several, one for each physics."""
    properties = spawn.get(key) or []
    return properties if isinstance(properties, list) else [properties]


def _read_spawn(draft: Draft, spawn: Tree) -> None:
    articulation = _properties(spawn, "articulation_props")
    for each in (spawn, *articulation, *_properties(spawn, "rigid_props")):
        if key := next((key for key in _NOT_FREE if each.get(key)), None):
            draft.refuse_fixed_base(key)
    stated = [each.get(key) for each in articulation for key in ("enabled_self_collisions", "self_collision_enabled")]
    stated = [each for each in stated if each is not None]
    if stated:
        ignore("The articulation's own setting overrules the importer's.", spawn, "self_collision")
        draft.put(self_collisions=any(stated))
    elif spawn.get("self_collision") is not None:
        draft.put(self_collisions=spawn["self_collision"])
    else:
        draft.assume("self_collisions", "The run leaves self-collisions to its USD file, and they are assumed off.")


def _driven(draft: Draft, action: Tree) -> list[str]:
    patterns = action.get("joint_names", ".*")
    selected = draft.selection(patterns, action.get("preserve_order", False))
    is_all = len(draft.joints(patterns)) == len(draft.robot.joints)
    if action["class_type"].startswith("omni.") and is_all and len(selected) > 1:
        draft.assume(
            "action_joints",
            "Until its last release, Isaac Lab 1.x ignored preserve_order in an action on all joints. It is obeyed "
            "here. If the run is older, add eval.task.action_joints=[.*].",
        )
    return selected


def _read_joint_order(draft: Draft, env: Tree) -> None:
    robot = env["scene"]["robot"]
    if motors := robot.get("joint_sdk_names"):  # unitree_rl_lab's
        draft.put(motor_order=[draft.robot.own_name(name) for name in motors])
    stated = robot.get("joint_ordering")
    if isinstance(stated, list) and len(stated) > 1:
        draft.put(joint_order=draft.joints(stated))
        return
    convention = str(stated or ("physx" if _is_physx(env) else "mjwarp")).lower()
    if "physx" in convention:
        draft.put(joint_order=_physx_order(draft, robot.get("spawn") or {}))
    elif "mjwarp" in convention:
        draft.put(joint_order="isaacgym")  # Newton goes depth first too
    else:
        draft.put(joint_order="file")
        draft.assume(
            "joint_order",
            "The run takes its joints in the order that its USD file lists, which is assumed to be that of "
            f"{draft.robot.path.name}. eval.task.joint_order= sets another.",
        )


def _physx_order(draft: Draft, spawn: Tree) -> str | list[str]:
    """PhysX goes breadth first, and a fixed joint that the importer did not merge counts as a level."""
    unmerged, is_merged = draft.robot.ordered("isaaclab", merge_fixed_joints=False), spawn.get("merge_fixed_joints")
    if unmerged == draft.robot.ordered("isaaclab"):
        ignore("No fixed joint of this model changes the order of the others.", spawn, "merge_fixed_joints")
    elif is_merged is None:
        draft.assume(
            "joint_order",
            f"The order of joints depends on whether the run's USD file merges the fixed joints of "
            f"{draft.robot.path.name}, which is assumed. If not, add eval.task.joint_order=[{','.join(unmerged)}].",
        )
    elif not is_merged:
        return unmerged
    return "isaaclab"


def _sensor_term(draft: Draft, env: Tree, used: set[str], function: str, params: Tree) -> Term | None:
    """Adds the name of the term's sensor to `used`."""
    if function not in ("illegal_contact", "height_scan"):
        return None
    entity = params["sensor_cfg"]
    sensor = env["scene"][entity["name"]]
    used.add(entity["name"])
    seconds = env["sim"]["dt"] * (env["decimation"] if function == "height_scan" else 1)
    if (peek(sensor, "update_period") or 0) <= seconds * (1 + 1e-6):
        ignore("The sensor is fresh whenever it is read.", sensor, "update_period")
    body = sensor["prim_path"].rpartition("Robot/")[2]
    if function == "height_scan":
        return _height_scan(draft, env, sensor, body.rpartition("/")[2], params)
    if patterns := names_in(entity, "body"):
        ignore("The term names its bodies.", sensor, "prim_path")
    bodies = draft.falls_on(patterns or body)
    return "contact", {"bodies": bodies, "threshold": params["threshold"], **contact_substeps(env, sensor)}


def _height_scan(draft: Draft, env: Tree, sensor: Tree, body: str, params: Tree) -> Term | None:
    grid, bodies = sensor["pattern_cfg"], draft.bodies(body, "it cannot carry a scan", "observations")
    yaw_only = sensor.get("attach_yaw_only")  # the older key, which overrules the newer
    turns_with_yaw = sensor.get("ray_alignment") == "yaw" if yaw_only is None else yaw_only
    if not (grid["func"].endswith("patterns:grid_pattern") and looks_down(grid) and turns_with_yaw and bodies):
        return None
    if yaw_only:
        ignore("attach_yaw_only overrules it.", sensor, "ray_alignment")
    *shift, height = sensor["offset"]["pos"]
    if height < 0:
        draft.assume("observations", f"A scan's offset starts its rays {-height:g} m under {body}, which is left out.")
    if (rotation := peek(sensor["offset"], "rot")) and _wxyz(env, rotation) == [1, 0, 0, 0]:
        ignore("It does not turn the rays.", sensor["offset"], "rot")
    if (peek(sensor, "max_distance") or 0) >= height + SCAN_DEPTH:
        ignore("The rays reach the ground.", sensor, "max_distance")
    return "height_scan", {
        **{key: grid[key] for key in ("size", "resolution", "ordering") if key in grid},
        "shift": shift,
        "offset": params.get("offset", 0.5),
        "body": bodies[0],
    }


def _read_material_event(draft: Draft, drawn: list[list[float]], function: str, params: Tree) -> bool:
    """Adds the event's range of friction to `drawn`, if it is that of the feet."""
    if function != "randomize_rigid_body_material":
        return False
    patterns = names_in(params.get("asset_cfg"), "body")
    bodies = {frame.body for pattern in patterns for frame in draft.robot.frames(pattern)}
    if bodies and draft.feet and not bodies & draft.feet:
        return False
    ignore("All parts have the friction of the feet.", params.get("asset_cfg"), "body_names")
    drawn.append(params["static_friction_range"])
    return True


def _read_friction(draft: Draft, env: Tree, drawn: list[float] | None) -> None:
    """Combines the robot's friction with the ground's. Where training draws the robot's, the middle counts."""
    default = env["sim"]["physics_material"]
    own = lookup(env, "scene.robot.spawn.physics_material") or default
    ground = (
        lookup(env, "scene.terrain.physics_material") or lookup(env, "scene.ground.spawn.physics_material") or default
    )
    materials = [each[0] if isinstance(each, list) else each for each in (own, ground)]
    frictions = [each.get("static_friction") for each in materials]
    if drawn:
        frictions[0] = mean(drawn)
        ignore("An event replaces it.", materials[0], "static_friction")
    if cone := lookup(env, "sim.physics.solver_cfg.cone"):
        draft.put(friction_cone=cone)
    if None in frictions:
        draft.assume("friction", "The run leaves the friction to its USD files, so 1 is assumed.")
        return
    mode = max((each.get("friction_combine_mode") or "average" for each in materials), key=list(_COMBINED).index)
    # Newton's MuJoCo solver knows no modes, and takes the greater.
    friction = round(_COMBINED["max" if cone else mode](frictions), 6)
    if drawn:
        put_friction(draft, friction, Draw("abs", "uniform", *drawn))
    else:
        draft.put(friction=friction)


READER: Reader = Reader(
    read,
    recognises=lambda env: "scene" in env and "decimation" in env and lookup(env, "sim.mujoco") is None,
    find=lambda run: TaskSource(READER, run.task, "the run's env.yaml") if run.origin == "isaaclab" else None,
    is_run_config=True,
    can_rebuild=has_known_command,
    asset=lambda env: lookup(env, "scene.robot.spawn.usd_path") or lookup(env, "scene.robot.spawn.asset_path"),
)
