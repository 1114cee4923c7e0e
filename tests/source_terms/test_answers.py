"""The stand-in for a project's env answers as the standard terms and plain MuJoCo do."""

import itertools

import mujoco
import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from isaac_eval.tasks.rebuilt.source.lab_math import LabMath
from tests.robots import files, quadruped, runs
from tests.source_terms.runs import LAB_3, SENSORS, by_term, env_for, own, rebuilt, stumble

TILTED = {"reset": {"pose": {"roll": [-0.4, 0.4], "pitch": [-0.4, 0.4], "z": [0.1, 0.1]}}}
FEET = runs.entity("contact_forces", body_names=".*_foot")
MJLAB = "mjlab.envs.mdp.observations"


def readings(**paths):
    return {name: own("reading", path=path) for name, path in paths.items()}


def close(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(np.ravel(actual), np.ravel(expected), atol=tolerance)


@pytest.mark.parametrize(
    ("version", "from_zero"), [({}, True), ({"sim.create_stage_in_memory": False}, False), (LAB_3, False)]
)
def test_a_projects_terms_equal_the_standard_ones_in_each_version(tmp_path, version, from_zero):
    knees = runs.entity(joint_names=[".*_calf_joint", "FR_hip_joint"], preserve_order=True)
    pairs = {
        "gravity": (own("gravity"), {"term": "projected_gravity"}),
        "clock": (own("clock"), {"term": "gait_phase", "params": {"period": 0.8}}),
        "euler": (own("euler"), {"term": "base_euler", "params": {"from_zero": from_zero}}),
        "knees": (
            own("angles", asset_cfg=knees),
            {"term": "joint_pos_rel", "params": {"joints": knees["joint_names"]}},
        ),
        "speed": (own("reading", path="data.root_lin_vel_b" + ".torch" * (version is LAB_3)), {"term": "base_lin_vel"}),
        "told": (own("reading", path="env.command_manager.get_command('base_velocity')"), {"term": "command"}),
        "acted": (own("reading", path="env.action_manager.get_term('joint_pos').raw_actions"), {"term": "last_action"}),
        "torque": (own("reading", path="data.applied_torque"), {"term": "joint_effort"}),
    }
    changes = {**TILTED, "observations": {f"our_{name}": ours for name, (_, ours) in pairs.items()}}
    values = stumble(env_for(rebuilt(tmp_path, {name: pair[0] for name, pair in pairs.items()}, version, changes)))
    for name in pairs:
        close(values[name], values[f"our_{name}"])


def test_bodies_come_in_physxs_order_and_move_as_in_plain_mujoco(tmp_path):
    paths = readings(pose="data.body_link_pose_w", link="data.body_link_vel_w", centre="data.body_lin_vel_w")
    env = env_for(rebuilt(tmp_path, paths, changes=TILTED))
    values, model = stumble(env), env.task.model
    data, velocity = mujoco.MjData(model), np.empty(6)
    data.qpos, data.qvel = env.task.qpos[1], env.task.qvel[1]
    mujoco.mj_forward(model, data)
    for index, name in enumerate(["base", *(joint[: -len("_joint")] for joint in quadruped.ISAACLAB_ORDER)]):
        close(values["pose"][1].view(-1, 7)[index], [*data.body(name).xpos, *data.body(name).xquat])
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, model.body(name).id, velocity, 0)
        close(values["link"][1].view(-1, 6)[index], np.roll(velocity, 3))
        mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_BODY, model.body(name).id, velocity, 0)
        close(values["centre"][1].view(-1, 3)[index], velocity[3:])


def test_feet_that_the_model_fuses_carry_the_weight_and_time_their_flight(tmp_path):
    sensor = "env.scene['contact_forces']"
    feet = f"{sensor}.find_bodies('.*_foot')[0]"
    terms = {
        "forces": own("feet_forces", sensor_cfg=FEET),
        "calves": own("feet_forces", sensor_cfg={**FEET, "body_names": ".*_calf"}),
        **readings(
            flight=f"{sensor}.data.last_air_time[:, {feet}]",
            stance=f"{sensor}.data.current_contact_time[:, {feet}]",
            history=f"{sensor}.data.net_forces_w_history[:, :, {feet}]",
            specific="env.scene['imu'].data.lin_acc_b",
        ),
    }
    played = {}
    for period, steps in ((0.02, 30), (0.005, 120)):  # the second shows each physics step
        env = env_for(rebuilt(tmp_path, terms, SENSORS, {"stiffness": 60, "damping": 3, "control_period": period}), 1)
        played[period] = [by_term(env, env.step(torch.zeros(1, 12)).observation) for _ in range(steps)]
    values, forces = played[0.02][-1], torch.cat([each["forces"] for each in played[0.005]])
    close(values["forces"].view(4, 3).sum(0), [0, 0, quadruped.MASS * 9.81], 1.0)
    close(values["calves"], np.zeros(12))
    close(values["history"], forces[-3:].flip(0), 0.02)
    close(values["specific"], [0, 0, 9.81], 0.3)
    for foot, touches in enumerate((forces[:, 2::3] > 1).T.tolist()):
        *_, flight, stance = (len(list(run)) for _, run in itertools.groupby(touches))
        close([values["flight"][0, foot], values["stance"][0, foot]], [0.005 * (flight + 1), 0.005 * stance])


