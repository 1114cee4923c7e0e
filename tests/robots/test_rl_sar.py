"""rl_sar's config.yaml and base.yaml."""

import numpy as np
import pytest
import torch

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.readers.registry import file_in
from tests.robots import files, quadruped, wheeled
from tests.robots.building import env_of, read_file

ORDER = [*quadruped.ISAACLAB_ORDER, *wheeled.WHEEL_NAMES]
HALF = torch.full((3, 16), 0.5)


def read(folder, **keys):
    return read_file(wheeled.write_rl_sar(folder, **keys), wheeled.write(folder))


def test_the_policy_sees_and_moves_what_the_controller_would_have_it(tmp_path):
    env = env_of(read(tmp_path).contract)
    observation, robot = [env.step(HALF).observation for _ in range(5)][-1], RobotState(env.task)
    pose = torch.tensor([files.pose_of(name) for name in ORDER[:12]])
    assert env.joint_names == ORDER
    assert robot.joint_position[:, 12:].abs().min() > 0.1
    expected = (
        *(0.25 * robot.angular_velocity, robot.gravity, robot.command * torch.tensor([2, 2, 0.25])),
        *(robot.joint_position[:, :12] - pose, torch.zeros(3, 4), 0.05 * robot.joint_velocity, HALF),
    )
    torch.testing.assert_close(observation, torch.cat(expected, 1))
    np.testing.assert_allclose(env.task.control()[0], [*(pose + 0.35), 5, 5, 5, 5], atol=1e-6)
    assert env.task.built.motors.effort_limit.tolist() == [12] * 12 + [3] * 4


def test_a_joint_that_the_policy_does_not_map_has_no_motor(tmp_path):
    rebuilt = read(tmp_path, order=quadruped.ISAACGYM_ORDER)
    assert rebuilt.task.built.joints.names == quadruped.ISAACGYM_ORDER
    assert (rebuilt.contract.action, rebuilt.contract.motor_order[0]) == ("position", "FR_hip_joint")


@pytest.mark.parametrize(
    ("ages", "priority", "first", "fourth"),
    [
        ([0, 1, 2], "time", "ang_vel x", "gravity_vec x"),
        ([2, 1, 0], "time", "ang_vel x 2 steps ago", "gravity_vec x 2 steps ago"),
        ([0, 1, 2], "term", "ang_vel x", "ang_vel x 1 steps ago"),
    ],
)
def test_a_history_is_laid_out_as_its_list_says(tmp_path, ages, priority, first, fourth):
    names = read(tmp_path, observations_history=ages, observations_history_priority=priority).task.observation_names
    assert (len(names), names[0], names[3]) == (3 * 57, first, fourth)


def test_uneven_clips_bound_the_targets(tmp_path):
    rebuilt = read(tmp_path, clip_actions_upper=[50.0] * 12 + [0.2] * 4)
    assert rebuilt.task.action_manager.bounds[1][12:].tolist() == [2] * 4
    assert "observes its last action" in " ".join(rebuilt.assumptions())


def test_only_a_key_that_is_not_known_is_reported(tmp_path):
    reported = [note for note in read(tmp_path, framework="isaacgym").saved.notes if "leaves out" in note]
    assert reported == ["The run has dog/walk.framework=isaacgym, which the task here leaves out."]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"rl_kp": [20.0] * 12}, "rl_kp must be a list of 16"),
        ({"joint_mapping": [0] * 16}, "must hold different numbers"),
        ({"joint_mapping": list(range(-1, 15))}, "counted from 0"),
        ({"wheel_indices": [16]}, "from 0 to 15"),
        ({"wheel_indices": [4]}, "pulls the wheel FL_thigh_joint"),
        ({"observations_history": [0, 2, 4]}, "steps that follow each other"),
        ({"observations": ["ang_vel", "RoboMimic_Deploy/phase"]}, "RoboMimic_Deploy/phase"),
        ({"joint_names": [f"LF_{index}" for index in range(16)]}, "drives LF_3.*which quadruped.urdf lacks"),
        ({"dt": "0.005"}, "without quotes"),
    ],
)
def test_a_config_that_cannot_be_played_is_refused_with_the_cause(tmp_path, keys, message):
    with pytest.raises(UsageError, match=message):
        _ = read(tmp_path, **keys).task


def test_a_config_without_its_robots_file_says_which_is_missing(tmp_path):
    path = wheeled.write_rl_sar(tmp_path)
    (tmp_path / "dog" / "base.yaml").write_text("cat: {dt: 0.005}")
    with pytest.raises(UsageError, match=r"base\.yaml has no settings under dog:"):
        read_file(path, wheeled.write(tmp_path))
    (tmp_path / "dog" / "base.yaml").unlink()
    with pytest.raises(UsageError, match=r"dog/base\.yaml, which is missing"):
        read_file(path, wheeled.write(tmp_path))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_is_found_beside_its_policy_and_a_trainers_is_not(tmp_path, encoding):
    clean, path = read(tmp_path).contract, wheeled.write_rl_sar(tmp_path)
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert read_file(file_in(path.parent), wheeled.write(tmp_path)).contract == clean
    path.write_text("params: {algo: {name: a2c_continuous}}")
    assert file_in(path.parent) is None
