"""Settings of real runs that a reader could pass over, or take for something else."""

import pytest
import torch
import yaml

from isaac_eval.cli.config import CONFIG_FOLDER
from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.readers.protocol import RunDescription
from isaac_eval.tasks.rebuilt.readers.registry import read_task, source_of
from isaac_eval.tasks.rebuilt.task_file import encode
from isaac_eval.trees import merge, nest
from tests.robots import files, quadruped, runs
from tests.robots.building import env_of, read_file, read_saved
from tests.support import REPO, run_cli, run_program

SPAWN, MOTOR, ROBOT = "scene.robot.spawn.", "scene.robot.actuators.legs.", "scene.entities.robot."


def isaaclab(folder, edits, **more):
    return read_saved(folder, merge(runs.isaaclab_env(), nest(edits)), **more)


def mjlab(folder, edits, model=None, **more):
    return read_saved(folder, merge(files.mjlab_env(), nest(edits)), robot=files.write_mjcf(folder, model), **more)


def event(function, mode="startup", module="isaaclab.envs.mdp.events:", **params):
    return {"func": module + function, "mode": mode, "params": params}


def driven(rebuilt):
    joints = rebuilt.task.built.joints
    return [joints.names[index] for index in joints.driven]


def notes(rebuilt):
    return " ".join(rebuilt.saved.notes)


def written_task(run, *settings):
    """What `play` writes to eval/task.yaml."""
    quick = (*runs.QUICK, "eval.episodes=2", "eval.task.episode_seconds=0.1")
    status, output = run_cli("play", run, *quick, *settings)
    assert status == 0, output
    return yaml.safe_load((run / "eval" / "task.yaml").read_text())


def deploy_in_order(order):
    pose = list(map(files.pose_of, order))
    edits = {"joint_ids_map": list(map(files.SDK_ORDER.index, order)), "default_joint_pos": pose}
    return merge(files.deploy(), nest({**edits, "actions.JointPositionAction.offset": pose}))


def renamed(folder):
    """The quadruped, as a robot that Unitree did not build."""
    return quadruped.write(folder, quadruped.urdf().replace("_calf_joint", "_shin_joint"))


@pytest.mark.parametrize("order", [quadruped.ISAACGYM_ORDER, quadruped.FILE_ORDER], ids=["mjlab's Go2", "mjlab's G1"])
def test_the_order_of_a_deploy_file_follows_from_its_map_and_the_motors(tmp_path, order):
    rebuilt = read_saved(tmp_path, deploy_in_order(order))
    assert driven(rebuilt) == order
    assert rebuilt.task.default_pose.tolist() == pytest.approx(list(map(files.pose_of, order)))
    assert rebuilt.task.built.motors.stiffness.tolist() == [16 + (name == "FR_hip_joint") for name in order]
    assert rebuilt.saved.sources["joint_order"] == "read"


def test_a_map_with_left_and_right_swapped_plays_as_the_robot_would(tmp_path):
    swap = {"FL": "FR", "FR": "FL", "RL": "RR", "RR": "RL"}
    swapped = [swap[name[:2]] + name[2:] for name in quadruped.ISAACLAB_ORDER]
    rebuilt = read_saved(tmp_path, deploy_in_order(swapped))
    assert driven(rebuilt) == swapped
    assert "check the map" in notes(rebuilt)


def test_on_an_unknown_robot_the_order_is_assumed_until_an_export_names_it(tmp_path):
    saved, order = (
        deploy_in_order(quadruped.ISAACGYM_ORDER),
        [n.replace("calf", "shin") for n in quadruped.ISAACGYM_ORDER],
    )
    rebuilt = read_saved(tmp_path, saved, robot=renamed(tmp_path))
    assert rebuilt.saved.sources["joint_order"] == "assumed"
    assert "eval.task.motor_order" in notes(rebuilt)
    rebuilt = read_saved(tmp_path, saved, robot=renamed(tmp_path), metadata={"joint_names": ",".join(order)})
    assert (driven(rebuilt), rebuilt.saved.sources["joint_order"]) == (order, "read")


