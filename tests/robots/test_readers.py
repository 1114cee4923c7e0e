"""What each reader makes of a run's files. tests/isaaclab and tests/mjlab hold them against the real tools."""

import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from isaac_eval.errors import UsageError
from isaac_eval.run.rebuilt_task import RebuiltTask
from isaac_eval.tasks.rebuilt.contract import as_tree
from isaac_eval.tasks.rebuilt.digests import digest
from isaac_eval.tasks.rebuilt.readers.protocol import RunDescription
from isaac_eval.tasks.rebuilt.readers.registry import read_task, source_of
from isaac_eval.tasks.rebuilt.task_file import encode
from isaac_eval.trees import flatten, merge, nest
from tests.robots import files, quadruped, runs
from tests.robots.building import env_of, read_file, read_saved

MOTOR, POLICY = "scene.robot.actuators.legs.", "observations.policy."
NEWTON = {"class_type": "isaaclab_newton.physics:NewtonMJWarpManager", "solver_cfg": {"cone": "pyramidal"}}
MDP = "isaaclab.envs.mdp."


def isaaclab(folder, edits, package="isaaclab", **more):
    return read_saved(folder, merge(runs.isaaclab_env(package=package), nest(edits)), **more)


def mjlab(folder, saved=None, **more):
    return read_saved(folder, saved or files.mjlab_env(), robot=files.write_mjcf(folder), **more)


def motor(name):
    return {MOTOR + "class_type": f"isaaclab.actuators.actuator_pd:{name}"}


def test_the_three_versions_of_isaac_lab_describe_one_task(tmp_path):
    first = isaaclab(tmp_path, {MOTOR + "effort_limit": 9.0, MOTOR + "friction": 0.05}, "omni.isaac.lab")
    second = isaaclab(tmp_path, {MOTOR + "effort_limit_sim": 9.0})
    third = {MOTOR + "joint_effort_limit": 9.0, "sim.physics": None, "scene.robot.init_state.rot": (0, 0, 0, 1)}
    assert first.contract == second.contract == isaaclab(tmp_path, third).contract
    tree = as_tree(first.contract)
    expected = {"joint_order": "isaaclab", "stiffness": 16, "effort_limit": 9, "control_period": 0.02, "friction": 1}
    assert {key: tree[key] for key in expected} == expected
    assert first.task.built.joints.names == quadruped.ISAACLAB_ORDER
    assert second.saved.notes == []
    assert "legs.friction=0.05" in first.saved.notes[0]  # a coefficient in 1.x


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ({"sim.physics": NEWTON}, {"joint_order": "isaacgym", "friction_cone": "pyramidal"}),
        ({"sim.physics": NEWTON, "scene.robot.joint_ordering": "physx"}, {"joint_order": "isaaclab"}),
        ({"scene.robot.joint_ordering": "mjwarp"}, {"joint_order": "isaacgym"}),
        ({"scene.robot.joint_ordering": quadruped.FILE_ORDER}, {"joint_order": quadruped.FILE_ORDER}),
        ({"sim.physics_material.static_friction": 0.5}, {"friction": 0.5}),
        ({"sim.physics_material.static_friction": 0.5, "sim.physics": NEWTON}, {"friction": 1.0}),
        ({"scene.robot.spawn.articulation_props": [{}, {"self_collision_enabled": True}]}, {"self_collisions": True}),
        ({**motor("IdealPDActuator"), MOTOR + "effort_limit_sim": 7}, {"motor": "ideal", "effort_limit": 7}),
        ({**motor("IdealPDActuator"), MOTOR + "effort_limit_sim": 1e9}, {"effort_limit": None}),
        ({**motor("IdealPDActuator"), MOTOR + "effort_limit_sim": 7, MOTOR + "effort_limit": 5}, {"effort_limit": 5}),
        ({**motor("DCMotor"), MOTOR + "saturation_effort": 8}, {"motor": "dc", "saturation_effort": 8}),
        (
            {**motor("DelayedPDActuator"), MOTOR + "min_delay": 1, MOTOR + "max_delay": 4},
            {"delay_ms": 5, "delay_spread_ms": 15},
        ),
        ({MOTOR + "friction": 0.1, MOTOR + "dynamic_friction": None}, {"joint_friction": 0.1}),
        ({"actions.joint_pos.use_default_offset": False, "actions.joint_pos.offset": 0.2}, {"action_offset": 0.2}),
        ({POLICY + "history_length": 2, POLICY + "flatten_history_dim": False}, {"history_order": "time"}),
        ({POLICY + "last_action.history_length": 2}, {"history_order": "term"}),
        (
            {"terminations.base_contact": None},
            {"terminations": [{"name": "tilt", "term": "tilt", "params": {"limit": 1.2}}]},
        ),
        ({"events.reset_base.params.asset_cfg": runs.entity("ball")}, {"reset.pose.yaw": None}),
        ({"commands.base_velocity.resampling_time_range": (1e9, 1e9)}, {"commands.seconds": [1e9, 1e9]}),
        ({"commands.base_velocity.limit_ranges": {**runs.RANGES, "lin_vel_x": (0, 2)}}, {"commands.x": [0, 2]}),
    ],
)
def test_a_setting_of_isaac_lab_reaches_a_task_that_can_be_built(tmp_path, edits, expected):
    flat = flatten(as_tree(isaaclab(tmp_path, edits).task.built.contract))
    assert {key: flat.get(key) for key in expected} == expected


