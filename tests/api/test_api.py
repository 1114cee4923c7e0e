import itertools
import logging
import random
import shutil

import numpy as np
import pytest
import torch
from rl_games.common import env_configurations
from rl_games.torch_runner import Runner

import isaac_eval
from isaac_eval.trees import merge
from tests import toys
from tests.support import REPO, run_cli, run_program, scores


@pytest.fixture(autouse=True)
def _restore_logging():
    yield
    logging.getLogger("isaac_eval").handlers.clear()
    logging.getLogger("isaac_eval").propagate = True


def runner(env_name="toy", **player):
    made = isaac_eval.use_player(Runner())
    made.load({"params": merge(toys.PPO, {"config": {"player": player, "env_name": env_name}})})
    return made


def test_importing_the_package_loads_no_torch_and_no_simulator(tmp_path):
    script = "import sys, isaac_eval; isaac_eval.start_worker, isaac_eval.evaluate; print(*sys.modules)"
    assert not {"torch", "mujoco", "rl_games"} & set(run_program("-c", script, cwd=tmp_path).split())


def test_the_docs_list_the_whole_api():
    page = (REPO / "docs" / "api.md").read_text()
    assert [name for name in isaac_eval.__all__ if f"`{name}" not in page or not getattr(isaac_eval, name)] == []


def test_weights_in_memory_score_as_their_file_does_and_disturb_nothing(tmp_path):
    agent, checkpoint = toys.train_with_rl_games(tmp_path / "run", toys.PPO)
    files = sorted(tmp_path.rglob("*"))
    streams = lambda: (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())  # noqa: E731
    before = streams()
    results = [
        isaac_eval.evaluate(checkpoint, deterministic=False),
        isaac_eval.evaluate(agent.get_full_state_weights(), {"params": toys.PPO}, deterministic=False),
        isaac_eval.evaluate(agent.model.state_dict(), tmp_path / "run" / "toy.yaml", deterministic=False),
    ]
    assert len({(result["weights"], result["return"]["mean"]) for result in results}) == 1
    assert (streams(), sorted(tmp_path.rglob("*"))) == (before, files)


def test_wrong_arguments_raise_usage_errors():
    with pytest.raises(isaac_eval.UsageError, match="run_config="):
        isaac_eval.evaluate(toys.constant_state(0.0))
    with pytest.raises(isaac_eval.UsageError, match="Did you mean episodes"):
        isaac_eval.evaluate(toys.constant_state(0.0), toys.PPO, episode=3)
    with pytest.raises(isaac_eval.UsageError, match=r"shape \(3,\)"):
        isaac_eval.load_policy(toys.constant_state(0.0), toys.PPO).act(np.zeros((3, 2)))


@pytest.mark.parametrize("vecenv", [False, True])
def test_the_drop_in_plays_games_num_games(vecenv, tmp_path):
    checkpoint = str(toys.save_constant(toys.toy_run(tmp_path / "run"), 1, 0.5))
    results = {}
    for deterministic in (True, False):
        player = runner(games_num=10, deterministic=deterministic, use_vecenv=vecenv).create_player()
        player.restore(checkpoint)
        results[deterministic] = player.run()
    assert results[True]["episodes"] == 10
    assert results[True]["return"]["mean"] == pytest.approx(2.5, abs=0.2)
    assert results[False]["return"]["std"] > 3 * results[True]["return"]["std"]
    player.has_batch_dimension = True
    assert player.get_action(torch.zeros(2, 3), True).tolist() == [[0.5], [0.5]]


def test_the_drop_in_plays_a_lone_gym_env(tmp_path):
    made = runner("MountainCarContinuous-v0", games_num=1)
    result = made.create_player().run()
    assert (result["episodes"], result["metrics"]["timeout_rate"] + result["metrics"]["fall_rate"]) == (1, 1)


def test_the_drop_in_follows_a_folder_and_swaps_within_update_checkpoint_freq(tmp_path, monkeypatch):
    run, played, step = toys.toy_run(tmp_path / "run"), [], toys.Toy.step
    toys.save_constant(run, 1, 0.25)

    def watched(env, actions):
        played.append(float(actions[0, 0]))
        if len(played) == 120:  # the first score takes 80 steps, the check that it repeats 5, and doing nothing 20
            toys.save_constant(run, 2, 0.75)
        return step(env, actions)

    monkeypatch.setattr(toys.Toy, "step", watched)
    monkeypatch.setattr("isaac_eval.store.watching.changes.Changes.scan_is_due", lambda _: True)
    options = {"evaluation": True, "dir_to_monitor": str(run / "nn"), "games_num": 200, "update_checkpoint_freq": 7}
    runner(**options).run({"train": False, "play": True})
    assert [(line["epoch"], line["episodes"]) for line in scores(run)] == [(1, 64), (2, 64)]
    assert played.index(0.75) == 105 + 21
    assert 200 <= (len(played) - 20) * 4 / 5 < 210


def test_the_drop_in_plays_the_weights_that_the_script_gave_it_last(tmp_path):
    player, state = runner(games_num=8).create_player(), toys.constant_state(0.5)
    state["model"]["a2c_network.value.bias"] += 7.0
    torch.save(state, tmp_path / "a.pth")
    player.restore(str(tmp_path / "a.pth"))
    assert player.model.a2c_network.value.bias.item() == 7.0
    player.set_weights(toys.constant_state(-0.5))
    assert player.run()["return"]["mean"] == pytest.approx(-2.5, abs=0.3)
    player.restore(str(tmp_path / "a.pth"))
    player.model.load_state_dict(toys.constant_state(1.0)["model"])
    assert player.run()["return"]["mean"] == pytest.approx(5.0, abs=0.3)