def test_the_users_order_of_motors_decides_the_policys(tmp_path):
    run, _ = runs.write_run(tmp_path, env=False)
    (run / "params" / "deploy.yaml").write_text(yaml.dump(deploy_in_order(quadruped.ISAACGYM_ORDER), sort_keys=False))
    motors = ",".join(files.SDK_ORDER).replace("calf", "shin")
    task = written_task(run, f"robot={renamed(tmp_path)}", f"eval.task.motor_order=[{motors}]")
    assert (task["joint_order"], task["sources"]["joint_order"]) == ("isaacgym", "read")


def test_a_deploy_file_may_scale_before_it_clips(tmp_path):
    saved = files.deploy()
    saved["observations"] = {"scale_first": True, **saved["observations"]}
    saved["observations"]["joint_pos_rel"].update(scale=[4.0] * 12, clip=[-1, 1])
    task = read_saved(tmp_path, saved).task
    task.qpos[0, 7:] += 0.5
    task.on_step()
    assert task.observe()[0, 12:24].tolist() == [1] * 12


def test_fixed_joints_that_the_importer_kept_count_as_levels(tmp_path):
    robot, arm = quadruped.write(tmp_path, quadruped.with_arm()), {MOTOR + "joint_names_expr": [".*"]}
    hips, thighs, calves = (quadruped.ISAACLAB_ORDER[start : start + 4] for start in (0, 4, 8))
    kept = isaaclab(tmp_path, {**arm, SPAWN + "merge_fixed_joints": False}, robot=robot)
    assert driven(kept) == [*hips, *thighs, "arm_1_joint", *calves, "arm_2_joint"]
    merged = isaaclab(tmp_path, {**arm, SPAWN + "merge_fixed_joints": True}, robot=robot)
    assert (driven(merged)[4], merged.saved.notes) == ("arm_1_joint", [])
    assert isaaclab(tmp_path, arm, robot=robot).saved.sources["joint_order"] == "assumed"


def with_actuators(kind):
    return files.mjcf().replace("<motor ", f"<{kind} ").replace(' ctrlrange="-15 15"', "")


@pytest.mark.parametrize(
    ("wheels", "model"),
    [({"damping": 2.0}, None), ({"stiffness": 0.0, "damping": 2.0}, None), ({}, with_actuators('velocity kv="2"'))],
    ids=["built in", "a PD controller", "in the MJCF"],
)
def test_mjlabs_velocity_action_is_played_whatever_its_name(tmp_path, wheels, model):
    legs, action = {"stiffness": 16.0, "damping": 0.4}, files.mjlab_env()["actions"]["joint_pos"]
    edits = {
        ROBOT + "articulation.actuators": [
            {"target_names_expr": [".*(hip|thigh)_joint"], **legs},
            {"target_names_expr": [".*calf_joint"], **wheels},
        ],
        "actions.joint_pos.actuator_names": [".*(hip|thigh)_joint"],
        "actions.wheel_joints": {**action, "actuator_names": [".*calf_joint"]},
    }
    gains = {f"joint_{key}": ",".join([str(value), str(value), "2.0"] * 4) for key, value in legs.items()}
    built = mjlab(tmp_path, edits, model, metadata={"joint_names": ",".join(quadruped.FILE_ORDER), **gains}).task.built
    assert built.joints.kinds_of_action == ["position", "position", "velocity"] * 4
    assert (built.motors.stiffness[2], built.motors.damping[2]) == (0, 2)


def test_mjlabs_position_action_is_played_whatever_its_name(tmp_path):
    action = files.mjlab_env()["actions"]["joint_pos"]
    assert len(driven(mjlab(tmp_path, {"actions.joint_pos": None, "actions.low_level": action}))) == 12


