import json
import os
import shutil
import sys

import psutil
import pytest
import torch
import yaml

from tests import toys
from tests.support import (
    SHARED_RUNS,
    Program,
    gives_way,
    make_run,
    needs_shared_runs,
    run_cli,
    save_untrained,
    scores,
    wait_until,
)

SMALL = ("headless=True", "eval.episodes=4", "eval.retest_episodes=0")
no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine has one")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train task=Antt", "no task=Antt. Did you mean Ant?"),
        ("train eval_wroker=True", "Did you mean eval_worker?"),
        ("train task.env.episodeLenght=5", "Did you mean task.env.episodeLength?"),
        ("train eval.episode=5", "no setting eval.episode. Did you mean episodes?"),
        ("train eval_worker=True eval.task.env.episodelength=5", "Did you mean env.episodeLength?"),
        ("train eval.num_envs=0", "eval.num_envs=0 is out of range"),
        ("train eval.episodes=many", "eval.episodes must be a whole number"),
        ("train num_envs=-3", "num_envs must be a whole number"),
        ("train headless=maybe", "headless must be True or False"),
        ("train checkpoint=gone.pth", "gone.pth: No such file"),
        ("train simulator=bullet", "no simulator bullet"),
        ("train imports=[no_such_module]", "Cannot import no_such_module"),
        ("train seed=1,2", "Cannot read the value"),
        ("train Ant", "key=value"),
        ("train task=Cartpole num_envs=3 train.params.config.minibatch_size=7", "does not divide"),
        pytest.param("train sim_device=cuda:0", "no CUDA device", marks=no_gpu),
        pytest.param("train rl_device=cuda:0", "rl_device=cpu", marks=no_gpu),
        pytest.param("play dir_to_monitor=run eval.device=cuda:0", "no CUDA device", marks=no_gpu),
        ("train eval=True", "eval_worker=True"),
        ("train task=Cartpole num_envs=8 train.params.network.mlp.activation=Relu", "ValueError('Relu')"),
        ("train task=Cartpole num_envs=8 train.params.config.horizon_length=0", "horizon_length must be"),
        ("train task=Cartpole num_envs=8 checkpoint=run/nn/last_ep_1.pth", "the file has no 'optimizer'"),
        ("play dir_to_monitor=run viewer=False", "headless=True"),
        ("play dir_to_monitor=run sim_device=0", "is no device"),
        ("play", "Nothing to score"),
        ("play checkpoint=gone.pth", "gone.pth does not exist"),
        ("play dir_to_monitor=gone", "evaluation=True"),
        ("play dir_to_monitor=run run_config=gone.yaml", "gone.yaml does not exist"),
        ("play dir_to_monitor=run task=Ant", "is for Cartpole"),
        ("play dir_to_monitor=run eval.task.env.episodeLength=long", "must be a number"),
        ("play dir_to_monitor=run eval.scenarios.icy.fricton=0.1", "Did you mean friction?"),
        ("plya", "Did you mean play?"),
    ],
)
def test_a_mistake_gives_one_clear_message(words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_untrained(make_run(tmp_path / "run"), 1)
    status, output = run_cli(*words.split())
    assert (status, output.count("Error: ")) == (2, 1), output
    assert message in output.splitlines()[-1]


def test_nothing_scorable_exits_with_1(tmp_path):
    run = make_run(tmp_path / "run")
    assert run_cli("play", f"dir_to_monitor={run}", *SMALL)[0] == 1
    (run / "nn" / "red\x1b[31m.pth").write_bytes(b"")
    status, output = run_cli("play", f"dir_to_monitor={run}", "eval.settle_seconds=0", *SMALL)
    assert status == 1, output
    assert r"Rejected red\x1b[31m.pth: empty" in output


def test_one_checkpoint_is_scored_alone_and_its_score_is_shown_again(tmp_path):
    run = make_run(tmp_path / "run")
    checkpoint, _ = save_untrained(run, 1), save_untrained(run, 2)
    first, again = (run_cli("play", f"checkpoint={checkpoint}", *SMALL) for _ in range(2))
    (row,) = [line for line in first[1].splitlines() if line.endswith("%  last_ep_1.pth")]
    assert first[0] == 0
    assert again[0] == 0
    assert row in again[1]
    assert len(scores(run)) == 1
    assert run_cli("play", f"dir_to_monitor={run / 'nn'}", *SMALL)[0] == 0
    assert run_cli("train", "test=True", f"checkpoint={run / 'eval' / 'best.pth'}", *SMALL)[0] == 0
    assert [line["epoch"] for line in scores(run)] == [1, 2]


def test_task_stands_in_for_a_missing_config(tmp_path):
    shutil.copy(save_untrained(make_run(tmp_path / "run"), 1), tmp_path / "loose.pth")
    assert run_cli("play", f"checkpoint={tmp_path}/loose.pth", *SMALL)[0] == 2
    assert run_cli("play", "task=Cartpole", f"checkpoint={tmp_path}/loose.pth", *SMALL)[0] == 0


def test_the_saved_config_is_used_and_differences_are_printed(tmp_path):
    run = make_run(tmp_path / "run", "Ant", "task.env.episodeLength=7")
    save_untrained(run, 1)
    _, output = run_cli("play", f"dir_to_monitor={run}", *SMALL)
    assert "task.env.episodeLength is 7, as the run saved it; the task's default is 1000" in output
    _, output = run_cli("play", f"dir_to_monitor={run}", "eval.task.env.episodeLength=4", *SMALL)
    assert "Unlike the run's own files: eval.task.env.episodeLength=4." in output
    assert [(line["length"]["max"], line["settings"]["task_overrides"]) for line in scores(run)] == [
        (7, {}),
        (4, {"env.episodeLength": 4}),
    ]


def test_a_saved_config_imports_nothing(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planted_by_run.py").write_text("")
    run = make_run(tmp_path / "run", "Cartpole", "imports=[planted_by_run]")
    save_untrained(run, 1)
    assert run_cli("play", f"dir_to_monitor={run}", *SMALL)[0] == 0
    config = {**toys.PPO["config"], "env_name": "openai_gym", "env_config": {"name": "planted_by_run:Env-v0"}}
    (run / "config.yaml").write_text(yaml.safe_dump({"params": {**toys.PPO, "config": config}}))
    status, output = run_cli("play", f"dir_to_monitor={run}", *SMALL)
    assert status == 2, output
    assert "imports=[planted_by_run]" in output
    assert "planted_by_run" not in sys.modules


def test_a_missing_builder_is_named(tmp_path):
    run = toys.toy_run(tmp_path / "run")
    (run / "toy.yaml").write_text((run / "toy.yaml").read_text().replace("actor_critic", "my_network"))
    status, output = run_cli("play", f"checkpoint={toys.save_constant(run, 1)}", *SMALL)
    assert status == 2, output
    assert "builder my_network" in output
    assert "imports=" in output


def test_a_path_needs_no_escaping(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    run = make_run(tmp_path / "josé" / "lr=3e-4 (a,b) ${x} #1 'q' *")
    name = "last_Antep501rew[5718.81].pth"
    save_untrained(run, 501, name)
    assert run_cli("play", f"checkpoint=~/josé/{run.name}/nn/{name}", *SMALL)[0] == 0
    assert scores(run)[0]["checkpoint"] == name


@pytest.mark.slow
def test_a_follower_waits_for_the_run_and_for_its_successor(tmp_path):
    run = tmp_path / "run"
    flags = ("evaluation=True", "eval.idle_priority=False", "eval.poll_seconds=0.1", *SMALL)
    with Program("player.py", f"dir_to_monitor={run}", *flags, cwd=tmp_path) as player:
        player.wait_for("Waiting for a run to appear")
        save_untrained(make_run(run), 1)
        player.wait_for(lambda: scores(run))
        shutil.rmtree(run / "nn")
        (run / "nn").mkdir()
        save_untrained(run, 2)
        player.wait_for(lambda: len(scores(run)) == 2)
        wait_until(lambda: shutil.rmtree(run, ignore_errors=True) or not run.exists())
        player.wait_for(lambda: player.output.count("Waiting for a run to appear") == 2)
        save_untrained(make_run(run, "Cartpole", "train.params.network.mlp.units=[5]"), 3)
        player.wait_for(lambda: [line["epoch"] for line in scores(run)] == [3])
        assert player.interrupt() == 0
        assert "Traceback" not in player.output


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="SCHED_IDLE")
@pytest.mark.parametrize("leads_a_session", [False, True])  # which it may share with the trainer
@pytest.mark.parametrize("words", [(), ("task=Cartpole", "imports=[tests.toys]")])
def test_a_follower_started_from_a_shell_yields_from_a_session_of_its_own(words, leads_a_session, tmp_path):
    run = make_run(tmp_path / "run")
    words = (f"dir_to_monitor={run}", "evaluation=True", *words, *SMALL)
    with Program("player.py", *words, cwd=tmp_path, own_session=leads_a_session) as player:
        player.wait_for("Waiting for the first checkpoint")
        (scorer,) = psutil.Process(player.process.pid).children()
        assert os.getsid(scorer.pid) == scorer.pid
        player.wait_for(lambda: gives_way(scorer, reserve=1))
        assert player.interrupt() == 0


@needs_shared_runs
@pytest.mark.parametrize(
    ("checkpoint", "least"), [("isaacgym_ant/nn/Ant.pth", 2700), ("omniisaacgym_cartpole/nn/Cartpole.pth", 450)]
)
def test_policies_from_physx_do_well_here_and_the_other_physics_is_said(checkpoint, least, tmp_path):
    status, output = run_cli("play", f"checkpoint={SHARED_RUNS / checkpoint}", "headless=True", f"eval.out={tmp_path}")
    assert status == 0, output
    assert "physics differs" in output
    assert json.loads((tmp_path / "best.json").read_text())["return"]["mean"] >= least


@needs_shared_runs
def test_the_real_custom_network_names_its_builder(tmp_path):
    status, output = run_cli("play", f"dir_to_monitor={SHARED_RUNS / 'custom_network'}", f"eval.out={tmp_path}")
    assert status == 2, output
    assert "actor_critic_mlp_dict" in output
    assert "imports=" in output


@pytest.mark.parametrize("in_hydra_config", [False, True])
def test_a_change_to_a_registered_env_takes_effect_or_is_refused(in_hydra_config, tmp_path):
    run = toys.toy_run(tmp_path / "run", length=5, noise=0.0)
    toys.save_constant(run, 1, 0.5)
    play = ("play", f"dir_to_monitor={run}", "simulator=rl_games", *SMALL)
    if in_hydra_config:
        task = {"name": "Toy", "env": {"episodeLength": 5}}
        train = yaml.safe_load((run / "toy.yaml").read_text())
        (run / "config.yaml").write_text(yaml.safe_dump({"task": task, "train": train}))
        status, output = run_cli(*play, "eval.task.env.episodeLength=9")
        assert status == 2, output
        assert "is no setting" in output
    for change in ("headless=True", "train.params.config.env_config.length=8", "eval.task.env_config.length=12"):
        assert run_cli(*play, change)[0] == 0
    assert [line["return"]["mean"] for line in scores(run)] == [2.5, 4.0, 6.0]


@pytest.mark.slow
def test_a_follower_does_not_make_the_run_folder_that_it_waits_for(tmp_path):
    source, run = toys.toy_run(tmp_path / "source"), tmp_path / "run"
    toys.save_constant(source, 1)
    words = (f"dir_to_monitor={run}", f"run_config={source / 'toy.yaml'}", "imports=[tests.toys]", *SMALL)
    with Program("player.py", *words, "evaluation=True", "eval.idle_priority=False", cwd=tmp_path) as player:
        player.wait_for("Waiting for")
        shutil.copytree(source, run)
        player.wait_for(lambda: scores(run, epoch=1))
