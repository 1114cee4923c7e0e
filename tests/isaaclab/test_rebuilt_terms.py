"""Isaac Lab's Go2 task on the tests' quadruped, against the task that is rebuilt from its env.yaml."""

import re

import numpy as np
import pytest
import torch
import trimesh
from isaaclab.envs import ManagerBasedRLEnv, mdp
from isaaclab.managers import ObservationTermCfg, SceneEntityCfg, TerminationTermCfg
from isaaclab.terrains import SubTerrainBaseCfg, TerrainGeneratorCfg
from isaaclab.utils.io import dump_yaml
from isaaclab_tasks.utils import parse_env_cfg

from tests.isaaclab.quadruped_usd import write_usd
from tests.robots import quadruped
from tests.robots.peer import SLOPE, assert_same, replayed
from tests.source_terms.readings import reading

pytestmark = pytest.mark.slow

ENVS, STEPS, SIDE = 6, 8, 8.0
TILT = 0.45
# The file, the joints' names and the links' names each put the legs in another order.
URDF = re.sub(r'(link(?: name)?=")FL_', r"\1Z_", quadruped.urdf())
# What a project's own terms might read. Ours are run from the source.
READINGS = {
    "root": "torch.cat((data.root_state_w.torch, data.root_link_lin_vel_b.torch, data.heading_w.torch[:, None]), 1)",
    "gravity": "math.quat_apply_inverse(data.root_quat_w.torch, data.GRAVITY_VEC_W.torch)",
    "euler": "torch.stack(math.euler_xyz_from_quat(data.root_quat_w.torch), 1)",
    "bodies": "data.body_pose_w.torch[:, env.scene['robot'].find_bodies(['base', '.*_(thigh|calf)'])[0], :3]",
    "body_speeds": "data.body_link_vel_w.torch[:, env.scene['robot'].find_bodies('.*_calf')[0]] / 10",
    "limits": "data.soft_joint_pos_limits",
    "action": "env.action_manager.get_term('joint_pos').raw_actions",
    "rays": "env.scene['height_scanner'].data.ray_hits_w",
}


def slope(difficulty, cfg):
    slab, centre = trimesh.creation.box((SIDE, SIDE, 1.0)), np.array([SIDE / 2, SIDE / 2, 0.0])
    slab.vertices[:, 2] += slab.vertices[:, :2] @ SLOPE - 0.5
    return [slab.apply_translation(centre)], centre


def settings(usd, history_order, joint_ordering):
    cfg = parse_env_cfg("Isaac-Velocity-Rough-UnitreeGo2", device="cpu", num_envs=ENVS)
    robot, terrain, group = cfg.scene.robot, cfg.scene.terrain, cfg.observations.policy
    cfg.sim.use_newton_actuators = False  # so that its DC motor can be asked for a torque
    cfg.rewards = cfg.curriculum = cfg.scene.sky_light = terrain.visual_material = None
    cfg.events.base_com = cfg.events.add_base_mass = None
    terrain.terrain_generator = TerrainGeneratorCfg(
        size=(SIDE, SIDE), sub_terrains={"tilted": SubTerrainBaseCfg(function=slope)}
    )
    robot.spawn.usd_path, robot.init_state.pos, robot.joint_ordering = str(usd), (0.0, 0.0, 0.9), joint_ordering
    robot.actuators["base_legs"].saturation_effort = 9.0
    robot.actuators["base_legs"].actuator_effort_limit = {".*_hip_joint": 4.0, ".*_(thigh|calf)_joint": 6.0}
    cfg.events.reset_base.params["pose_range"].update(roll=(-0.5, 0.5), pitch=(-0.5, 0.5))
    command = cfg.commands.base_velocity
    command.debug_vis, command.rel_heading_envs, command.resampling_time_range = False, 0.6, (0.06, 0.06)
    cfg.actions.joint_pos.scale = {".*_hip_joint": 0.2, ".*_calf_joint": 0.4}
    cfg.actions.joint_pos.clip = {".*_thigh_joint": (0.5, 1.3)}
    cfg.scene.height_scanner.offset.pos = (0.2, -0.1, 20.0)
    group.enable_corruption = False
    group.base_ang_vel.scale, group.joint_vel.clip, group.joint_vel.scale = (0.2, 0.3, 0.4), (-3.0, 5.0), 0.05
    group.world_velocity = ObservationTermCfg(func=mdp.root_lin_vel_w)
    group.world_turning = ObservationTermCfg(func=mdp.root_ang_vel_w)
    some = [".*_calf_joint", "RR_hip_joint", "FL_hip_joint"]
    for name, keeps in (("listed", True), ("sorted", False)):
        joints = SceneEntityCfg("robot", joint_names=some, preserve_order=keeps)
        setattr(group, name, ObservationTermCfg(func=mdp.joint_pos, params={"asset_cfg": joints}))
    for name, path in READINGS.items():
        setattr(group, f"own_{name}", ObservationTermCfg(func=reading, params={"path": path, "tool": "isaaclab"}))
    group.within_limits = ObservationTermCfg(func=mdp.joint_pos_limit_normalized)
    group.base_rotation = ObservationTermCfg(func=mdp.root_quat_w, params={"make_quat_unique": True})
    if history_order == "time":
        group.history_length, group.history_order = 3, "time"
        cfg.actions.joint_pos.joint_names = [".*_calf_joint", "R.*_(hip|thigh)_joint", "F.*_(hip|thigh)_joint"]
        cfg.actions.joint_pos.preserve_order = True
    else:
        group.joint_pos.history_length, group.actions.history_length = 4, 2
        group.projected_gravity.delay_min_lag = group.projected_gravity.delay_max_lag = 2
    cfg.terminations.tilt = TerminationTermCfg(func=mdp.bad_orientation, params={"limit_angle": TILT})
    return cfg


