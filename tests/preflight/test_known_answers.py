"""What is recorded and measured, against answers that are known beforehand."""

import math

import mujoco
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from isaac_eval.robustness.preflight.figures import Limits, chatter, foot_figures, joint_figures, rms
from isaac_eval.robustness.preflight.sample import Sample
from isaac_eval.settings import Scenario
from isaac_eval.task_spec import Control
from isaac_eval.tasks.rebuilt import registry
from isaac_eval.tasks.rebuilt.mdp.manoeuvres import Handover
from isaac_eval.tasks.rebuilt.velocity.manoeuvres import velocity_manoeuvres
from tests.preflight.probing import made_up, recorded
from tests.robots import quadruped, reach, runs, wheeled
from tests.robots.building import env_of, read_file, read_saved

STILL = [(0.0, (0.0, 0.0, 0.0))]
KNEE = {"knee": Limits({"target": "position", "torque_limit": 10.0, "speed_limit": None}, (-1.0, 1.0))}


@pytest.fixture(scope="module")
def legged(tmp_path_factory):
    """Gives the quadruped's contract, with changes."""
    folder = tmp_path_factory.mktemp("legged")
    return lambda **changes: read_saved(folder, changes=changes).contract


def manoeuvre(name, x=(-0.5, 1.0), y=(0, 0), yaw=(-1.0, 1.0)):
    found = velocity_manoeuvres([Control("", "", *ends) for ends in (x, y, yaw)])
    return next((each for each in found if each.name == name), None)


@pytest.mark.parametrize(("hertz", "share"), [(20, 1.0), (13, 1.0), (4, 0.0)])
def test_a_sine_on_a_target_is_chatter_of_its_size_only_above_ten_hertz(tmp_path, hertz, share):
    # The rotor is so heavy that the joint stays put, and the torque is the stiffness times the sine.
    keys = {"control_period": 0.005, "armature": 1e4, "stiffness": 20.0, "damping": 0.0, "action_scale": 1.0}
    contract = read_file(reach.write_task(tmp_path, gravity=[0, 0, 0], **keys), tmp_path / "arm.urdf").contract
    episode, _ = recorded(contract, 1.0, lambda time: [0.1 * math.cos(2 * math.pi * hertz * time), 0.0])
    size = 20.0 * 0.1 / math.sqrt(2)
    assert chatter(episode.torque, 0.005) == pytest.approx([share * size, 0.0], abs=0.01 * size)
    assert rms(episode.torque)[0] == pytest.approx(size, rel=0.01)
    assert episode.target[0] - episode.held == pytest.approx([0.1, 0.0])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(0.1, 8), st.floats(12, 95), st.floats(0, 6.3), st.floats(-30, 30))
def test_chatter_is_the_fast_sine_whatever_slow_torque_lies_under_it(slow, fast, phase, slope):
    time = np.arange(1000) * 0.005
    torque = slope * time + 2 * np.sin(2 * np.pi * slow * time + phase) + np.sin(2 * np.pi * fast * time + phase)
    assert chatter(torque[:, None], 0.005)[0] == pytest.approx(1 / math.sqrt(2), rel=0.03)


def test_the_torques_of_a_standing_robot_balance_its_weight(legged):
    episode, env = recorded(legged(stiffness=60, damping=2), 1.0, script=STILL)
    model, weight = env.task.model, quadruped.MASS * 9.81
    data = mujoco.MjData(model)
    data.qpos[:7] = *episode.base_position[-1], *episode.base_quaternion[-1]
    for name, angle in zip(episode.joints, episode.position[-1]):
        data.joint(name).qpos = angle
    mujoco.mj_forward(model, data)
    carried = {}
    for contact in data.contact:  # the force at each foot that its leg's three torques stand for
        body, jacobian = (
            model.geom_bodyid[max(contact.geom, key=model.geom_bodyid.__getitem__)],
            np.zeros((3, model.nv)),
        )
        mujoco.mj_jac(model, data, jacobian, None, contact.pos, body)
        names = [f"{model.body(body).name[:2]}_{part}_joint" for part in quadruped.PARTS]
        columns = [model.joint(name).dofadr[0] for name in names]
        torques = episode.torque[-1, [episode.joints.index(name) for name in names]]
        carried[model.body(body).name] = np.linalg.solve(jacobian[:, columns].T, data.qfrc_bias[columns] - torques)[2]
    assert sum(carried.values()) == pytest.approx(weight, rel=0.01)
    assert dict(zip(episode.feet, episode.foot_force[-1])) == pytest.approx(carried, rel=0.02)


