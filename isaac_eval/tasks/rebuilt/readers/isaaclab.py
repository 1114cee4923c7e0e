"""Isaac Lab's params/env.yaml, from 1.x to 3.x, for manager-based velocity tasks."""

from __future__ import annotations

import functools
import math
from statistics import mean
from typing import TYPE_CHECKING, Callable

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Reading
from isaac_eval.tasks.rebuilt.readers.managers import (
    Managers,
    Term,
    has_velocity_command,
    looks_down,
    standard_name,
    terms_in,
)
from isaac_eval.tasks.rebuilt.readers.protocol import Reader, Saved, TaskSource
from isaac_eval.tasks.rebuilt.readers.saved_terrain import saved_patches
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_MOTORS = {"ImplicitActuator": "implicit", "IdealPDActuator": "ideal", "DelayedPDActuator": "ideal", "DCMotor": "dc"}
_NO_BACKSTOP = 1e9  # the solver's limit for an explicit motor, where the task gives none
# Of two materials in PhysX, the one whose mode comes later decides.
_COMBINED: dict[str, Callable[[list[float]], float]] = {"average": mean, "min": min, "multiply": math.prod, "max": max}


def read(draft: Draft, saved: Saved) -> Reading:
    env, trainer_settings, _ = saved
    robot = lookup(env, "scene.robot")
    if not (robot and "observations" in env and "actions" in env):
        raise UsageError(
            f"{draft.origin} describes a direct task, whose observations are in its code. Describe them in a file "
            "of your own, as docs/task-file.md shows, and name it with run_config=FILE."
        )
    order, is_version_3 = _read_joint_order(draft, env), "physics" in env["sim"]
    managers = Managers(draft, env, order, functools.partial(_sensor_term, draft, env))
    managers.read_timing(env["sim"]["dt"])
    managers.read_commands()
    for _, actuator in terms_in(robot["actuators"]):
        _read_actuator(draft, actuator, env["sim"]["dt"], _is_physx(env))
    selected = []
    for _, action in terms_in(env["actions"]):
        if standard_name(action["class_type"]) != "JointPositionAction":
            draft.put(action=action["class_type"])
        selected += _driven(draft, action)
        managers.read_action({"scale": 1.0, "use_default_offset": True, **action}, action.get("joint_names", ".*"))
    draft.put(action_joints=selected)
    managers.read_observations(trainer_settings)
    start = robot["init_state"]
    rotation = [start["rot"][3], *start["rot"][:3]] if is_version_3 else start["rot"]
    managers.read_reset(start["joint_pos"], start["pos"][2], rotation)
    managers.read_terminations()
    properties = lookup(robot, "spawn.articulation_props")
    draft.put(
        gravity=env["sim"]["gravity"],
        saved_terrain=saved_patches(env["scene"].get("terrain")),
        self_collisions=any(
            lookup(each, key)
            for each in (properties if isinstance(properties, list) else [properties])
            for key in ("enabled_self_collisions", "self_collision_enabled")
        ),
    )
    _read_friction(draft, env, managers)
    return draft.finish()


def _is_physx(env: Tree) -> bool:
    return "physx" in str(lookup(env, "sim.physics.class_type") or "physx").lower()


def _driven(draft: Draft, action: Tree) -> list[str]:
    patterns = action.get("joint_names", ".*")
    selected = draft.selection(patterns, action.get("preserve_order", False))
    is_all = len(draft.joints(patterns)) == len(draft.robot.joints)
    if action["class_type"].startswith("omni.") and is_all and len(selected) > 1:
        draft.notes.append(
            "Until its last release, Isaac Lab 1.x ignored preserve_order in an action on all joints. It is obeyed "
            "here. If the run is older, add eval.task.action_joints=[.*]."
        )
    return selected


def _read_joint_order(draft: Draft, env: Tree) -> str | list[str]:
    stated = env["scene"]["robot"].get("joint_ordering")
    if isinstance(stated, list) and len(stated) > 1:
        order: str | list[str] = draft.joints(stated)
    else:
        convention = str(stated or ("physx" if _is_physx(env) else "mjwarp")).lower()
        # Newton goes depth first, as Isaac Gym does.
        order = "isaaclab" if "physx" in convention else "isaacgym" if "mjwarp" in convention else "file"
    draft.put("assumed" if order == "file" else "read", joint_order=order)
    if order == "file":
        draft.notes.append(
            "The run takes its joints in the order that its USD file lists, which is assumed to be that of "
            f"{draft.robot.path.name}. eval.task.joint_order= sets another."
        )
    return order