def record(env, observation):
    robot, command = env.scene["robot"], env.command_manager.get_term("base_velocity")
    data, action, motor = robot.data, env.action_manager.get_term("joint_pos"), robot.actuators["base_legs"]
    target = torch.zeros_like(data.joint_pos.torch)
    target[:, action._joint_ids] = action.processed_actions
    wanted = motor.stiffness * (target - data.joint_pos.torch) - motor.damping * data.joint_vel.torch
    values = {
        "position": data.root_link_pos_w.torch,
        "wxyz": data.root_link_quat_w.torch.roll(1, 1),
        "linear": data.root_link_lin_vel_w.torch,
        "angular": data.root_link_ang_vel_w.torch,
        "joint_pos": data.joint_pos.torch,
        "joint_vel": data.joint_vel.torch,
        "action": env.action_manager.action,
        "command": command.command,
        "heading": command.heading_target,
        "turns": command.is_heading_env & ~command.is_standing_env,
        "observation": observation["policy"],
        "target": target,
        "wanted": wanted,
        "torque": motor._clip_effort(wanted, data.joint_vel.torch),
        "ended": mdp.bad_orientation(env, TILT),
    }
    return {key: value.numpy().copy() for key, value in values.items()}


@pytest.fixture(scope="module", params=[("term", None), ("time", "physx")], ids=["by term", "by time"])
def both(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quadruped")
    cfg = settings(write_usd(folder / "quadruped.usda", URDF), *request.param)
    cfg.seed = 0
    env = ManagerBasedRLEnv(cfg)
    try:
        dump_yaml(str(folder / "env.yaml"), cfg)  # once the env is built, as its train scripts do
        env.termination_manager.get_term_cfg("tilt").params["limit_angle"] = 4.0  # so that no episode restarts
        env.reset()
        env.command_manager.compute(0.0)  # a first reset leaves the yaw rate that was drawn in place of the heading's
        env.observation_manager.reset()
        steps = [record(env, env.observation_manager.compute(update_history=True))]
        steps += [record(env, env.step(torch.randn(ENVS, 12))[0]) for _ in range(STEPS)]
        names = list(env.scene["robot"].joint_names)
    finally:
        env.close()
    theirs, ours = replayed(folder / "env.yaml", quadruped.write(folder, URDF), names, steps)
    return {**theirs, "joint_names": names}, ours


def after_the_reset(both, key):
    return [{key: side[key][1:]} for side in both]


def test_the_joints_come_in_the_same_order(both):
    assert both[1]["joint_names"].tolist() == both[0]["joint_names"]


def test_every_observation_is_the_same(both):
    differs = np.abs(both[0]["observation"] - both[1]["observation"]).max((0, 1)) > 1e-4
    assert {name.split()[0] for name in both[1]["observation_names"][differs]} == set()
    assert_same(*both, "observation", 1e-4)


def test_commands_turn_to_their_heading_alike(both):
    assert 0 < both[0]["turns"].mean() < 1
    assert_same(*both, "command", 1e-5)


def test_actions_give_the_same_targets(both):
    assert_same(*after_the_reset(both, "target"), "target", 1e-5)


def test_the_dc_motor_gives_the_same_torques(both):
    torque = both[0]["torque"][1:]
    on_the_slope = (torque != both[0]["wanted"][1:]) & ~np.isin(np.abs(torque), (4.0, 6.0))
    assert on_the_slope.any()
    assert_same(*after_the_reset(both, "torque"), "torque", 1e-3)


def test_the_same_tilts_end_an_episode(both):
    assert_same(*after_the_reset(both, "ended"), "ended", 0)
