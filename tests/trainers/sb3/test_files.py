"""Damaged files, and which VecNormalize statistics a model gets."""

import contextlib
import os
import pickle

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import CheckpointCallback

import isaac_eval
from isaac_eval import InvalidCheckpoint
from isaac_eval.settings import EvalSettings, Job, Limits
from isaac_eval.store.watching.watcher import Watcher
from isaac_eval.trainers.registry import load_config, run_folder
from isaac_eval.trainers.sb3 import vec_normalize
from isaac_eval.trainers.sb3.checkpoints import FORMAT
from tests.support import results, scores
from tests.trainers import reach_env
from tests.trainers.contract import CheckpointContract, Payload
from tests.trainers.sb3.training import make_model, predict, save

OBSERVATIONS = reach_env.observations()


@pytest.fixture(autouse=True)
def _saves_are_finished(monkeypatch):
    monkeypatch.setattr(vec_normalize, "_SAVING_SECONDS", 0)


class TestFiles(CheckpointContract):
    suffix = ".zip"

    def save(self, run, epoch, seed, change=lambda model: None, env_id="Pendulum-v1"):
        model = make_model(env_id=env_id, seed=seed)
        model.num_timesteps = epoch
        change(model)
        run.mkdir(exist_ok=True)
        return save(model, run / f"rl_model_{epoch}_steps.zip")

    def save_not_finite(self, run, epoch):
        return self.save(run, epoch, 0, lambda model: torch.nn.init.constant_(model.policy.action_net.bias, torch.nan))

    def save_other_network(self, run, epoch):
        return self.save(run, epoch, 0, env_id=reach_env.ID)

    def save_hostile(self, run, epoch, payload):
        return self.save(run, epoch, 16, lambda model: vars(model).update(lr_schedule=payload, _last_obs=payload))


def with_checkpoints(run, algorithm="PPO", statistics=True, **settings):
    """Saves at 16, 32 and 48 steps."""
    callback = CheckpointCallback(8, str(run), save_vecnormalize=statistics)
    return make_model(algorithm, {}, **settings).learn(48, callback)


def digest(path):
    return isaac_eval.evaluate(path, simulator="gymnasium", task=reach_env.ID, episodes=2)["weights"]


def test_the_statistics_are_part_of_the_weights(tmp_path):
    model = make_model(normalise={}).learn(16)
    first = digest(save(model, tmp_path / "model.zip"))
    assert digest(save(model, tmp_path / "same.zip")) == first
    model.get_vec_normalize_env().obs_rms.mean[0] += 1e-3
    assert digest(save(model, tmp_path / "moved.zip")) != first


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_a_model_whose_statistics_are_gone_gets_none_of_another_step(algorithm, tmp_path):
    save(with_checkpoints(tmp_path, algorithm), tmp_path / "final.zip", "vec_normalize.pkl")
    own = tmp_path / "rl_model_vecnormalize_32_steps.pkl"
    own.rename(tmp_path / "away")
    reach_env.play(tmp_path, *reach_env.NAMED)
    (line,) = results(tmp_path, status="rejected")
    assert line["checkpoint"] == "rl_model_32_steps.zip"
    assert "statistics of step 32 are missing" in line["reason"]

    (tmp_path / "away").rename(own)
    reach_env.play(tmp_path, *reach_env.NAMED)
    assert scores(tmp_path, checkpoint="rl_model_32_steps.zip")


@pytest.mark.parametrize("settings", [{}, {"algorithm": "SAC", "env": {"dtype": "float64"}}])
def test_a_model_that_shows_that_it_was_normalised_does_not_act_without_statistics(settings, tmp_path):
    with_checkpoints(tmp_path, statistics=False, **settings)
    with pytest.raises(InvalidCheckpoint, match=r"^no normaliser.*save_vecnormalize=True"):
        isaac_eval.load_policy(tmp_path / "rl_model_32_steps.zip")


@pytest.mark.parametrize(("dtype", "warns"), [("float32", True), ("float64", False)])
def test_a_model_that_cannot_show_it_gets_a_warning(dtype, warns, tmp_path, caplog):
    isaac_eval.load_policy(save(make_model("SAC", env={"dtype": dtype}).learn(16), tmp_path / "model.zip"))
    assert ("gets raw observations" in caplog.text) == warns


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_a_model_whose_config_asks_for_statistics_does_not_act_without_them(algorithm, tmp_path):
    path = save(make_model(algorithm).learn(16), tmp_path / "model.zip")
    (tmp_path / "params").mkdir()
    (tmp_path / "params" / "agent.yaml").write_text("{policy: MlpPolicy, n_timesteps: 16, normalize_input: true}")
    with pytest.raises(InvalidCheckpoint, match=r"^no normaliser: agent.yaml says"):
        isaac_eval.load_policy(path)


