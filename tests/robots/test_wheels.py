"""Velocity and effort actions beside position ones."""

import pytest
import torch

import isaac_eval
from isaac_eval.errors import UsageError
from isaac_eval.outputs.report import survival
from isaac_eval.robustness.mistakes import repairs
from isaac_eval.tasks.rebuilt.changes import changed
from isaac_eval.tasks.rebuilt.deployment import deployment
from tests.robots import files, wheeled
from tests.robots.building import env_of, read_file, read_saved
from tests.support import SHARED_RUNS, needs_shared_runs

ALOFT = {"gravity": [0, 0, 0], "reset.height": 2.0}
DEFAULT = {"use_default_offset": True}
HALF = torch.tensor([[0.0] * 12 + [0.5] * 4] * 3)


def read(folder, saved=None, changes=None):
    return read_saved(folder, saved or wheeled.isaaclab_env(), changes, wheeled.write(folder))


def after(rebuilt, steps, actions=HALF, warp=False):
    """The env, and its wheels' targets, velocities and torques."""
    env = env_of(rebuilt.contract, warp=warp)
    for _ in range(steps):
        env.step(actions)
    return env, env.joint_readings()[0][:, env.task.is_wheel]


@pytest.mark.parametrize(
    ("saved", "changes"),
    [
        (wheeled.isaaclab_env(**DEFAULT), {}),
        (wheeled.isaaclab_env(), {"motor": "dc", "velocity_limit": 30, "effort_limit": 5}),
        (wheeled.isaaclab_env(), {"joint_speed_limit": 30, "delay_ms": 10}),
        (wheeled.isaaclab_env(scale=4.0, offset=3.0, use_default_offset=False), {}),
        (wheeled.isaaclab_env(scale=40.0, clip={".*": (-5.0, 5.0)}), {}),
        (wheeled.mjlab_env({"damping": 2.0}, **DEFAULT), {}),
    ],
    ids=["implicit", "dc", "with a brake", "with an offset", "clipped", "mjlab"],
)
def test_an_action_of_a_half_turns_a_wheel_at_half_its_scale(tmp_path, saved, changes):
    _, (targets, velocities, _) = after(read(tmp_path, saved, {**ALOFT, **changes}), 15)
    assert targets.tolist() == [5] * 4
    assert velocities.tolist() == pytest.approx([5] * 4, abs=0.05)


def test_a_speed_limit_does_not_kick_a_wheel_that_has_no_armature(tmp_path):
    changes = {"joint_speed_limit": 8, "armature": 0, "motor": "implicit", "damping": {wheeled.WHEELS: 2.0}}
    env, random = env_of(read(tmp_path, changes=changes).contract), torch.Generator().manual_seed(0)
    fastest = 0.0
    for _ in range(40):
        env.step(torch.randn(3, 16, generator=random) * torch.tensor([0.5] * 12 + [3.0] * 4))
        fastest = max(fastest, env.task.qvel[:, 6:].abs().max().item())
    assert 8 < fastest < 16
    assert "can pass joint_speed_limit in one physics step" in " ".join(env.task.built.notes)
    assert deployment(env.task)["armature"] == [0] * 16


@needs_shared_runs
def test_the_wheels_of_a_run_of_mjlab_turn_at_half_their_scale():
    case = SHARED_RUNS.parent / "cases" / "mjlab_wheels"
    _, (_, velocities, _) = after(read_file(case / "run/params/env.yaml", case / "robot.urdf", ALOFT), 15)
    assert velocities.tolist() == pytest.approx([5] * 4, abs=0.02)