def test_a_joint_without_a_motor_is_observed_if_the_run_has_it(tmp_path):
    mimic = '<mimic joint="FL_calf_joint" multiplier="-1"/></joint>'
    ankle = quadruped.joint("ankle", "FL_calf", "0 0 -0.05", "0 1 0", -3, 3).replace("</joint>", mimic)
    tail = quadruped.joint("tail", "base", "-0.2 0 0", "0 1 0", -3, 3)  # which the run's robot lacked
    links = "".join(quadruped.link(name, 0.02, "0 0 0", (2e-5,) * 3) for name in ("ankle", "tail"))
    robot = quadruped.write(tmp_path, quadruped.urdf().replace("</robot>", f"{links}{ankle}{tail}</robot>"))
    edits = {"actions.joint_pos.joint_names": list(runs.POSE), "scene.robot.init_state.joint_pos.ankle_joint": 1.43}
    task = isaaclab(tmp_path, edits, robot=robot).task
    assert (task.observe().shape[1], task.actions.shape[1]) == (50, 12)
    assert task.qpos[0, task.built.model.joint("ankle_joint").qposadr[0]].item() == pytest.approx(1.43)


GAINS, ARMATURE = "randomize_actuator_gains", "randomize_joint_parameters"
MATERIAL = "randomize_rigid_body_material"
LEGS = runs.isaaclab_env()["scene"]["robot"]["actuators"]["legs"]


@pytest.mark.parametrize(
    ("function", "params", "stiffness"),
    [
        (GAINS, {"stiffness_distribution_params": (50, 70), "operation": "abs"}, [60] * 12),
        (GAINS, {"stiffness_distribution_params": (10, 30)}, [20] * 12),
        (GAINS, {"stiffness_distribution_params": (1.5, 2.5), "operation": "scale"}, [32] * 12),
        (GAINS, {"stiffness_distribution_params": (1, 3), "operation": "scale"}, [32] * 12),
        (GAINS, {"stiffness_distribution_params": (40, 5), "distribution": "gaussian"}, [40] * 12),
        (GAINS, {"stiffness_distribution_params": (10, 40), "distribution": "log_uniform"}, [20] * 12),
        (
            GAINS,
            {
                "stiffness_distribution_params": (2, 6),
                "operation": "add",
                "asset_cfg": runs.entity(joint_names=".*hip.*"),
            },
            [20] * 4 + [16] * 8,
        ),
    ],
)
def test_gains_that_an_event_moves_off_nominal_play_at_the_middle(tmp_path, function, params, stiffness):
    rebuilt = isaaclab(tmp_path, {"events.gains": event(function, **params)})
    assert rebuilt.task.built.motors.stiffness.tolist() == stiffness
    assert rebuilt.saved.sources["stiffness"] == "assumed"


def mass_event(bounds, operation):
    base = runs.entity(body_names="base")
    return event("randomize_rigid_body_mass", asset_cfg=base, mass_distribution_params=bounds, operation=operation)


@pytest.mark.parametrize(
    ("bounds", "operation", "more"),
    [((2, 4), "add", 3), ((5, 7), "abs", 2), ((1.5, 2), "scale", 3), ((0, 20), "add", 10), ((-1, 21), "add", 10)],
)
def test_a_mass_that_an_event_moves_off_nominal_plays_at_the_middle(tmp_path, bounds, operation, more):
    model = isaaclab(tmp_path, {"events.load": mass_event(bounds, operation)}).task.built.model
    assert model.body_mass.sum() == pytest.approx(quadruped.MASS + more)


def test_armature_and_mjlabs_own_events_play_at_the_middle_too(tmp_path):
    drawn = event(ARMATURE, armature_distribution_params=(0.02, 0.04), operation="abs")
    assert isaaclab(tmp_path, {"events.rotor": drawn}).task.built.model.dof_armature[6:].tolist() == [0.03] * 12
    edits = {
        "events.gains": event("actuator.pd_gains", module="mjlab.envs.mdp.dr.", kp_range=(2, 4), kd_range=(0.9, 1.2)),
        "events.rotor": event(
            "randomize_field", module="mjlab.envs.mdp.events.", field="dof_armature", ranges=(0, 0.1)
        ),
    }
    contract = mjlab(tmp_path, edits).contract
    assert (contract.stiffness, contract.damping, contract.armature) == (48, runs.DAMPING, 0.05)


