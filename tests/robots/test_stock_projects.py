"""robot_lab's stock terms, gait clocks and the base's rotation, each against a plain computation."""

import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

import isaac_eval
from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.mdp import terms
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.trees import merge, nest
from tests.robots import quadruped, runs
from tests.robots.building import env_of, read_saved

ROBOT_LAB = "robot_lab.tasks.manager_based.locomotion.velocity.mdp"
CALVES = [name for name in quadruped.FILE_ORDER if "calf" in name]
OTHERS = [name for name in quadruped.FILE_ORDER if name not in CALVES]


def edited(folder, edits, changes=None):
    return read_saved(folder, merge(runs.isaaclab_env(), nest(edits)), changes)


def without_wheels(columns):
    params = {
        "asset_cfg": runs.entity(joint_names=columns, preserve_order=True),
        "wheel_asset_cfg": runs.entity(joint_names=CALVES),
    }
    function = f"{ROBOT_LAB}.observations:joint_pos_rel_without_wheel"
    return {"observations.policy.joint_pos_rel": {"func": function, "params": params}}


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """Robots at any rotation and time. The first stands still, and the second is told to creep."""
    task = env_of(edited(tmp_path_factory.mktemp("robot"), {}).contract, 32).task
    random = torch.Generator().manual_seed(0)
    task.qpos[:, 3:7] = torch.nn.functional.normalize(torch.randn(32, 4, generator=random))
    task.episode_steps.copy_(torch.randint(1000, (32,), generator=random))
    task.command.copy_(torch.tensor([[0, 0, 0], [0.05, 0, 0.05], *[[0, 0, 0.2]] * 30]))
    return task


def test_euler_angles_and_quaternions_equal_scipys(task):
    robot = RobotState(task)
    rotation = Rotation.from_quat(task.qpos[:, [4, 5, 6, 3]].numpy())
    angles = rotation.as_euler("xyz")
    np.testing.assert_allclose(terms.base_euler(robot), angles, atol=1e-4)
    from_zero = terms.base_euler(robot, ["pitch", "roll"], from_zero=True)
    np.testing.assert_allclose(from_zero, angles[:, [1, 0]] % (2 * math.pi), atol=1e-4)
    np.testing.assert_allclose(terms.base_quaternion(robot, "xyzw", True), rotation.as_quat(canonical=True), atol=1e-6)
    assert torch.equal(terms.base_quaternion(robot), task.qpos[:, 3:7])


@pytest.mark.parametrize(
    ("waves", "columns"),
    [("sin_cos", "s0 c0 s1 c1"), ("cos_sin", "c0 s0 c1 s1"), ("sines_first", "s0 s1 c0 c1"), ("sin", "s0 s1")],
)
@pytest.mark.parametrize("at_standstill", ["zero", "start"])
def test_gait_clocks_have_their_offsets_and_rest_at_a_standstill(task, waves, columns, at_standstill):
    offsets, expected = [0.0, 0.3], []
    for env, steps in enumerate(task.episode_steps.tolist()):
        rests = env < 2
        angles = [2 * math.pi * ((0 if rests else steps * 0.02 / 0.7) + offset) for offset in offsets]
        row = [(math.sin if wave == "s" else math.cos)(angles[int(clock)]) for wave, clock in columns.split()]
        expected.append([0.0] * len(row) if rests and at_standstill == "zero" else row)
    value = terms.gait_phase(RobotState(task), 0.7, offsets, waves, 0.1, at_standstill)
    np.testing.assert_allclose(value, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("term", "params", "message"),
    [
        ("gait_phase", {"period": 0}, "period above 0"),
        ("gait_phase", {"period": 1, "waves": "square"}, "sin_cos, cos_sin"),
        ("base_euler", {"axes": ["x"]}, "roll, pitch, yaw"),
        ("base_quaternion", {"order": "zyxw"}, "wxyz or xyzw"),
    ],
)
def test_a_mistaken_parameter_is_refused(task, term, params, message):
    with pytest.raises(UsageError, match=message):
        terms.OBSERVATIONS[term](RobotState(task), **params)