@pytest.mark.slow
def test_terms_from_the_source_read_the_same_on_warp(tmp_path):
    sensor = "env.scene['contact_forces'].data"
    paths = readings(
        stance=f"{sensor}.current_contact_time", bodies="data.body_pos_w", push="env.scene['imu'].data.lin_acc_b"
    )
    task = rebuilt(tmp_path, {"forces": own("feet_forces", sensor_cfg=FEET), **paths}, SENSORS, {"damping": 2})
    envs = [env_for(task, 1, warp=warp) for warp in (False, True)]
    threaded, warp = (by_term(env, [env.step(torch.zeros(1, 12)) for _ in range(25)][-1].observation) for env in envs)
    assert threaded["forces"].sum() > 50
    for name, tolerance in (("forces", 1.0), ("stance", 0.011), ("bodies", 2e-3), ("push", 0.3)):
        close(warp[name], threaded[name], tolerance)


def test_accelerations_and_earlier_actions_are_those_of_the_last_steps(tmp_path):
    paths = readings(gain="data.joint_acc", before="env.action_manager.prev_action")
    env = env_for(rebuilt(tmp_path, paths, changes={"control_period": 0.005}))
    first, second = (by_term(env, env.step(torch.full((3, 12), action)).observation) for action in (0.3, -0.2))
    close(second["gain"], (second["joint_vel_rel"] - first["joint_vel_rel"]) / 0.005, 1e-2)
    close(second["before"], first["last_action"])


def test_a_ray_caster_sees_rough_ground_as_the_standard_scan_does(tmp_path):
    scan = "env.scene['scanner'].data.pos_w[:, 2:] - env.scene['scanner'].data.ray_hits_w[..., 2] - 0.5"
    terms = {
        "theirs": own("reading", path=scan),
        "ours": runs.observation("height_scan", sensor_cfg=runs.entity("scanner")),
    }
    values = stumble(env_for(rebuilt(tmp_path, terms, SENSORS, {**TILTED, "terrain": "rough"})))
    close(values["theirs"], values["ours"])
    assert values["ours"].std(1).min() > 1e-3


def test_a_stock_term_of_an_imu_needs_no_source(tmp_path):
    terms = {"gyro": runs.observation("imu_ang_vel", asset_cfg=runs.entity("imu"))}
    values = stumble(env_for(rebuilt(tmp_path, terms, SENSORS, TILTED, source=())))
    close(values["gyro"], values["base_ang_vel"] * torch.tensor([-1, -1, 1]))


def test_mjlabs_sensors_and_sites_answer_as_plain_mujocos_do(tmp_path):
    sensors = '<accelerometer name="push" site="imu"/>'
    sensors += '<framezaxis name="up" objtype="body" objname="world" reftype="site" refname="imu"/>'
    text = files.mjcf().replace("</sensor>", f"{sensors}</sensor>")
    saved = files.mjlab_env()
    feet = {"mode": "subtree", "pattern": ".*_calf", "entity": "robot"}
    touch = {
        **saved["scene"]["sensors"][0],
        "name": "feet",
        "primary": feet,
        "reduce": "netforce",
        "track_air_time": True,
    }
    saved["scene"]["sensors"].append(touch)
    saved["observations"]["actor"]["terms"].update(
        readings(
            site="data.site_pos_w", force="env.scene['feet'].data.force", gyro="env.scene['robot/imu_ang_vel'].data"
        ),
        down={"func": f"{MJLAB}.projected_gravity_from_sensor", "params": {"sensor_name": "robot/up"}},
        touch={"func": "mjlab.tasks.velocity.mdp.observations.foot_contact", "params": {"sensor_name": "feet"}},
    )
    env = env_for(rebuilt(tmp_path, saved=saved, robot=files.write_mjcf(tmp_path, text), changes={"damping": 2}), 1)
    values = by_term(env, [env.step(torch.zeros(1, 12)) for _ in range(40)][-1].observation)
    model = mujoco.MjModel.from_xml_string(text)
    data = mujoco.MjData(model)
    data.qpos, data.qvel = env.task.qpos[0], env.task.qvel[0]
    mujoco.mj_forward(model, data)
    close(values["site"], data.site("imu").xpos)
    close(values["gyro"], data.sensor("imu_ang_vel").data)
    close(values["down"], -data.sensor("up").data)
    close(values["touch"], np.ones(4))
    close(values["force"].view(4, 3).sum(0)[2], -quadruped.MASS * 9.81, 2.0)


@pytest.mark.parametrize("order", ["wxyz", "xyzw"])
def test_the_quaternion_functions_equal_scipys(order):
    math, random = LabMath(order), np.random.default_rng(0)
    first, second = (Rotation.from_quat(random.normal(size=(64, 4))) for _ in range(2))
    vectors = torch.tensor(random.normal(size=(64, 3)))

    def quaternions(rotation):
        return torch.tensor(np.roll(rotation.as_quat(canonical=True), int(order == "wxyz"), -1))

    p, q, angles = quaternions(first), quaternions(second), torch.tensor(first.as_euler("xyz"))
    close(math.quat_unique(math.quat_mul(p, q)), quaternions(first * second))
    close(math.quat_apply(p, vectors), first.apply(vectors))
    close(math.quat_apply_inverse(p, vectors), first.inv().apply(vectors))
    close(math.matrix_from_quat(p), first.as_matrix())
    close(math.quat_unique(math.quat_from_matrix(torch.tensor(first.as_matrix()))), p)
    close(torch.stack(math.euler_xyz_from_quat(p), 1), angles)
    close(math.quat_unique(math.quat_from_euler_xyz(*angles.T)), p)
    close(math.matrix_from_euler(angles, "XYZ"), Rotation.from_euler("XYZ", angles).as_matrix())
    close(math.quat_unique(math.yaw_quat(p)), quaternions(Rotation.from_euler("z", angles[:, 2:])))
    close(math.quat_box_minus(p, q), (first * second.inv()).as_rotvec())
    close(math.skew_symmetric_matrix(vectors) @ angles.unsqueeze(2), np.cross(vectors, angles))
    close(math.subtract_frame_transforms(vectors, p, angles, q)[0], first.inv().apply(angles - vectors))