def test_an_event_about_the_nominal_value_changes_nothing(tmp_path):
    gains = event(GAINS, stiffness_distribution_params=(0.9, 1.3), operation="scale")
    wide = event(GAINS, damping_distribution_params=(0.1, 10), operation="scale", distribution="log_uniform")
    rebuilt = isaaclab(
        tmp_path, {"events.load": mass_event((-1, 2), "add"), "events.gains": gains, "events.wide": wide}
    )
    assert (rebuilt.contract, rebuilt.saved.notes) == (isaaclab(tmp_path, {}).contract, [])


def scanning(**offset):
    grid = {"func": "isaaclab.sensors.ray_caster.patterns.patterns:grid_pattern", "size": (0.4, 0.2), "resolution": 0.1}
    sensor = {"prim_path": "/Robot/base", "offset": {"pos": (0, 0, 20), **offset}, "pattern_cfg": grid}
    term = runs.observation("height_scan", sensor_cfg=runs.entity("scanner"))
    return {"scene.scanner": {**sensor, "ray_alignment": "yaw"}, "observations.policy.scan": term}


@pytest.mark.parametrize(
    ("edits", "named"),
    [
        ({SPAWN + "scale": (2, 2, 2)}, "spawn.scale"),
        ({SPAWN + "mass_props.mass": 3.0}, "mass_props.mass=3.0"),
        ({SPAWN + "rigid_props.linear_damping": 0.5}, "linear_damping"),
        ({"scene.robot.init_state.joint_vel": {"FL_hip_joint": 2.0}}, "init_state.joint_vel"),
        ({"events.load": event("attach_payload", module="my_robot.mdp:")}, "attach_payload"),
        ({"events.lie_down": event("start_lying", "reset", "my_robot.mdp:")}, "start_lying"),
        ({"events.com": event("randomize_rigid_body_com", com_range={"x": (0.05, 0.1)})}, "com_range"),
        ({"curriculum.faster": {"func": "my_robot.mdp:speed_up", "params": {}}}, "speed_up"),
        ({"observations.policy.base_lin_vel.noise": {"operation": "add", "bias": 0.3}}, "noise.bias"),
        ({"scene.box": {"spawn": {"size": (1, 1, 1)}}}, "holds box"),
        ({"a_key_of_the_future": 2}, "a_key_of_the_future"),
        ({"events.reset_base.params.teleop_offset": 2}, "teleop_offset"),
        ({"observations.policy.visible": {**runs.observation("base_pos_z"), "lag": 2}}, "visible.lag"),
        ({"scene.robot.actuators.track_motors": {**LEGS, "backlash": 0.1}}, "track_motors.backlash"),
        ({"events.feet": event(MATERIAL, static_friction_range=(0.1, 0.7))}, "friction from 0.1 to 0.7"),
        ({"events.feet": event(MATERIAL, static_friction_range=(1, 1), restitution_range=(0, 0.5))}, "restitution"),
        ({"commands.base_velocity.limit_ranges": {**runs.RANGES, "lin_vel_x": (0, 2)}}, "with x from -0.8 to 0.8, and"),
        ({"observations.policy.base_lin_vel.delay_max_lag": 1}, "base_lin_vel by 0 to 1 control steps, and 0"),
        (scanning(rot=(0.92, 0, 0.38, 0)), "scanner.offset.rot"),
    ],
)
def test_a_setting_that_is_left_out_is_named(tmp_path, edits, named):
    assert named in notes(isaaclab(tmp_path, edits))


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        (SPAWN + "rigid_props.disable_gravity", True, "disable_gravity"),
        (SPAWN + "articulation_props.fix_root_link", True, "fix_root_link"),
        (SPAWN + "fix_base", True, "fix_base"),
        ("actions.joint_pos.asset_name", "arm", "the asset arm"),
    ],
)
def test_a_setting_that_makes_it_another_task_is_refused(tmp_path, key, value, named):
    with pytest.raises(UsageError, match=named):
        _ = isaaclab(tmp_path, {key: value}).task