def test_a_run_config_that_says_nothing_to_this_trainer_is_refused(tmp_path):
    path = save(make_model(), tmp_path / "model.zip")
    (tmp_path / "mine.yaml").write_text("gains: [20, 20]")
    with pytest.raises(isaac_eval.UsageError, match=r"mine.yaml is not understood"):
        isaac_eval.load_policy(path, tmp_path / "mine.yaml")


def test_the_one_file_of_a_run_serves_earlier_models_with_a_warning_and_later_ones_not_at_all(tmp_path, caplog):
    model = with_checkpoints(tmp_path, statistics=False)
    final = save(model, tmp_path / "model.zip")
    np.testing.assert_allclose(isaac_eval.load_policy(final).act(OBSERVATIONS), predict(model, OBSERVATIONS), atol=1e-5)
    assert not caplog.text
    earlier = tmp_path / "rl_model_16_steps.zip"
    expected = predict(type(model).load(earlier), OBSERVATIONS, model.get_vec_normalize_env())
    np.testing.assert_allclose(isaac_eval.load_policy(earlier).act(OBSERVATIONS), expected, atol=1e-5)
    assert "those of about step 50" in caplog.text

    model.learn(16, reset_num_timesteps=False).save(final)
    with pytest.raises(InvalidCheckpoint, match=r"model_vecnormalize\.pkl are of another step"):
        isaac_eval.load_policy(final)


def test_statistics_under_any_name_are_known_as_the_models_own_after_a_restart_of_its_count(tmp_path, caplog):
    model = make_model(normalise={}).learn(32).learn(16)
    path = save(model, tmp_path / "walker.zip", "stats.pkl")
    np.testing.assert_allclose(isaac_eval.load_policy(path).act(OBSERVATIONS), predict(model, OBSERVATIONS), atol=1e-5)
    assert not caplog.text


def test_a_model_that_was_just_saved_waits_for_its_statistics_and_takes_no_stale_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(vec_normalize, "_SAVING_SECONDS", 50)
    model, path = make_model("SAC", {}).learn(16), tmp_path / "rl_model_16_steps.zip"
    statistics = tmp_path / "rl_model_vecnormalize_16_steps.pkl"
    make_model("SAC", {}).get_vec_normalize_env().save(statistics)  # of an earlier training in this folder
    os.utime(statistics, (1, 1))
    model.save(path)
    monkeypatch.setattr(vec_normalize.time, "sleep", lambda _: model.get_vec_normalize_env().save(statistics))
    np.testing.assert_allclose(isaac_eval.load_policy(path).act(OBSERVATIONS), predict(model, OBSERVATIONS), atol=1e-5)


def test_damaged_or_hostile_statistics_are_rejected_and_nothing_in_them_runs(tmp_path):
    model = with_checkpoints(tmp_path)
    path, statistics = tmp_path / "rl_model_48_steps.zip", tmp_path / "rl_model_vecnormalize_48_steps.pkl"
    whole = statistics.read_bytes()
    model.get_vec_normalize_env().obs_rms.var[0] = np.nan
    for reason, content in [
        ("corrupt", b""),
        ("corrupt", whole[:-1]),
        ("unsafe", pickle.dumps(Payload(tmp_path / "ran"))),
        ("not finite", pickle.dumps(model.get_vec_normalize_env())),
    ]:
        statistics.write_bytes(content)
        with pytest.raises(InvalidCheckpoint, match=f"^{reason}: in {statistics.name}"):
            FORMAT.read(path, Limits())
    assert not (tmp_path / "ran").exists()
    for index in np.random.default_rng(0).integers(len(whole), size=200):  # a pickle has no checksum
        with contextlib.suppress(InvalidCheckpoint):
            vec_normalize.parse_statistics(whole[:index] + b"\xff" + whole[index + 1 :], Limits())


def test_a_model_that_was_rejected_is_tried_again_when_statistics_appear(tmp_path):
    model = make_model(normalise={})
    model.learn(16).save(tmp_path / "model_16_steps.zip")
    job = Job(str(tmp_path), eval=EvalSettings(settle_seconds=0))
    watcher = Watcher(run_folder(job), job.eval, load_config(job).actor_weights, follow=False)
    assert watcher.pull().reason.startswith("no normaliser")
    watcher.refresh(rescan=True)
    assert watcher.pull() is None
    model.learn(16, reset_num_timesteps=False).get_vec_normalize_env().save(tmp_path / "model_vecnormalize.pkl")
    watcher.refresh(rescan=True)
    assert "no VecNormalize statistics of its own" in watcher.pull().checkpoint.warning