def test_the_clips_of_rl_games_wrapper_are_the_tasks(tmp_path):
    contract = isaaclab(tmp_path, {}, trainer={"wrapper": {"clip_actions": 2.0, "clip_observations": 0.25}}).contract
    assert contract.action_clip == 2
    assert env_of(contract).reset(0).abs().max() == 0.25


def test_the_groups_that_the_trainer_names_are_joined(tmp_path):
    more = {"observations.more": {"last_action": runs.observation("base_pos_z")}}
    rebuilt = isaaclab(tmp_path, more, trainer={"observation_groups": ["more", "policy"]})
    assert rebuilt.task.observation_manager.layout()[0] == ("last_action", 1, 1)
    assert rebuilt.task.observation_manager.layout()[-1] == ("policy_last_action", 12, 1)


def test_a_foot_that_is_part_of_the_shin_here_ends_no_episode(tmp_path):
    rebuilt = isaaclab(tmp_path, {"terminations.base_contact.params.sensor_cfg.body_names": "^(?!.*_foot).*"})
    bodies = rebuilt.contract.terminations[0].params["bodies"]
    assert set(bodies) == {"base", *(f"{leg}_{part}" for leg in quadruped.LEGS for part in ("hip", "thigh"))}
    assert "stands on FR_calf" in rebuilt.saved.notes[0]


def test_a_reset_of_some_joints_does_not_stand_for_all(tmp_path):
    def event(spread, **joints):
        params = {"position_range": spread, "velocity_range": (0, 0), "asset_cfg": runs.entity(**joints)}
        return {"func": MDP + "events:reset_joints_by_offset", "mode": "reset", "params": params}

    rebuilt = isaaclab(
        tmp_path, {"events.all": event((-0.1, 0.1)), "events.hips": event((1, 2), joint_names=".*hip.*")}
    )
    assert rebuilt.contract.reset.joint_offset == (-0.1, 0.1)
    assert "The event hips" in rebuilt.saved.notes[0]


@pytest.mark.parametrize("alignment", [{"attach_yaw_only": True}, {"attach_yaw_only": None, "ray_alignment": "yaw"}])
def test_a_height_scan_is_read_from_its_sensor(tmp_path, alignment):
    grid = {"func": "isaaclab.sensors.ray_caster.patterns.patterns:grid_pattern", "size": (0.4, 0.2), "resolution": 0.1}
    sensor = {"prim_path": "/World/envs/env_.*/Robot/base", "offset": {"pos": (0, 0, 20)}, "pattern_cfg": grid}
    term = runs.observation("height_scan", sensor_cfg=runs.entity("scanner"), offset=0.1)
    rebuilt = isaaclab(tmp_path, {"scene.scanner": {**sensor, **alignment}, POLICY + "scan": term})
    assert rebuilt.task.observe()[0, 48:].tolist() == pytest.approx([0.2] * 15)


def test_mjlab_has_its_sensors_where_the_model_has_them(tmp_path):
    rebuilt = mjlab(tmp_path)
    task = rebuilt.task
    task.qpos[0, 3:7], task.qvel[0, :6] = torch.tensor([1.0, 0, 0, 0]), torch.tensor([1.0, 0, 0, 0, 0, 2])
    task.on_step()
    assert task.observe()[0, :6].tolist() == pytest.approx([-1, -0.2, 0, 0, 0, 2], abs=1e-6)
    assert (rebuilt.contract.friction, rebuilt.contract.velocity_point) == (0.7, "origin")
    assert task.built.joints.names == quadruped.FILE_ORDER