def test_the_importers_self_collisions_count_unless_the_articulation_says_otherwise(tmp_path):
    importer = {SPAWN + "self_collision": True}
    assert isaaclab(tmp_path, {**importer, SPAWN + "articulation_props": None}).contract.self_collisions
    assert not isaaclab(tmp_path, importer).contract.self_collisions


@pytest.mark.parametrize("other", [runs.entity("box"), runs.entity(body_names="base")], ids=["a box", "the base"])
def test_only_the_material_of_the_robots_feet_is_its_friction(tmp_path, other):
    def material(entity, bounds):
        return event(MATERIAL, asset_cfg=entity, static_friction_range=bounds)

    edits = {"events.other": material(other, (0.1, 0.1))}
    assert isaaclab(tmp_path, edits).contract.friction == 1
    feet = material(runs.entity(body_names=".*_foot"), (0.4, 0.8))
    assert isaaclab(tmp_path, {**edits, "events.feet": feet}).contract.friction == 0.6


def test_mjlabs_collisions_give_the_friction_and_the_self_collisions(tmp_path):
    feet_only = {"contype": 0, "conaffinity": 1, "priority": 1, "friction": (0.6,)}
    contract = mjlab(tmp_path, {"events.friction": None, ROBOT + "collisions": [feet_only]}).contract
    assert contract.friction == 0.6
    assert not contract.self_collisions


@pytest.mark.parametrize(
    ("collision", "named"),
    [
        (
            {"geom_names_expr": [".*_thigh_collision"], "disable_other_geoms": True},
            "only the geoms that match .*_thigh",
        ),
        ({"condim": {".*_foot": 6, ".*": 3}}, "condim 6"),
        ({"condim": 1, "contype": 0, "priority": 1}, "condim 1"),
        ({"condim": 1, "priority": 0}, "condim 1"),
        ({"condim": 1, "contype": 0, "priority": 0}, ""),
        ({"geom_names_expr": [".*_thigh_collision"], "disable_other_geoms": False}, ""),
        ({"geom_names_expr": [".*"], "disable_other_geoms": True, "condim": 3}, ""),
    ],
)
def test_mjlabs_contacts_are_named_where_they_differ_from_those_that_are_played(tmp_path, collision, named):
    found = set(mjlab(tmp_path, {ROBOT + "collisions": [collision]}).saved.notes) - set(mjlab(tmp_path, {}).saved.notes)
    assert [named in note for note in found if "draws the feet's friction" not in note] == ([True] if named else [])


def trainable(folder, name, edits):
    config = yaml.safe_load((CONFIG_FOLDER / "legged" / f"{name}.yaml").read_text())
    source = source_of(RunDescription("isaacgym", name, merge(config, nest({"env.numEnvs": 8, **edits})), ""))
    return read_task(source, str(quadruped.write(folder, files.anymal_urdf())), {}, {})[0]


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("Anymal", "env.plane.restitution", 0.5),
        ("Anymal", "task.randomize", True),
        ("Anymal", "env.actionDelay", 2),
        ("Velocity", "env.episodeLength", 100),
    ],
)
def test_a_key_of_a_trainable_task_that_is_left_out_is_named(tmp_path, name, key, value):
    plain = trainable(tmp_path, name, {}).notes
    assert not [note for note in plain if "leaves out" in note]
    (note,) = set(trainable(tmp_path, name, {key: value}).notes) - set(plain)
    assert f"{key}={value}" in note


def test_anymal_starts_at_its_saved_velocity_and_is_refused_with_a_fixed_base(tmp_path):
    moving = {"env.baseInitState.vLinear": [1, 0, 0], "env.baseInitState.vAngular": [0, 0, 2]}
    assert trainable(tmp_path, "Anymal", moving).contract.reset.velocity == {"x": (1, 1), "yaw": (2, 2)}
    with pytest.raises(UsageError, match="fixBaseLink"):
        trainable(tmp_path, "Anymal", {"env.urdfAsset.fixBaseLink": True})


