"""A run of rsl_rl gets all that one of rl_games has."""

import json
import re
import shutil

import numpy as np
import onnxruntime
import pytest
import torch

import isaac_eval
from isaac_eval.api.jobs import make_job
from isaac_eval.run.given_config import save_given_config
from isaac_eval.settings import Job
from isaac_eval.trainers.registry import load_config, trainer_of
from tests import toys
from tests.plain_episodes import mean_return
from tests.support import SHARED_RUNS, Program, needs_shared_runs, run_cli, scores
from tests.trainers.fast_path import check_graph_and_slots
from tests.trainers.reporting import check_report_and_curve
from tests.trainers.rsl_rl import point_env, training
from tests.trainers.rsl_rl.saved import actor_state, save
from tools.spectator import Spectator

KIND = training.KINDS["groups"]._replace(rnn="gru")
OWN_ENV = {"simulator": "rsl_rl", "task": f"{point_env.__name__}:Point"}
SMALL = ("headless=True", "eval.episodes=8", "eval.retest_episodes=0", "eval.settle_seconds=0")
WORDS = (*(f"{key}={value}" for key, value in OWN_ENV.items()), f"imports=[{point_env.__name__}]", *SMALL)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = tmp_path_factory.mktemp("logs") / "run"
    training.train(KIND, run)
    status, output = run_cli("play", run, *WORDS)
    assert status == 0, output
    return run


def test_its_own_runner_loads_the_best_and_a_plain_loop_gives_its_score(run):
    assert sorted(line["epoch"] for line in scores(run)) == list(range(training.ITERATIONS))
    runner = training.make_runner(KIND)
    runner.load(str(run / "eval" / "best.pt"))
    act, env = runner.get_inference_policy(), point_env.Point(8)
    torch.manual_seed(0)
    env.reset_idx(torch.ones(8, dtype=torch.bool))
    expected = mean_return(env, act, env.get_observations())
    best = json.loads((run / "eval" / "best.json").read_text())
    assert best["return"]["mean"] == pytest.approx(expected, abs=1e-4)


def test_its_report_has_its_training_curve(run):
    check_report_and_curve(run, "best.pt,", list(range(training.ITERATIONS)))


def test_its_export_needs_no_env_and_acts_as_the_best(run):
    status, output = run_cli("export", run)
    assert status == 0, output
    observations = np.random.default_rng(0).normal(size=(4, 5)).astype(np.float32)
    inputs = {"observation": observations, "state_0": np.zeros((2, 4, 5), np.float32)}
    actions, _ = onnxruntime.InferenceSession(run / "eval" / "best.onnx").run(None, inputs)
    np.testing.assert_allclose(actions, isaac_eval.load_policy(run / "eval" / "best.pt").act(observations), atol=1e-5)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ((), "does not record its env"),
        (("simulator=gymnasium", "task=Pendulum-v1"), "joins the observation groups extra, policy"),
        (("task=Cartpole", "activation=elus"), "Did you mean elu?"),
    ],
)
def test_an_env_that_is_unknown_or_does_not_fit_is_refused(run, words, complaint):
    status, output = run_cli("play", run, *words, *SMALL, "fresh=True")
    assert status == 2
    assert complaint in output


@needs_shared_runs
def test_a_run_of_mjlab_says_what_it_needs(tmp_path):
    status, output = run_cli("play", shutil.copytree(SHARED_RUNS / "mjlab_g1", tmp_path / "run"), *SMALL)
    assert status == 2
    assert "mjlab is not available here" in output
    assert "robot=unitree_g1" in output


def test_a_sweep_may_mix_trainers_and_hold_stray_files(tmp_path):
    save(tmp_path, 9)
    save(tmp_path / "rsl" / "a", 1)
    toys.save_constant(toys.toy_run(tmp_path / "games"), 1)
    status, output = run_cli("play", tmp_path, "simulator=gymnasium", "task=Pendulum-v1", "eval.max_steps=5", *SMALL)
    assert status == 0, output
    assert (tmp_path / "rsl" / "a" / "eval" / "best.pt").is_file()
    assert (tmp_path / "games" / "eval" / "best.pth").is_file()
    status, output = run_cli("report", tmp_path)
    assert status == 0, output
    assert "best.pt," in output
    assert "best.pth," in output


def test_a_run_of_rl_games_stays_one_whatever_lies_in_it(tmp_path):
    checkpoint = toys.save_constant(toys.toy_run(tmp_path), 1)
    stray = save(tmp_path, 2)
    renamed = checkpoint.rename(tmp_path / "model_1.pt")
    (tmp_path / "nn").rmdir()
    for job, suffix in ((Job(str(tmp_path)), ".pth"), (Job(str(renamed), single=True), ".pth")):
        assert trainer_of(job).checkpoints.suffix == suffix
    assert trainer_of(Job(str(stray), single=True)).checkpoints.suffix == ".pt"


