"""Training and scoring on real Gymnasium envs."""

import sys

import gymnasium
import pytest
import yaml

from tests.envs.building import (
    ONE_SHOT,
    TINY_TRAINING,
    bare_cartpole_run,
    gymnasium_env,
    plain_mean,
    push_towards_the_pole,
    stock_policy,
)
from tests.support import SHARED_RUNS, needs_shared_runs, run_cli, scores

SEEDED = ("eval.episodes=5", "eval.num_envs=2", "eval.seed=7")  # so three rounds
SEEDS = range(7, 12)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "model"),
    [
        ("Pendulum-v1", {"episodeLength": 30}, "continuous_a2c_logstd"),
        ("CartPole-v1", {"episodeLength": 40}, "discrete_a2c"),
        ("Pendulum-v1", {"episodeLength": 4, "fromPixels": True}, "continuous_a2c_logstd"),
    ],
    ids=["continuous", "discrete", "pixels"],
)
def test_the_workers_score_is_that_of_a_plain_loop(tmp_path, name, settings, model):
    task = ("task=Gymnasium", f"task.env.id={name}", *(f"task.env.{key}={value}" for key, value in settings.items()))
    worker = ("eval_worker=True", "eval.idle_priority=False")
    status, output = run_cli("train", *task, *worker, *TINY_TRAINING, *ONE_SHOT, *SEEDED)
    assert status == 0, output
    run = tmp_path / "runs" / "run"
    params = yaml.safe_load((run / "config.yaml").read_text())["train"]["params"]
    assert params["model"]["name"] == model
    assert ("cnn" in params["network"]) == ("fromPixels" in settings)

    (line,) = scores(run, epoch=1)
    env = gymnasium.make(name, max_episode_steps=settings["episodeLength"])
    if "fromPixels" in settings:
        (env,) = gymnasium_env(name, 1, **settings).envs
    (checkpoint,) = (run / "nn").glob("last_*")
    expected = plain_mean(env, stock_policy(run, checkpoint.name, env), SEEDS)
    assert line["return"]["mean"] == pytest.approx(expected, rel=1e-5)


def test_the_network_fits_a_small_image_and_several_discrete_actions(tmp_path):
    task = ("task=Gymnasium", "task.env.id=AdapterGlimpse-v0", "imports=[tests.envs.toys]")
    status, output = run_cli("train", *task, *TINY_TRAINING, "train.params.config.normalize_input=True")
    assert status == 0, output
    run = tmp_path / "runs" / "run"
    params = yaml.safe_load((run / "config.yaml").read_text())["train"]["params"]
    assert params["model"]["name"] == "multi_discrete_a2c"
    assert params["network"]["cnn"]["permute_input"] is False
    assert params["config"]["normalize_input"], "the command line has the last word"
    assert run_cli("play", f"dir_to_monitor={run}", *ONE_SHOT, *SEEDED)[0] == 0
    assert [line["length"]["mean"] for line in scores(run)] == [6]


@pytest.mark.parametrize(
    ("env_name", "env_config"), [("CartPole-v1", {}), ("openai_gym", {"name": "CartPole-v1", "seed": 3})]
)
def test_a_bare_run_on_a_ray_type_env_scores_as_a_plain_loop(tmp_path, env_name, env_config):
    run = bare_cartpole_run(tmp_path / "bare", env_name, **env_config)
    status, output = run_cli("play", f"dir_to_monitor={run}", *ONE_SHOT, *SEEDED)
    assert status == 0, output
    expected = plain_mean(gymnasium.make("CartPole-v1"), push_towards_the_pole, SEEDS)
    assert [line["return"]["mean"] for line in scores(run)] == [pytest.approx(expected)]


def test_a_module_that_a_run_names_is_not_imported(tmp_path):
    run = bare_cartpole_run(tmp_path / "bare", "openai_gym", name="this:CartPole-v1")
    status, output = run_cli("play", f"dir_to_monitor={run}", *ONE_SHOT)
    assert status == 2, output
    assert "imports=[this]" in output
    assert "this" not in sys.modules


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("task=Gymnasium task.env.id=Pendulm-v1", "Did you mean: `Pendulum`"),
        ("task=Gymnasium task.env.id=this:Pendulum-v1", "imports=[this]"),
        ("task=Gymnasium +task.env.kwargs.gravity=1", "gravity"),
        ("task=Gymnasium task.env.backend=envpol", "Did you mean envpool?"),
        ("task=Gymnasium task.env.episodeLength=0", "out of range"),
        ("task=Gymnasium simulator=mujoco", "Leave simulator= out"),
        ("task=Ant simulator=gymnasium", "task=Gymnasium task.env.id="),
        ("task=Ant simulator=isaacgym", "developer.nvidia.com/isaac-gym"),
        ("simulator=isaaclab", "own trainer"),
    ],
)
def test_a_mistake_is_explained_before_a_run_is_made(tmp_path, words, message):
    status, output = run_cli("train", *words.split())
    assert status == 2, output
    assert message in output, output
    assert not (tmp_path / "runs").exists()


@needs_shared_runs
@pytest.mark.parametrize(
    ("run", "word", "message"),
    [
        ("isaaclab_cartpole", "simulator=auto", "isaac-sim.github.io/IsaacLab"),
        ("isaaclab_cartpole", "task=Isaac-Ant", "is for Isaac-Cartpole-Direct"),
        ("isaacgym_ant", "simulator=isaacgym", "developer.nvidia.com/isaac-gym"),
    ],
)
def test_a_missing_simulator_says_how_to_get_it(tmp_path, run, word, message):
    status, output = run_cli("play", f"dir_to_monitor={SHARED_RUNS / run}", word, f"eval.out={tmp_path}", *ONE_SHOT)
    assert status == 2, output
    assert message in output, output