@pytest.mark.parametrize("warp", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_wheels_roll_the_robot_at_their_rims_speed(tmp_path, warp):
    stiff = {"reset.pose.yaw": [0, 0], "stiffness": {wheeled.LEGS: 100}, "damping": {wheeled.LEGS: 4}}
    env, _ = after(read(tmp_path, changes=stiff), 50, warp=warp)
    assert env.task.qvel[0, 0].item() == pytest.approx(5 * wheeled.RADIUS, rel=0.1)


def test_a_users_motor_can_drive_a_wheel(tmp_path):
    isaac_eval.register_term("motor", "Mine", lambda motor: motor.pd_torque)
    _, (_, velocities, _) = after(read(tmp_path, changes={**ALOFT, "motor": "Mine"}), 15)
    assert velocities.tolist() == pytest.approx([5] * 4, abs=0.05)


@pytest.mark.parametrize(
    ("saved", "torque"),
    [
        (wheeled.isaaclab_env("JointEffortAction", scale=2.0, offset=0.25), 1.25),
        (wheeled.mjlab_env({"effort_limit": 20.0, "gear": 0.2}), 1.0),
        (wheeled.mjlab_env({"effort_limit": 3.0, "gear": -0.2}), -0.6),
        (wheeled.mjlab_env({"stiffness": 0.0, "damping": 0.0}, scale=1.0), 0.5),
        (wheeled.mjlab_env({"stiffness": 1.0, "damping": 0.1}, "torques", scale=1.0), 0.5),
    ],
    ids=["Isaac Lab", "geared", "at its limit", "no gains", "by its name"],
)
def test_an_effort_is_the_torque_of_a_joint_at_rest(tmp_path, saved, torque):
    env, _ = after(read(tmp_path, saved, {**ALOFT, "control_period": 0.005}), 1)
    wheels = [env.joint_names.index(name) for name in wheeled.WHEEL_NAMES]
    assert env.task.joint_torque[0, wheels].tolist() == pytest.approx([torque] * 4)


def test_an_mjcfs_own_motor_has_its_gear(tmp_path):
    saved = files.mjlab_env()
    saved["scene"]["entities"]["robot"]["articulation"]["actuators"] = [{"target_names_expr": [".*"]}]
    saved["actions"] = {"legs": {"actuator_names": [".*"], "scale": 2.0, "offset": 0.0}}
    robot = files.write_mjcf(tmp_path, files.mjcf().replace("<motor ", '<motor gear="3" '))
    contract = read_saved(tmp_path, saved, robot=robot).contract
    assert (contract.action, contract.action_scale, contract.stiffness, contract.damping) == ("effort", 6, 0, 0)


@pytest.mark.parametrize(("target", "delay"), [("position", 0), (["position", "velocity"], 10)])
def test_mjlab_delays_only_the_targets_that_it_names(tmp_path, target, delay):
    late = {"damping": 2.0, "delay_min_lag": 2, "delay_max_lag": 2, "delay_target": target}
    assert set(read(tmp_path, wheeled.mjlab_env(late, **DEFAULT)).contract.delay_ms.values()) == {delay}


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (wheeled.isaaclab_env(joint_names=[".*"]), "position and velocity on one joint"),
        (wheeled.isaaclab_env("RelativeJointPositionAction"), "RelativeJointPositionAction"),
        (wheeled.mjlab_env({"stiffness": 1.0, "damping": 0.1}, "relative"), "action is relative"),
        (wheeled.mjlab_env({"effort_limit": 3.0, "gear": 1.0}, **DEFAULT), "do not all follow one kind"),
    ],
)
def test_an_action_that_cannot_be_played_is_refused(tmp_path, saved, message):
    with pytest.raises(UsageError, match=message):
        _ = read(tmp_path, saved).task


def test_an_export_says_which_actions_are_velocities(tmp_path):
    exported = deployment(read(tmp_path, changes={"default_pose": {wheeled.WHEELS: 0.3}}).task)
    assert exported["action"] == ["position"] * 12 + ["velocity"] * 4
    assert (exported["action_scale"][12:], exported["action_offset"][12:]) == ([10] * 4, [0] * 4)


def test_a_wheels_angle_costs_no_reward_for_the_pose(tmp_path):
    env = env_of(read(tmp_path, changes={**ALOFT, "rewards": {"pose": 1.0}}).contract)
    env.task.qpos[:, env.task.position_columns[env.task.is_wheel]] = 100.0
    assert env.step(0 * HALF).terms["pose"].max() < 1e-6


@pytest.mark.parametrize(
    "mistake",
    [
        {"action": "position", "stiffness": {wheeled.WHEELS: 16}},
        {"action_scale": {wheeled.WHEELS: 0.7}},
        {"action_scale": {wheeled.WHEELS: -10}},
        {"damping": {wheeled.WHEELS: 0.125}},
        {"stiffness": {wheeled.WHEELS: 16}},
    ],
)
def test_diagnose_has_a_repair_for_a_mistake_in_the_wheels_alone(tmp_path, mistake):
    right, wrong = deployment(read(tmp_path).task), read(tmp_path, changes=mistake)
    own = [each.changes for each in repairs(wrong.task, wrong.contract, None) if "FL_foot_joint" in str(each.changes)]
    keys = ("action_scale", "stiffness", "damping")
    wanted = [dict(zip(right["action_joints" if key == "action_scale" else "joint_names"], right[key])) for key in keys]
    joints = type(wrong.task.built.joints)
    repaired = (
        joints(changed(wrong.contract, each, wrong.robot), wrong.robot) for each in own if set(each) & {*mistake}
    )
    assert any([*map(each.named, keys)] == wanted and "velocity" in each.kinds_of_action for each in repaired)


def test_the_report_draws_wheels_apart_from_legs():
    rows = {"targets": [[5.0], [0.1], [0.3]], "positions": [[1.0], [0.0], [0.0]], "torques": [[0.0]] * 3}
    traces = {"joints": ["wheel", "hip", "knee"], "seconds": [0.0], **rows}
    assert survival.joint_groups(traces) == [[0, 2, 1]]  # as earlier releases stored them
    traces["actions"] = ["velocity", "position", "position"]
    assert survival.joint_groups(traces) == [[2, 1], [0]]
    assert "velocities" in survival.joint_charts(traces, [0])[0].__html__()