def test_mjlabs_export_gives_the_order_of_joints_and_the_gains_of_its_own_model(tmp_path):
    saved = files.mjlab_env()
    saved["scene"]["entities"]["robot"]["articulation"]["actuators"] = [{"target_names_expr": [".*"]}]
    with pytest.raises(UsageError, match=r"eval\.task\.stiffness="):
        _ = mjlab(tmp_path, saved).task
    lists = {"joint_names": quadruped.ISAACGYM_ORDER, "joint_stiffness": range(1, 13), "joint_damping": [0.5] * 12}
    built = mjlab(tmp_path, saved, metadata={key: ",".join(map(str, each)) for key, each in lists.items()}).task.built
    assert built.joints.names == quadruped.ISAACGYM_ORDER
    assert built.motors.stiffness.tolist() == list(range(1, 13))


def test_in_mjlabs_default_pose_the_first_pattern_counts_and_may_be_the_start_of_a_name(tmp_path):
    saved = files.mjlab_env()
    saved["scene"]["entities"]["robot"]["init_state"]["joint_pos"] = {"FR_thigh": 1.0, ".*calf": -1.0, ".*": 0.1}
    assert mjlab(tmp_path, saved).task.default_pose[:6].tolist() == pytest.approx([0.1, 1, -1, 0.1, 0.1, -1])


@pytest.mark.parametrize(("other", "ends"), [({"mode": "body", "pattern": "terrain"}, False), (None, True)])
def test_mjlabs_sensor_on_the_terrain_does_not_feel_the_robots_own_parts(tmp_path, other, ends):
    saved = files.mjlab_env()
    saved["scene"]["sensors"][0]["secondary"] = other
    env = env_of(mjlab(tmp_path, saved).contract, 1)
    env.task.qpos[0, 2], knees_together = 2.0, torch.tensor([[1.0, -1, 0, -1, -1, 0] * 2])
    assert any(env.step(knees_together).terminated.item() for _ in range(15)) is ends
    env.reset(0)
    env.task.qpos[0, 2], env.task.qpos[0, 7:] = 0.15, torch.tensor([0, 0, -2.0] * 4)  # it kneels
    assert any(env.step(torch.zeros(1, 12)).terminated.item() for _ in range(2))


def test_mjlabs_sensor_on_a_subtree_covers_its_bodies_and_one_on_the_robot_itself_feels_no_ground(tmp_path):
    saved = files.mjlab_env()
    saved["scene"]["sensors"][0]["primary"] = {"mode": "subtree", "pattern": "RL_hip"}
    assert mjlab(tmp_path, saved).contract.terminations[0].params["bodies"] == ["RL_hip", "RL_thigh"]
    saved["scene"]["sensors"][0]["secondary"] = {"mode": "subtree", "pattern": "trunk"}
    env = env_of(mjlab(tmp_path, saved).contract, 1)
    env.task.qpos[0, 2] = 0.02  # in the ground
    assert not env.step(torch.zeros(1, 12)).terminated.item()
    saved["scene"]["sensors"][0]["secondary"]["pattern"] = "torso"
    with pytest.raises(UsageError, match=r"termination touch.*illegal_contact.* has no subtree torso"):
        _ = mjlab(tmp_path, saved).task


@pytest.mark.parametrize("order", [None, quadruped.FILE_ORDER], ids=["all joints", "listed joints"])
def test_a_deploy_file_gives_each_joint_its_own_gains_and_pose(tmp_path, order):
    task = read_saved(tmp_path, files.deploy(order)).task
    names, pose = task.built.joints.names, list(map(files.pose_of, quadruped.ISAACLAB_ORDER))
    assert names == quadruped.ISAACLAB_ORDER
    assert [names[index] for index in task.built.joints.driven] == (order or names)
    assert task.built.motors.stiffness.tolist() == [16 + (name == "FR_hip_joint") for name in names]
    assert task.default_pose.tolist() == pytest.approx(pose)
    assert task.control()[0].tolist() == pytest.approx(pose)


def preset(name, robot):
    return RebuiltTask(*read_task(source_of(RunDescription("", "", {}, name)), str(robot), {}, {}), {})


