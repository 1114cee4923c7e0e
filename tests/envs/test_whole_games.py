"""Atari's training aids do not reach a score. The game is a stand-in; the wrappers are the libraries' own."""

import gymnasium
import numpy as np
import pytest
import yaml
from rl_games.common import env_configurations, wrappers
from stable_baselines3.common import atari_wrappers

from tests import toys
from tests.support import run_cli, scores
from tests.trainers.rsl_rl import saved

LIVES, STEPS, POINTS = 3, 4, 10.0


class Game(gymnasium.Env):
    """Each life lasts the same steps. All but the first of them, which a wrapper may take, give points."""

    observation_space, action_space = gymnasium.spaces.Box(-1, 1, (3,)), gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, episodic_life=False, reward_clip=False):
        self.ale, self.episodic_life, self.points = self, episodic_life, 1.0 if reward_clip else POINTS

    def lives(self):
        return LIVES - self.steps // STEPS

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return np.zeros(3, np.float32), {}

    def step(self, action):
        reward, self.steps = self.points if self.steps % STEPS else 0.0, self.steps + 1
        ended = self.steps % STEPS == 0 and (self.episodic_life or not self.lives())
        return np.zeros(3, np.float32), reward, ended, False, {}


def in_rl_games_wrappers():
    return wrappers.ClipRewardEnv(wrappers.EpisodicLifeEnv(wrappers.OldAPIWrapper(Game())))


def in_sb3_wrappers():
    return atari_wrappers.ClipRewardEnv(atari_wrappers.EpisodicLifeEnv(Game()))


env_configurations.register("game", {"vecenv_type": "RAY", "env_creator": Game})
env_configurations.register("wrapped_game", {"vecenv_type": "RAY", "env_creator": in_rl_games_wrappers})
gymnasium.register("Game-v0", Game)
gymnasium.register("WrappedGame-v0", in_sb3_wrappers)


def game_score(run, *words):
    status, output = run_cli("play", run, "headless=True", "eval.episodes=4", "eval.num_envs=2", *words)
    assert status == 0, output
    return scores(run)[0]["return"]["mean"]


def rl_games_run(folder, name, **arguments):
    run = toys.toy_run(folder, **arguments)
    config = yaml.safe_load((run / "toy.yaml").read_text())
    config["params"]["config"].update(env_name=name, env_config=arguments)
    (run / "toy.yaml").write_text(yaml.safe_dump(config))
    toys.save_constant(run, 1)
    return run


@pytest.mark.parametrize(
    ("name", "arguments"), [("game", {"episodic_life": True, "reward_clip": True}), ("wrapped_game", {})]
)
def test_a_run_of_rl_games_is_scored_by_whole_games(name, arguments, tmp_path):
    run = rl_games_run(tmp_path, name, **arguments)
    assert game_score(run, "eval.retest_episodes=0") == LIVES * (STEPS - 1) * POINTS


@pytest.mark.parametrize(
    "words",
    [("task=Game-v0", "+eval.task.env.kwargs={episodic_life:True,reward_clip:True}"), ("task=WrappedGame-v0",)],
)
def test_a_gymnasium_env_is_scored_by_whole_games(words, tmp_path):
    saved.save(tmp_path, 1)
    words = ("simulator=gymnasium", "activation=elu", "eval.retest_episodes=0", *words)
    assert game_score(tmp_path, *words) == LIVES * (STEPS - 1) * POINTS
