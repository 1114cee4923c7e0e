"""mjlab's own velocity tasks and robots, against the tasks that are rebuilt from their env.yaml."""

import dataclasses

import mujoco
import numpy as np
import pytest
import torch
from mjlab.actuator import DcMotorActuatorCfg
from mjlab.asset_zoo.robots.unitree_g1.g1_constants import G1_XML
from mjlab.asset_zoo.robots.unitree_go1.go1_constants import GO1_XML
from mjlab.envs import ManagerBasedRlEnv, mdp
from mjlab.managers import ObservationTermCfg, SceneEntityCfg, TerminationTermCfg
from mjlab.tasks.registry import list_tasks, load_env_cfg
from mjlab.utils.os import dump_yaml

from tests.mjlab.shared import as_arrays, state_of
from tests.robots.peer import SLOPE, ask, assert_same, replayed
from tests.source_terms.readings import reading

pytestmark = pytest.mark.slow

ENVS, STEPS, TILT = 6, 8, 0.45
ROBOTS = {"Go1": GO1_XML, "G1": G1_XML}
# What a project's own terms might read. Ours are run from the source.
READINGS = {
    "root": "torch.cat((data.root_link_pose_w, data.root_com_pose_w[:, :3], data.root_com_vel_w), 1)",
    "local": "torch.cat((data.root_com_lin_vel_b, data.projected_gravity_b, data.heading_w[:, None]), 1)",
    "bodies": "torch.cat((data.body_link_pos_w, math.matrix_from_quat(data.body_link_quat_w).flatten(2)), 2)",
    "body_speeds": "torch.cat((data.body_link_vel_w, data.body_com_lin_vel_w), 2) / 10",
    "sites": "torch.cat((data.site_pos_w, data.site_lin_vel_w / 10), 2)",
    "limits": "data.soft_joint_pos_limits",
    "euler": "torch.stack(math.euler_xyz_from_quat(data.root_link_quat_w), 1)",
    "action": "env.action_manager.get_term('joint_pos').raw_action",
    "gyro": "env.scene['robot/imu_ang_vel'].data",
    "rays": "torch.cat((env.scene['terrain_scan'].data.hit_pos_w, env.scene['terrain_scan'].data.normals_w), 2)",
    "feet": "env.scene['foot_height_scan'].data.heights",
}


def tilt_the_ground(spec):
    normal, quaternion = np.array([-SLOPE[0], -SLOPE[1], 1.0]), np.empty(4)
    mujoco.mju_quatZ2Vec(quaternion, normal)
    next(geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE).quat = quaternion


def settings(robot):
    cfg = load_env_cfg(f"Mjlab-Velocity-Rough-Unitree-{robot}")
    group, entity = cfg.observations["actor"], cfg.scene.entities["robot"]
    cfg.seed, cfg.scene.num_envs, cfg.scene.spec_fn, cfg.rewards, cfg.curriculum = 0, ENVS, tilt_the_ground, {}, {}
    cfg.scene.terrain.terrain_type, cfg.scene.terrain.terrain_generator = "plane", None
    cfg.events = {name: event for name, event in cfg.events.items() if event.mode == "reset"}
    cfg.events["reset_base"].params["pose_range"].update(z=(0.8, 0.9), roll=(-0.5, 0.5), pitch=(-0.5, 0.5))
    cfg.terminations = {"tilt": TerminationTermCfg(func=mdp.bad_orientation, params={"limit_angle": TILT})}
    cfg.commands["twist"].rel_heading_envs, cfg.commands["twist"].resampling_time_range = 0.6, (0.06, 0.06)
    cfg.actions["joint_pos"].clip = {".*(thigh|knee)_joint": (0.5, 1.0)}
    group.enable_corruption, terms = False, group.terms
    terms["base_ang_vel"].scale, terms["joint_vel"].clip, terms["joint_vel"].scale = (0.2, 0.3, 0.4), (-3, 5), 0.05
    terms["plain_velocity"] = ObservationTermCfg(func=mdp.base_lin_vel)
    terms["plain_turning"] = ObservationTermCfg(func=mdp.base_ang_vel)
    for name, keeps in (("listed", True), ("sorted", False)):
        joints = SceneEntityCfg("robot", joint_names=(".*(calf|knee)_joint", ".*hip.*"), preserve_order=keeps)
        terms[name] = ObservationTermCfg(func=mdp.joint_pos_rel, params={"asset_cfg": joints})
    for name, path in READINGS.items():
        terms[f"own_{name}"] = ObservationTermCfg(func=reading, params={"path": path, "tool": "mjlab"})
    if robot == "G1":
        group.history_length = 3
    else:
        terms["joint_pos"].history_length = 4
        terms["projected_gravity"].delay_min_lag = terms["projected_gravity"].delay_max_lag = 2
        gains = {"stiffness": 25.0, "damping": 0.5, "armature": 0.01}
        limits = {"effort_limit": 6.0, "saturation_effort": 9.0, "velocity_limit": 12.0}
        entity.articulation.actuators = (DcMotorActuatorCfg(target_names_expr=(".*_joint",), **gains, **limits),)
    return cfg


