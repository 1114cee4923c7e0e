"""A family, a kind of action and a motor that are written outside the package."""

import numpy as np
import pytest
import torch

import isaac_eval
from isaac_eval.envs.protocol import Pushable, ability
from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt import task_file
from isaac_eval.tasks.rebuilt.deployment import deployment
from tests.envs.contract import play
from tests.robots import reach, runs
from tests.robots.building import env_of, read_file
from tests.support import run_cli, scores


def arm(folder, changes=None, **keys):
    return read_file(reach.write_task(folder, **keys), folder / "arm.urdf", changes)


def run(env, actions, steps):
    return [env.step(torch.tensor([actions])) for _ in range(steps)][-1]


def test_a_run_of_the_toy_family_is_ranked_by_its_own_metrics(tmp_path):
    folder, words = reach.write_run(tmp_path)
    status, output = run_cli("play", folder, *words, *runs.QUICK, "eval.episodes=4")
    assert status == 0, output
    rough, exact = (line["metrics"] for line in sorted(scores(folder), key=lambda line: line["epoch"]))
    assert exact["goal_error"] < 0.15 < rough["goal_error"]
    assert exact["closeness"] > 2 * exact["idle_closeness"]
    assert "goal error" in output
    assert "velocity" not in output.lower().replace(str(tmp_path).lower(), "")


def test_a_fixed_arm_reaches_the_marker_of_the_goal_that_it_is_steered_to(tmp_path):
    env = env_of(arm(tmp_path, {"commands.stray": 9, "self_collisions": True}, gravity=[0, 0, 0]).contract, 1)
    env.steer([0.5, -0.3])
    step = run(env, [0.5, -0.3], 30)
    assert env.spec.observation_names[:2] == ("goal shoulder", "goal elbow")
    assert step.observation[0].tolist() == pytest.approx([0.5, -0.3] * 2, abs=0.01)
    base, _, elbow = env.poses()[0]
    assert base.tolist() == [0, 0, reach.HEIGHT, 1, 0, 0, 0]
    hand = elbow[:3] + reach.LENGTH * torch.tensor([np.cos(0.2), 0, -np.sin(0.2)])
    assert env.markers()[0, 0].tolist() == pytest.approx(hand.tolist(), abs=0.01)
    assert ability(env, Pushable) is None
    assert deployment(env.task)["goal_range"] == (-1, 1)


@pytest.mark.slow
def test_a_fixed_arm_takes_the_same_steps_on_warp(tmp_path):
    on_warp, on_threads = (play(env_of(arm(tmp_path).contract, warp=warp), 12) for warp in (True, False))
    torch.testing.assert_close(on_warp, on_threads, atol=5e-3, rtol=5e-3)


def test_the_task_file_of_a_family_is_read_back_as_it_was(tmp_path):
    reading = arm(tmp_path).reading
    (tmp_path / "again.yaml").write_bytes(task_file.encode(reading))
    assert read_file(tmp_path / "again.yaml", tmp_path / "arm.urdf").contract == reading.contract


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"family": "raech"}, r"Did you mean reach\?.*imports="),
        ({"commands": {"x": [0, 1]}}, "commands.x is no setting"),
        ({"rewards": {"tracking": 1}}, "no reward term tracking"),
        ({"terrain": "stairs"}, "base is fixed"),
        ({"family": "velocity", "fixed_base": True}, "has no velocity"),
    ],
)
def test_a_key_that_does_not_go_with_the_family_is_refused(tmp_path, keys, message):
    with pytest.raises(UsageError, match=message):
        _ = arm(tmp_path, **keys).task


def test_one_joint_takes_a_position_and_another_a_velocity(tmp_path):
    changes = {"action.elbow": "velocity", "stiffness.elbow": 0, "commands.stray": 9, "gravity": [0, 0, 0]}
    env = env_of(arm(tmp_path, changes).contract, 1)
    run(env, [0.5, 2.0], 25)
    assert (env.task.qpos[0, 0].item(), env.task.qvel[0, 1].item()) == pytest.approx((0.5, 2.0), abs=0.02)
    assert deployment(env.task)["action"] == ["position", "velocity"]


def test_a_motor_gets_its_parameters(tmp_path):
    isaac_eval.register_term("motor", "Table", lambda motor, torques: motor.constant(torques) + 0 * motor.target)
    env = env_of(arm(tmp_path, motor="Table", motor_params={"Table": {"torques": [1.5, -0.5]}}).contract, 1)
    run(env, [0.0, 0.0], 1)
    assert env.task.joint_torque.tolist() == [[1.5, -0.5]]
    with pytest.raises(UsageError, match=r"motor Table does not fit.*torques"):
        _ = arm(tmp_path, motor="Table").task


@pytest.mark.slow
def test_the_toy_family_goes_through_every_command(tmp_path):
    onnx = pytest.importorskip("onnx")
    folder, words = reach.write_run(tmp_path, {1: reach.actor()})

    def said(command, *more):
        status, output = run_cli(command, folder, reach.IMPORTS, *more)
        assert status == 0, output
        assert "velocity" not in output.lower()
        return output

    said("play", words[0], *runs.QUICK, "eval.episodes=8")
    assert "motor" in said("margins", "axes=[motor,terrain,push]")
    assert "action_scale" in said("diagnose", "eval.task.action_scale=0.25")
    assert "passes" in said("check", "eval.task.action_scale=1.0", "max.goal_error=0.3")
    said("report")
    assert "goal error" in (folder / "eval" / "report.html").read_text()
    said("export")
    assert "goal_range" in str(onnx.load(folder / "eval" / "best.onnx").metadata_props)