def test_the_held_robot_starts_at_rest_on_the_ground_in_its_default_pose(legged):
    episode, _ = recorded(
        legged(**{"reset.velocity": {"x": [1, 2]}, "reset.joint_scale": [0.5, 0.6]}), 0.1, script=STILL
    )
    assert episode.position[0] == pytest.approx(episode.held, abs=0.0051)
    assert episode.held[-1] == pytest.approx(runs.POSE[".*_calf_joint"])
    assert not episode.linear_velocity[0].any()
    assert (episode.foot_force[:6].max(axis=0) > 0).all()  # a drop of 5 mm would take longer


def test_each_row_has_the_torque_of_its_own_state_and_of_the_target_that_has_arrived(legged):
    def act(time):
        return [0.2 * (time >= 0.04)] * 12

    episode, _ = recorded(legged(motor="ideal"), 0.2, act, STILL, Scenario(delay_ms=15))
    expected = runs.STIFFNESS * (episode.target - episode.position) - runs.DAMPING * episode.velocity
    assert episode.torque == pytest.approx(expected, abs=1e-4)
    assert episode.time[np.abs(episode.target - episode.held).max(axis=1) > 0.1][0] == pytest.approx(0.055)


def test_a_motor_that_is_a_function_is_logged_with_its_target_and_its_torque(legged, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {kind: {} for kind in registry._registered})
    registry.register_term("motor", "halved", lambda motor: 8 * (motor.target - motor.position))
    episode, _ = recorded(legged(motor="halved"), 0.1, lambda time: [0.2] * 12, STILL)
    assert episode.target - episode.held == pytest.approx(0.2 * runs.ACTION_SCALE, abs=1e-6)
    assert episode.torque == pytest.approx(8 * (episode.target - episode.position), abs=1e-4)


def test_a_wheel_that_rolls_does_not_slip_and_its_target_is_a_speed(tmp_path):
    stiff = {"stiffness": {wheeled.LEGS: 100}, "damping": {wheeled.LEGS: 4}}
    contract = read_saved(tmp_path, wheeled.isaaclab_env(), stiff, wheeled.write(tmp_path)).contract
    episode, _ = recorded(contract, 0.6, lambda time: [0.0] * 12 + [0.5] * 4, STILL)
    wheels = [episode.joints.index(name) for name in wheeled.WHEEL_NAMES]
    assert (episode.target[0] - episode.held)[wheels] == pytest.approx(0.5 * wheeled.SCALE)
    assert episode.linear_velocity[-1, 0] == pytest.approx(0.5 * wheeled.SCALE * wheeled.RADIUS, rel=0.15)
    assert episode.foot_force[-1].min() > 5
    assert episode.foot_slip[-1].max() < 0.005


def test_a_collapse_that_begins_as_a_manoeuvre_ends_is_a_fall_and_adds_no_row(legged):
    def fold(time):
        return [0.0] * 4 + [1.0 * (time >= 0.3)] * 4 + [-2.0 * (time >= 0.3)] * 4

    contract = legged(terminations=[], episode_seconds=20, action_clip=10)
    episode, _ = recorded(contract, 0.8, fold, STILL, overtime=manoeuvre("handover").overtime_seconds)
    assert episode.fell
    assert len(episode.position) == 160
    assert not recorded(contract, 0.8, fold, STILL)[0].fell, "which is too short for a collapse to count"


def test_recording_changes_no_episode(legged):
    plain, probed = env_of(legged(), 2), env_of(legged(), 2, probed=True)
    probed.watch = lambda targets: None
    for actions in torch.randn(10, 2, 12, generator=torch.Generator().manual_seed(0)):
        assert torch.equal(plain.step(actions).observation, probed.step(actions).observation)