@pytest.mark.parametrize("deterministic", [True, False])
def test_on_a_built_in_task_it_replays_as_a_graph_and_plays_in_slots(deterministic, tmp_path):
    cells = torch.nn.LSTM(4, 4).state_dict()
    states = [{**actor_state(seed, 4), **{f"rnn.rnn.{key}": cells[key] for key in cells}} for seed in (1, 2)]
    files = [save(tmp_path, iteration, state) for iteration, state in enumerate(states)]
    check_graph_and_slots(tmp_path, files, deterministic)


@pytest.mark.slow
def test_start_worker_scores_beside_its_training(tmp_path):
    run = tmp_path / "run"
    config = training.config_of(KIND, training.major())
    worker = isaac_eval.start_worker(run, config, imports=[point_env.__name__], retest_episodes=0, **OWN_ENV)
    with worker, training.quiet():
        training.make_runner(KIND, run).learn(3)
    assert len(scores(run)) == 3
    assert (run / "eval" / "report.html").is_file()
    assert isaac_eval.evaluate(run / "eval" / "best.pt", **OWN_ENV)["weights"] in {
        line["weights"] for line in scores(run)
    }


def test_the_best_is_exported_only_as_it_was_scored(tmp_path):
    save(tmp_path, 1, actor_state(1, 4))
    assert run_cli("play", tmp_path, "task=Cartpole", "activation=tanh", *SMALL)[0] == 0
    status, output = run_cli("export", tmp_path, "activation=relu")
    assert status == 2
    assert "other settings of its network" in output
    status, output = run_cli("export", tmp_path)
    assert status == 0, output
    session = onnxruntime.InferenceSession(tmp_path / "eval" / "best.onnx")
    (actions,) = session.run(None, {"observation": np.float32([[0, -5, 0, 0], [0, -12, 0, 0], [0, -4, 0, 0]])})
    assert actions[0] == actions[1] != actions[2], "Cartpole clips observations at 5"


def test_an_assumed_activation_reaches_the_results_the_report_and_the_export(tmp_path):
    save(tmp_path, 1, actor_state(1, 4))
    assert run_cli("play", tmp_path, "task=Cartpole", *SMALL)[1].count("elu is assumed") == 1
    assert "elu is assumed" in scores(tmp_path)[0]["warnings"]["assumed"]
    assert "elu is assumed" in run_cli("export", tmp_path)[1]
    assert run_cli("report", tmp_path)[0] == 0
    assert "elu is assumed" in (tmp_path / "eval" / "report.html").read_text()


@pytest.mark.slow
def test_a_gymnasium_env_takes_arguments(tmp_path):
    save(tmp_path, 1)
    for words in ((), ("+eval.task.env.kwargs.g=3",)):
        status, output = run_cli("play", tmp_path, "simulator=gymnasium", "task=Pendulum-v1", *words, *SMALL)
        assert status == 0, output
    assert len({line["return"]["mean"] for line in scores(tmp_path)}) == 2


@pytest.mark.parametrize("as_file", [False, True])
def test_later_commands_find_the_config_that_start_worker_was_given(as_file, tmp_path):
    run, config = tmp_path / "run", {"algorithm": {"class_name": "PPO"}, "actor": {"activation": "tanh"}}
    (tmp_path / "mine.yaml").write_text(json.dumps(config))
    assert save_given_config(make_job(run, tmp_path / "mine.yaml" if as_file else config, "auto", (), {}))
    save(run, 1)
    assert load_config(Job(str(run))).actor.activation == "tanh"


@pytest.mark.slow
def test_a_folder_that_was_empty_is_followed_and_shown(tmp_path):
    run = tmp_path / "run"
    words = (run, "task=Cartpole", "evaluation=True", "viewer.port=0", "eval.idle_priority=False", *SMALL[1:])
    run.mkdir()
    with Program("player.py", *words, cwd=tmp_path) as player:
        url = player.wait_for(lambda: re.search(r"http://\S+", player.output))[0]
        with Spectator(url) as spectator:
            for iteration in (7, 8):
                save(run, iteration, actor_state(iteration, 4))
                player.wait_for(lambda iteration=iteration: scores(run, epoch=iteration))
                player.wait_for(lambda iteration=iteration: spectator.figure("epoch") == str(iteration))
        assert player.interrupt() == 0