def test_the_drop_in_waits_for_a_deleted_folder_and_follows_the_new_one(tmp_path, monkeypatch):
    run, steps, step = toys.toy_run(tmp_path / "run"), itertools.count(1), toys.Toy.step
    toys.save_constant(run, 1, 0.25)
    toys.save_constant(toys.toy_run(tmp_path / "next"), 2, 0.75)

    def deleting(env, actions):
        if next(steps) == 10:
            shutil.rmtree(run)
        return step(env, actions)

    def moving_in(message, *_):
        if message.startswith("Waiting for a run"):
            (tmp_path / "next").rename(run)

    monkeypatch.setattr(toys.Toy, "step", deleting)
    monkeypatch.setattr("isaac_eval.app.scorer.score.log.info", moving_in)
    runner(evaluation=True, dir_to_monitor=str(run / "nn"), games_num=64).run({"train": False, "play": True})
    assert [line["epoch"] for line in scores(run)] == [2]


@pytest.mark.parametrize("length", [np.int64(9), [np.int64(9)], {np.int64(9): 1}])
def test_an_env_argument_that_is_no_plain_data_is_refused_and_not_dropped(length, tmp_path):
    params = merge(toys.PPO, {"config": {"env_config": {"length": length}}})
    with pytest.raises(isaac_eval.UsageError, match=r"env_config\.length"):
        isaac_eval.evaluate(toys.constant_state(0.0), params)
    with pytest.raises(isaac_eval.UsageError, match=r"env_config\.length"):
        isaac_eval.start_worker(tmp_path, {"params": params})


def test_the_drop_in_plays_a_lone_env_that_has_get_env_info(monkeypatch):
    class Lone:
        observation_space, action_space = toys.OBSERVATIONS["flat"](), toys.ACTIONS["unit"]()

        def get_env_info(self):
            return env_configurations.get_env_info(self)

        def reset(self):
            return np.zeros(3)

        def step(self, action):
            return np.zeros(3), 2.0, True, {}

    monkeypatch.setitem(env_configurations.configurations, "lone", {"vecenv_type": "RAY", "env_creator": Lone})
    assert runner("lone", games_num=3).create_player().run()["return"]["mean"] == 2.0


def test_task_and_network_settings_that_are_no_plain_data_are_refused_too(tmp_path):
    hydra = {"task": {"name": "Cartpole", "env": {"episodeLength": np.int64(9)}}, "train": {"params": toys.PPO}}
    with pytest.raises(isaac_eval.UsageError, match=r"task\.env holds"):
        isaac_eval.evaluate(toys.constant_state(0.0), hydra)
    with pytest.raises(isaac_eval.UsageError, match=r"network\.gain holds"):
        isaac_eval.load_policy(toys.constant_state(0.0), merge(toys.PPO, {"network": {"gain": np.float32(2)}}))
    with pytest.raises(isaac_eval.UsageError, match=r"task\.env_config holds"):
        isaac_eval.start_worker(tmp_path, toys.PPO, task={"env_config": {"length": np.int64(9)}})


def test_the_drop_in_keeps_scores_apart_that_differ_in_an_isaac_gym_tasks_cfg(tmp_path, monkeypatch):
    class Task(toys.Toy):
        device, num_actions = "cpu", 1

        def __init__(self, cfg):
            super().__init__(cfg["env"]["numEnvs"], length=cfg["env"]["episodeLength"], noise=0.0)
            self.cfg, self.reset_buf, self.progress_buf = cfg, torch.zeros(self.rows), torch.zeros(self.rows)

        def step(self, actions):
            if self.reset_buf.all():
                self.reset_buf[:] = 0
                return self.reset(), np.zeros(self.rows), np.zeros(self.rows), {}
            return super().step(actions)

    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1, 0.5)
    for envs, length in ((4, 5), (2, 5), (4, 8)):
        task = Task({"env": {"numEnvs": envs, "episodeLength": length}})
        monkeypatch.setitem(env_configurations.configurations, "task", {"env_creator": lambda task=task: task})
        runner("task", evaluation=True, dir_to_monitor=str(run), games_num=4).run({"train": False, "play": True})
    assert [line["return"]["mean"] for line in scores(run)] == [2.5, 4.0]


@pytest.mark.parametrize("as_file", [False, True])
def test_the_config_that_a_worker_was_given_serves_later_commands(as_file, tmp_path):
    run, config = tmp_path / "run", toys.toy_run(tmp_path / "elsewhere") / "toy.yaml" if as_file else toys.PPO
    isaac_eval.start_worker(run, config, imports=["tests.toys"]).stop(finish=False)
    shutil.rmtree(tmp_path / "elsewhere", ignore_errors=True)
    (run / "nn").mkdir()
    toys.save_constant(run, 1)
    status, output = run_cli("play", f"dir_to_monitor={run}", "headless=True", "eval.retest_episodes=0")
    assert status == 0, output
    assert [line["epoch"] for line in scores(run)] == [1]