def test_feet_slip_as_fast_as_a_robot_slides_on_ice(legged):
    def push(env, time):
        if time == 0:
            env.push(torch.tensor([[0.3, 0.4, 0.0]]))

    contract = legged(stiffness=200, damping=5)
    sliding, _ = recorded(contract, 0.4, script=STILL, scenario=Scenario(friction=1e-3), before_step=push)
    standing, _ = recorded(contract, 0.4, script=STILL)
    assert [each["slip"] for each in foot_figures(sliding).values()] == pytest.approx([0.5] * 4, abs=0.03)
    assert max(each["slip"] for each in foot_figures(standing).values()) < 0.01


def test_a_joint_is_held_against_its_limits():
    episode = made_up(2, position=lambda t: [np.where(t < 0.5, -0.995, 0.9)], torque=lambda t: [np.where(t < 1, -4, 0)])
    figures = joint_figures(episode, KNEE)["knee"]
    assert figures["limit_time"] == 0.25
    assert figures["peak_torque_share"] == 0.4
    assert figures["rms_torque_share"] == pytest.approx(0.4 / math.sqrt(2))
    assert "peak_speed_share" not in figures


def test_a_robot_on_one_leg_that_creeps_has_that_drift_and_imbalance():
    episode = made_up(5, base_position=lambda t: [0.03 * t, 0.04 * t, t], foot_force=lambda t: [90, 10])
    figures = manoeuvre("stand").measure(episode, STILL)
    assert figures == pytest.approx({"drift": 0.25, "heading_drift": 0, "load_imbalance": 0.8}, abs=1e-3)


def test_a_robot_that_brakes_evenly_has_the_distance_and_time_of_that():
    def speed(time):
        return np.clip(5 - time, 0, 1)

    stop = manoeuvre("stop")
    episode = made_up(
        7, linear_velocity=lambda t: [speed(t), 0, 0], base_position=lambda t: [0, speed(t).cumsum() / 200, 0]
    )
    expected = {"stop_from": 1.0, "stop_distance": 0.5, "stop_time": 0.9}
    assert stop.measure(episode, stop.scripts[0]) == pytest.approx(expected, abs=0.011)
    runaway = Sample(stop, KNEE)
    runaway.add([episode, made_up(7, linear_velocity=lambda t: [1, 0, 0])])
    assert runaway.estimate("stop_distance") is None


def test_the_fastest_speed_is_the_last_that_is_followed_before_a_fall():
    speed = manoeuvre("speed")
    assert [each.name for each in speed.metrics] == [
        f"fastest_{way}" for way in ("ahead", "back", "turn_left", "turn_right")
    ]

    def capped(time):
        return [np.clip(np.ceil((time - 1) / 2.5) / 4, 0, 0.7), 0, 0]

    assert speed.measure(made_up(11, linear_velocity=capped), speed.scripts[0]) == {"fastest_ahead": 0.75}
    assert speed.measure(made_up(8, True, linear_velocity=capped), speed.scripts[0]) == {"fastest_ahead": 0.5}
    assert speed.measure(made_up(11, linear_velocity=capped), speed.scripts[1]) == {"fastest_back": 0.0}


def test_a_task_that_never_turns_has_no_turn():
    assert manoeuvre("turn", yaw=(0, 0)) is None
    assert manoeuvre("stop", x=(-2, 1)).scripts[0][1][1] == [-2, 0, 0]


@pytest.mark.slow
def test_the_intervals_cover_the_true_figures_as_often_as_they_say():
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        sample = Sample(Handover(), KNEE)
        sizes = random.normal(5, 0.5, 9)
        sample.add(
            [
                made_up(0.01, torque=lambda t, size=size: [size], target=lambda t, size=size: [size])
                for size in sizes[:8]
            ]
        )
        mean, squares, peak = (sample.estimate(name, "knee") for name in ("first_step", "rms_torque", "peak_torque"))
        covered.append(
            [mean.low < 5 < mean.high, squares.low < math.hypot(5, 0.5) < squares.high, sizes[8] < peak.high]
        )
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95, 0.975], abs=0.035)
