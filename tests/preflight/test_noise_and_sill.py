"""Noise and bias on each observation, training's own noise, and the sill."""

import numpy as np
import pytest
import torch

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt import digests, task_file
from isaac_eval.tasks.rebuilt.model.terrain import make_terrain
from isaac_eval.tasks.rebuilt.readers.managers.saved_noise import saved_noise
from tests.robots import runs
from tests.robots.building import env_of, read_file, read_saved

GYRO, GRAVITY, SPEEDS = slice(3, 6), slice(6, 9), slice(24, 36)
UNIFORM = {"func": "isaaclab.utils.noise.noise_model:uniform_noise", "operation": "add", "n_min": -0.2, "n_max": 0.2}
GAUSSIAN = {"func": "isaaclab.utils.noise.noise_model:gaussian_noise", "operation": "add", "mean": 0.0, "std": 0.5}


def noisy_env(enabled=True):
    saved = runs.isaaclab_env()
    group = saved["observations"]["policy"]
    group["enable_corruption"] = enabled
    group["base_ang_vel"]["noise"], group["joint_vel_rel"]["noise"] = UNIFORM, GAUSSIAN
    return saved


def first_observations(task, **request):
    """Of a robot at rest, whose velocities are so all noise."""
    return env_of(task.contract, 200, **request).reset(0)


def test_a_preflight_has_the_noise_of_training_and_a_score_has_none(tmp_path):
    task = read_saved(tmp_path, noisy_env())
    seen = first_observations(task, probed=True)
    assert 0.19 < seen[:, GYRO].abs().max() <= 0.2
    assert seen[:, SPEEDS].std() == pytest.approx(0.5, rel=0.05)
    assert (seen[:, SPEEDS].abs() > 1).float().mean() == pytest.approx(0.0455, abs=0.015)  # as a Gaussian has
    assert not seen[:, :3].any()
    assert not first_observations(task)[:, SPEEDS].any()


def test_saved_noise_moves_no_digest_until_scores_are_played_with_it(tmp_path):
    noisy, quiet = (read_saved(tmp_path, noisy_env(enabled)).contract for enabled in (True, False))
    assert not quiet.saved_noise
    assert digests.full_digest(noisy) == digests.full_digest(quiet)
    assert digests.test_digest(noisy, "") == digests.test_digest(quiet, "")
    scored = read_saved(tmp_path, noisy_env(), {"sensor_noise": "saved"})
    assert digests.digest(scored.contract) != digests.digest(noisy)
    assert digests.wiring_digest(scored.contract) == digests.wiring_digest(quiet)
    assert first_observations(scored)[:, SPEEDS].any()
    with pytest.raises(UsageError, match="the run saved no noise"):
        read_saved(tmp_path, noisy_env(False), {"sensor_noise": "saved"}).tree()


def test_a_copy_of_the_task_file_keeps_the_saved_noise(tmp_path):
    task = read_saved(tmp_path, noisy_env())
    (tmp_path / "task.yaml").write_bytes(task_file.encode(task.reading))
    assert read_file(tmp_path / "task.yaml", task.robot.path).contract.saved_noise == task.contract.saved_noise


def test_what_is_set_for_an_observation_takes_the_place_of_its_saved_noise(tmp_path):
    changes = {"observations.joint_vel_rel.noise": 0, "observations.base_ang_vel.noise": 0.01}
    seen = first_observations(read_saved(tmp_path, noisy_env(), changes), probed=True)
    assert not seen[:, SPEEDS].any()
    assert 0.009 < seen[:, GYRO].abs().max() <= 0.01
    assert not first_observations(read_saved(tmp_path, noisy_env(), {"sensor_noise": "none"}), probed=True)[
        :, GYRO
    ].any()


def test_a_bias_is_added_before_the_scale_and_is_no_part_of_the_wiring(tmp_path):
    scaled = {"observations.base_ang_vel.scale": 0.5}
    biases = {"observations.base_ang_vel.bias": [0, 0, 0.1], "observations.projected_gravity.bias": 0.02}
    plain, biased = read_saved(tmp_path, changes=scaled), read_saved(tmp_path, changes={**scaled, **biases})
    gap = first_observations(biased) - first_observations(plain)
    assert torch.allclose(gap[:, 3:9], torch.tensor([0, 0, 0.05, 0.02, 0.02, 0.02]), atol=1e-6)
    assert all(map(biased.is_test_key, biases))
    assert biased.wiring == plain.wiring
    assert biased.digest != plain.digest


@pytest.mark.parametrize("bias", [[0.1, 0.2], float("nan"), "much"])
def test_a_bias_that_does_not_fit_is_refused(tmp_path, bias):
    with pytest.raises(UsageError, match="bias"):
        env_of(read_saved(tmp_path, changes={"observations.base_ang_vel.bias": bias}).contract)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ({"n_min": [0.0, -1.0], "n_max": 1.0}, {"uniform": [0.5, 1.0], "mean": [0.5, 0.0]}),
        ({"bias": 0.3}, {"mean": 0.3}),
        ({"noise_cfg": GAUSSIAN, "bias_noise_cfg": UNIFORM}, {"gaussian": 0.5, "episode_bias": 0.2}),
        ({**UNIFORM, "operation": "scale"}, None),
        ({**UNIFORM, "func": "my_lab.noise:uniform_noise"}, None),
        ({**UNIFORM, "n_max": "high"}, None),
        ({"level": 3}, None),
    ],
)
def test_each_form_of_saved_noise_is_read_or_marked_as_unknown(saved, expected):
    assert saved_noise(saved) == expected


def test_a_robot_meets_one_sill_whichever_way_it_leaves(tmp_path):
    ground = make_terrain(read_saved(tmp_path, changes={"terrain": "sill", "terrain_height": 0.07}).contract).ground
    reach = np.linspace(0, 4, 801)
    for angle in np.linspace(0, 2 * np.pi, 17):
        heights = ground.height_at(np.outer(reach, (np.cos(angle), np.sin(angle))))
        assert heights.max() == pytest.approx(0.07)
        assert np.count_nonzero(np.diff(heights > 0.035)) == 2
        assert not heights[(reach < 1.4) | (reach > 2.4)].any()