def _read_actuator(draft: Draft, saved: Tree, physics_step: float, is_physx: bool) -> None:
    names, kind = draft.joints(saved["joint_names_expr"]), standard_name(saved["class_type"])
    put = functools.partial(draft.put_for, names)
    put("motor", "dc" if kind == "UnitreeActuator" else _MOTORS.get(kind, saved["class_type"]))
    for key in ("stiffness", "damping", "armature", "saturation_effort"):
        put(key, saved.get(key))
    put("effort_limit", _effort_limits(draft, saved, names, kind == "ImplicitActuator"))
    for key in ("velocity_limit_sim", "joint_velocity_limit", "velocity_limit", "actuator_velocity_limit"):
        put("velocity_limit", saved.get(key))
    if "dynamic_friction" in saved:  # before that key came, `friction` was a coefficient, and not a torque
        put("joint_friction", (is_physx and saved["dynamic_friction"]) or saved.get("friction"))
        put("joint_damping", saved.get("viscous_friction"))
    if saved.get("max_delay"):
        put("delay_ms", 1000 * physics_step * saved["min_delay"])
        put("delay_spread_ms", 1000 * physics_step * (saved["max_delay"] - saved["min_delay"]))
    if kind == "UnitreeActuator":  # its torque falls from Y1 at the speed X1 to nothing at X2
        torque, corner, top = saved["Y1"], saved["X1"], saved["X2"]
        values = (torque, top, torque * top / (top - corner) if top > corner else torque, saved["Fs"], saved["Fd"])
        for key, value in zip(
            ("effort_limit", "velocity_limit", "saturation_effort", "joint_friction", "joint_damping"), values
        ):
            put(key, value)
        draft.notes.append(
            "A UnitreeActuator is rebuilt as a DC motor on its driving curve, which also limits its braking."
        )


def _effort_limits(draft: Draft, saved: Tree, names: list[str], is_implicit: bool) -> dict[str, float]:
    """The solver clamps every motor, and an explicit one clamps itself too."""
    own, solvers = (
        {name: limit for key in keys for name, limit in draft.by_joint(names, saved.get(key)).items()}
        for keys in (("effort_limit", "actuator_effort_limit"), ("effort_limit_sim", "joint_effort_limit"))
    )
    if is_implicit:
        return {**own, **solvers}
    backstops = {name: limit for name, limit in solvers.items() if limit < own.get(name, _NO_BACKSTOP)}
    return {**own, **backstops}


def _sensor_term(draft: Draft, env: Tree, function: str, params: Tree) -> Term | None:
    if function not in ("illegal_contact", "height_scan"):
        return None
    sensor = env["scene"][params["sensor_cfg"]["name"]]
    body = sensor["prim_path"].rpartition("Robot/")[2]
    if function == "illegal_contact":
        bodies = draft.falls_on(params["sensor_cfg"].get("body_names") or body)
        return "contact", {"bodies": bodies, "threshold": params["threshold"]}
    grid, bodies = sensor["pattern_cfg"], draft.bodies(body.rpartition("/")[2])
    yaw_only = sensor.get("attach_yaw_only")  # the older key, which overrules the newer
    turns_with_yaw = sensor.get("ray_alignment") == "yaw" if yaw_only is None else yaw_only
    if not (grid["func"].endswith("patterns:grid_pattern") and looks_down(grid) and turns_with_yaw and bodies):
        return None
    return "height_scan", {
        **{key: grid[key] for key in ("size", "resolution", "ordering") if key in grid},
        "shift": sensor["offset"]["pos"][:2],
        "offset": params.get("offset", 0.5),
        "body": bodies[0],
    }


def _read_friction(draft: Draft, env: Tree, managers: Managers) -> None:
    """Where training draws the robot's friction, the middle of its range counts."""
    own = env["sim"]["physics_material"]
    ground = lookup(env, "scene.terrain.physics_material") or lookup(env, "scene.ground.spawn.physics_material") or own
    materials = [each[0] if isinstance(each, list) else each for each in (own, ground)]
    frictions = [each.get("static_friction") for each in materials]
    if drawn := managers.event_params(lambda name, params: name == "randomize_rigid_body_material"):
        frictions[0] = mean(drawn["static_friction_range"])
    if cone := lookup(env, "sim.physics.solver_cfg.cone"):
        draft.put(friction_cone=cone)
    if None not in frictions:
        mode = max((each.get("friction_combine_mode") or "average" for each in materials), key=list(_COMBINED).index)
        # Newton's MuJoCo solver knows no modes, and takes the greater.
        draft.put(friction=round(_COMBINED["max" if cone else mode](frictions), 6))


READER = Reader(
    read,
    recognises=lambda env: "scene" in env and "decimation" in env and lookup(env, "sim.mujoco") is None,
    find=lambda run: TaskSource(READER, run.task, "the run's env.yaml") if run.origin == "isaaclab" else None,
    is_run_config=True,
    can_rebuild=has_velocity_command,
    asset=lambda env: lookup(env, "scene.robot.spawn.usd_path") or lookup(env, "scene.robot.spawn.asset_path"),
)