@pytest.mark.parametrize(("iteration", "x", "yaw"), [(350, [-1.5, 2], [-0.7, 0.7]), (1000, [-2, 3], [-0.7, 0.7])])
def test_mjlabs_commands_are_those_of_the_stage_that_training_reached(tmp_path, iteration, x, yaw):
    stages = [
        {"step": 0, "lin_vel_x": (-1, 1), "ang_vel_z": (-0.5, 0.5)},
        {"step": 4800, "lin_vel_x": (-1.5, 2), "ang_vel_z": (-0.7, 0.7)},
        {"step": 24000, "lin_vel_x": (-2, 3)},
    ]
    params = {"command_name": "twist", "velocity_stages": stages}
    env = files.mjlab_env()
    env["curriculum"] = {"speed": {"func": "mjlab.tasks.velocity.mdp.curriculums.commands_vel", "params": params}}
    env["observations"]["actor"]["terms"] = {name: runs.observation(name, "mjlab") for name in runs.TERMS}
    env["observations"]["actor"]["terms"]["generated_commands"]["params"]["command_name"] = "twist"
    run, robot = runs.write_run(tmp_path, env, {iteration: runs.walker()})
    with (run / "params" / "agent.yaml").open("a") as agent:
        agent.write("num_steps_per_env: 24\n")
    commands = written_task(run, robot)["commands"]
    assert (commands["x"], commands["y"], commands["yaw"]) == (x, [-0.4, 0.4], yaw)


def test_the_range_of_the_mjcfs_own_actuator_clamps_the_target(tmp_path):
    lists = {"joint_names": quadruped.FILE_ORDER, "joint_stiffness": [16] * 12, "joint_damping": [0.4] * 12}
    rebuilt = mjlab(
        tmp_path,
        {ROBOT + "articulation.actuators": [{"target_names_expr": [".*"]}]},
        with_actuators('position kp="16" kv="0.4" inheritrange="1"'),
        metadata={key: ",".join(map(str, each)) for key, each in lists.items()},
    )
    for action, targets in ((9.0, [0.8, 3, -0.6]), (-9.0, [-0.8, -1, -2.7])):
        rebuilt.task.actions[:] = action
        assert rebuilt.task.control()[0].tolist() == pytest.approx(targets * 4)


def test_metadata_that_mjlab_did_not_write_is_passed_over(tmp_path):
    ours = {"joint_names": str(quadruped.ISAACLAB_ORDER).replace("'", '"'), "joint_stiffness": str([1.0] * 12)}
    rebuilt = mjlab(tmp_path, {}, metadata=ours)
    assert (driven(rebuilt), rebuilt.saved.dropped) == (quadruped.FILE_ORDER, [])


@pytest.mark.parametrize(
    ("name", "friction"), [("g1", 0.8375), ("h1", 0.8375), ("h1_2", 0.8375), ("anymal_c_flat", 0.875)]
)
def test_a_preset_has_the_self_collisions_and_the_friction_of_its_config(tmp_path, name, friction):
    text, actor = files.anymal_urdf(), runs.walker()
    if name != "anymal_c_flat":
        text = quadruped.urdf()
        for ours, theirs in zip(quadruped.PARTS, ("hip_pitch", "knee", "ankle_pitch")):
            text = text.replace(f"_{ours}_joint", f"_{theirs}_joint")
        actor = {key: value[..., :47] if value.shape[-1:] == (48,) else value for key, value in actor.items()}
    run, _ = runs.write_run(tmp_path, False, {350: actor})
    task = written_task(run, f"robot={quadruped.write(tmp_path, text)}", f"task={name}")
    assert task["self_collisions"]
    assert task["friction"] == friction


def test_joints_start_within_their_soft_limits(tmp_path):
    start = event("reset_joints_by_offset", "reset", position_range=(5, 5), velocity_range=(0, 0))
    task = isaaclab(tmp_path, {"events.joints": start, "scene.robot.soft_joint_pos_limit_factor": 0.5}).task
    assert task.qpos[0, 7:10].tolist() == pytest.approx([0.4, 2, -1.125])