@pytest.mark.parametrize(("name", "size"), [("go2", 48), ("a1", 235), ("anymal_c_flat", 48)])
def test_a_quadrupeds_preset_has_legged_gyms_sizes_and_scales(tmp_path, name, size):
    rebuilt = preset(name, quadruped.write(tmp_path, files.anymal_urdf() if "anymal" in name else None))
    observation = rebuilt.task.observe()[0]
    assert len(observation) == size
    assert observation[9:12] == pytest.approx(rebuilt.task.command[0] * torch.tensor([2, 2, 0.25]))
    assert rebuilt.task.built.joints.names == sorted(rebuilt.robot.joints, key=lambda joint: joint[:2])
    assert rebuilt.saved.sources["stiffness"] == "preset"


@pytest.mark.parametrize(("name", "knee"), [("g1", 150), ("h1", 200), ("h1_2", 300)])
def test_a_humanoids_preset_drives_only_the_legs_and_observes_a_phase(tmp_path, name, knee):
    text = files.mjcf(on_base='<body><joint name="elbow_joint"/><geom size="0.01"/></body>')
    for ours, theirs in zip(quadruped.PARTS, ("hip_pitch", "knee", "ankle_pitch")):
        text = text.replace(f"_{ours}_joint", f"_{theirs}_joint")
    task = preset(name, files.write_mjcf(tmp_path, text)).task
    assert task.observe().shape == (1, 47)
    assert task.observe()[0, -2:].tolist() == [0, 1]
    assert task.built.motors.stiffness[1] == knee


def test_a_preset_on_another_robot_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"No joint of quadruped\.urdf has a motor.*Dropped"):
        _ = preset("g1", quadruped.write(tmp_path)).task


@pytest.mark.parametrize("saved", [runs.isaaclab_env, files.mjlab_env, files.deploy])
def test_a_task_file_gives_back_the_contract_that_it_was_written_from(tmp_path, saved):
    changes = {"target_high": float("inf"), "armature": 1e-5, "damping": {".*hip.*": 1, "FL.*": 2}}
    rebuilt = read_saved(tmp_path, saved(), changes, files.write_mjcf(tmp_path))
    (tmp_path / "task.yaml").write_bytes(encode(rebuilt.reading))
    again = read_file(tmp_path / "task.yaml", rebuilt.robot.path)
    assert digest(again.contract) == digest(rebuilt.contract)
    sources = yaml.safe_load(encode(rebuilt.reading))["sources"]
    assert [sources[key] for key in ("damping", "stiffness", "terrain")] == ["set", "read", "assumed"]


def test_a_change_keeps_what_it_does_not_name(tmp_path):
    changes = {"stiffness": {"FL.*": 5}, "commands.x": [0, 1], "observations.base_lin_vel": None, "motor": "ideal"}
    rebuilt = isaaclab(tmp_path, {MOTOR + "joint_names_expr": ["F.*"]}, changes=changes)
    assert rebuilt.task.built.motors.stiffness.tolist() == [5, 16] * 3
    assert (rebuilt.contract.commands.x, rebuilt.contract.commands.y) == ((0, 1), (-0.4, 0.4))
    assert rebuilt.task.observation_manager.layout()[0][0] == "base_ang_vel"


def places_in(tree):
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield tree, key
        if isinstance(value, (dict, list)):
            yield from places_in(value)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["isaaclab", "mjlab", "deploy", "task file"])
@settings(max_examples=60)
@given(st.randoms(use_true_random=False, note_method_calls=True))
def test_a_damaged_file_gives_a_task_that_steps_or_a_message(tmp_path_factory, kind, random):
    folder = tmp_path_factory.getbasetemp() / "damaged"
    robot = folder / "quadruped.xml" if folder.exists() else files.write_mjcf(folder)
    saved = {"mjlab": files.mjlab_env, "deploy": files.deploy}.get(kind, runs.isaaclab_env)()
    saved = as_tree(read_saved(folder, saved, robot=robot).contract) if kind == "task file" else saved
    parent, key = random.choice(list(places_in(saved)))
    parent[key] = random.choice([None, "word", "(", -1, 0, float("nan"), [], [1], {}, {"a": 1}, True])
    try:
        env = env_of(read_saved(folder, saved, robot=robot).contract, 1)
    except UsageError as error:
        message = str(error)
    else:
        assert env.step(torch.zeros_like(env.task.actions)).observation.isfinite().all()
        return
    assert len(message.split()) > 5