def record(env, observation):
    data, command = env.scene["robot"].data, env.command_manager.get_term("twist")
    env.scene.write_data_to_sim()  # the torques for this state, and not for the last substep's
    env.sim.forward()
    values = {
        **state_of(env, observation),
        "command": command.command,
        "heading": command.heading_target,
        "turns": command.is_heading_env & ~command.is_standing_env,
        "target": data.joint_pos_target,
        "torque": data.qfrc_actuator,
        "ended": mdp.bad_orientation(env, TILT),
    }
    return as_arrays(values)


@pytest.fixture(scope="module", params=ROBOTS)
def both(request, tmp_path_factory):
    path, cfg = tmp_path_factory.mktemp(request.param) / "env.yaml", settings(request.param)
    env = ManagerBasedRlEnv(cfg, device="cpu")
    try:
        dump_yaml(path, dataclasses.asdict(cfg))  # once the env is built, as its train script does
        env.termination_manager.get_term_cfg("tilt").params["limit_angle"] = 4.0  # so that no episode restarts
        names = list(env.scene["robot"].joint_names)
        steps = [record(env, env.reset()[0])]
        steps += [record(env, env.step(torch.randn(ENVS, len(names)))[0]) for _ in range(STEPS)]
    finally:
        env.close()
    theirs, ours = replayed(path, ROBOTS[request.param], names, steps)
    return {**theirs, "joint_names": names}, ours


def test_the_joints_come_in_the_same_order(both):
    assert both[1]["joint_names"].tolist() == both[0]["joint_names"]


def test_every_observation_is_the_same(both):
    differs = np.abs(both[0]["observation"] - both[1]["observation"]).max((0, 1)) > 1e-4
    assert {name.split()[0] for name in both[1]["observation_names"][differs]} == set()
    assert_same(*both, "observation", 1e-4)


def test_commands_turn_to_their_heading_alike(both):
    assert 0 < both[0]["turns"].mean() < 1
    assert_same(*both, "command", 1e-5)


@pytest.mark.parametrize(("key", "tolerance"), [("target", 1e-5), ("torque", 1e-3), ("ended", 0)])
def test_steps_give_the_same_targets_torques_and_ends(both, key, tolerance):
    assert_same(*({key: side[key][1:]} for side in both), key, tolerance)


def test_every_stock_velocity_task_is_read_a_tracking_one_asks_for_its_motion_and_every_other_task_is_refused(tmp_path):
    tasks, pairs = list_tasks(), []
    for task in tasks:
        dump_yaml(tmp_path / f"{task}.yaml", dataclasses.asdict(load_env_cfg(task)))
        pairs += [tmp_path / f"{task}.yaml", GO1_XML if "Go1" in task else G1_XML]
    answers = dict(zip(tasks, ask("read", *pairs)))
    read = {task.removeprefix("Mjlab-Velocity-"): each["sizes"] for task, each in answers.items() if "sizes" in each}
    assert read == {
        "Flat-Unitree-Go1": [48, 12],
        "Rough-Unitree-Go1": [48 + 187, 12],
        "Flat-Unitree-G1": [99, 29],
        "Rough-Unitree-G1": [99 + 187, 29],
    }
    for task in tasks:
        refusal = "motion=FILE" if "Tracking" in task else "describes no velocity task"
        assert "Velocity" in task or refusal in answers[task]["refused"], answers[task]
    go1 = answers["Mjlab-Velocity-Rough-Unitree-Go1"]
    assert go1["friction"] == 0.9
    assert go1["terminations"][0]["params"]["bodies"] == [f"{leg}_thigh" for leg in ("FR", "FL", "RR", "RL")]
    assert [patch["kind"] for patch in go1["saved_terrain"] if patch["kind"] in ("flat", "stairs", "slope")]