def test_the_simulators_limit_of_speed_holds_for_any_motor(tmp_path):
    env = env_of(isaaclab(tmp_path, {MOTOR + "velocity_limit_sim": 2.0}).contract, 1)
    env.task.qpos[0, 2] = 2.0
    speeds = [env.step(torch.ones(1, 12)).observation[0, 24:36].abs().max() for _ in range(5)]
    assert 1.5 < max(speeds) < 2.5


def test_a_contact_counts_for_as_many_physics_steps_as_its_sensor_remembers(tmp_path):
    def params(history):
        return isaaclab(tmp_path, {"scene.contact_forces.history_length": history}).contract.terminations[0].params

    assert [params(history).get("substeps") for history in (0, 3, 4)] == [1, 3, None]


def test_one_message_names_every_unknown_term(tmp_path):
    edits = {
        "observations.policy.feet": {"func": "my_robot.mdp:feet_contact"},
        "observations.policy.clock": {"func": "my_robot.mdp:gait_clock"},
        "terminations.strayed": {"func": "my_robot.mdp:too_far"},
        MOTOR + "class_type": "my_robot:FilteredMotor",
        "commands.base_velocity.class_type": "my_robot:Gaits",
    }
    with pytest.raises(UsageError, match=r"(?s)feet_contact.*gait_clock.*too_far.*FilteredMotor.*Gaits.*register_term"):
        _ = isaaclab(tmp_path, edits).task


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("decimation", "4"),
        ("sim.dt", "0.005"),
        (MOTOR + "stiffness", "16"),
        ("terminations.base_contact.params.threshold", "1.0"),
        ("commands.base_velocity.ranges.lin_vel_x", ("-1", "1")),
    ],
)
def test_a_number_in_quotes_is_refused_with_its_key(tmp_path, key, value):
    with pytest.raises(UsageError, match=rf"{key} holds the text .* without quotes"):
        _ = isaaclab(tmp_path, {key: value}).task


def test_dropped_joints_and_an_assumed_imu_are_among_the_notes(tmp_path):
    edits = {ROBOT + "init_state.joint_pos.thumb_joint": 0.1}
    rebuilt = read_saved(tmp_path, merge(files.mjlab_env(), nest(edits)))
    assert "no such joint: thumb_joint" in notes(rebuilt)
    assert "no sensor imu_lin_vel" in notes(rebuilt)
    assert rebuilt.saved.sources["observations"] == "assumed"


def test_a_copy_of_the_task_file_does_not_turn_an_assumption_into_a_reading(tmp_path):
    first = mjlab(tmp_path, {})
    (tmp_path / "task.yaml").write_bytes(encode(first.reading))
    again = read_file(tmp_path / "task.yaml", first.robot.path)
    assert [again.saved.sources[key] for key in ("joint_order", "stiffness")] == ["assumed", "read"]
    assert "joint_order" in notes(again)
    assert again.saved.notes == first.saved.notes


def test_the_assumptions_of_a_task_file_are_sentences_that_change_no_score(tmp_path):
    first = mjlab(tmp_path, {})
    document = yaml.safe_load(encode(first.reading))
    settled = read_saved(tmp_path, {**document, "assumptions": []}, robot=first.robot.path)
    assert settled.saved.notes == []
    assert settled.digest == first.digest
    del document["assumptions"]  # as the first release wrote it
    assert "joint_order" in notes(read_saved(tmp_path, document, robot=first.robot.path))
    with pytest.raises(UsageError, match="no list of sentences"):
        read_saved(tmp_path, {**document, "assumptions": [{"friction": 1}]})


def test_recognising_a_file_loads_no_simulator():
    program = "import sys, isaac_eval.run.task_sources; print({'torch', 'mujoco'} & set(sys.modules))"
    assert run_program("-c", program, cwd=REPO).strip() == "set()"