@pytest.mark.parametrize(("sim", "order"), [({}, "wxyz"), ({"sim.physics": {}}, "xyzw")])
def test_isaac_labs_quaternion_has_the_order_of_its_version(tmp_path, sim, order):
    saved = {"observations.policy.turn": runs.observation("root_quat_w", make_quat_unique=True), **sim}
    term = edited(tmp_path, saved).contract.observations[-1]
    assert (term.term, term.params) == ("base_quaternion", {"order": order, "positive": True})


@pytest.mark.parametrize("columns", [OTHERS + CALVES, quadruped.FILE_ORDER])
def test_robot_lab_zeroes_the_columns_at_which_the_wheels_stand_among_all_joints(tmp_path, columns):
    env = env_of(edited(tmp_path, without_wheels(columns)).contract)
    observed = env.step(torch.ones(3, 12)).observation[0, 12:24]
    assert env.task.observation_names[12:24] == [f"joint_pos_rel {name}" for name in columns]
    assert (observed == 0).nonzero().flatten().tolist() == sorted(map(quadruped.ISAACLAB_ORDER.index, CALVES))


def test_a_registered_function_goes_before_robot_labs(tmp_path):
    isaac_eval.register_term("observation", "joint_pos_rel_without_wheel", lambda robot, **_: robot.command)
    assert edited(tmp_path, without_wheels(OTHERS + CALVES)).task.observe().shape == (1, 39)


def test_robot_labs_command_events_and_curriculum_are_all_read(tmp_path):
    def event(function, **params):
        return {"func": f"{ROBOT_LAB}.events:{function}", "mode": "startup", "params": params}

    levels = {"reward_term_name": "track_lin_vel_xy_exp", "range_multiplier": (0.1, 2.0)}
    rebuilt = edited(
        tmp_path,
        {
            **without_wheels(OTHERS + CALVES),
            "observations.policy.clock": {"func": f"{ROBOT_LAB}.observations:phase", "params": {"cycle_time": 0.6}},
            "commands.base_velocity.class_type": f"{ROBOT_LAB}.commands:UniformThresholdVelocityCommand",
            "base_link_name": "base",
            "wheel_joint_names": CALVES,
            "events.reset_base.func": f"{ROBOT_LAB}.events:reset_root_state_uniform",
            "events.com": event("randomize_com_positions", com_distribution_params=(-0.1, 0.1), operation="add"),
            "events.spin": event(
                "randomize_rigid_body_inertia", inertia_distribution_params=(0.5, 1.5), operation="scale"
            ),
            "curriculum.levels": {"func": f"{ROBOT_LAB}.curriculums:command_levels_lin_vel", "params": levels},
        },
    )
    contract = rebuilt.contract
    assert (contract.commands.kind, contract.commands.dead_zone) == ("uniform", 0.2)
    assert (contract.commands.x, contract.commands.yaw) == ((-1.6, 1.6), (-0.8, 0.8))
    assert contract.reset.pose == {"yaw": (-3.14, 3.14)}
    assert contract.observations[-1].params == {"period": 0.6}
    assert len(rebuilt.assumptions()) == 1
    assert "curriculum levels ends" in rebuilt.assumptions()[0]


def test_a_robot_that_may_start_on_its_back_has_not_fallen_at_once(tmp_path):
    edits = {"terminations.base_contact": None, "events.reset_base.params.pose_range.roll": (-3.14, 3.14)}
    rebuilt = edited(tmp_path, edits)
    assert not env_of(rebuilt.contract, 8).step(torch.zeros(8, 12)).terminated.any()
    assert "may start lying down" in " ".join(rebuilt.assumptions())


def test_unitrees_clock_for_mjlab_is_read_and_listed_as_assumed(tmp_path):
    params = {"period": 0.6, "command_name": "base_velocity"}
    clock = {"func": "src.tasks.velocity.mdp.observations.phase", "params": params}
    rebuilt = edited(tmp_path, {"observations.policy.phase": clock})
    assert rebuilt.contract.observations[-1].params == {"period": 0.6, "standstill": 0.1}
    assert "source=FOLDER" in " ".join(rebuilt.assumptions())
