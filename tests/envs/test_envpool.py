"""The real EnvPool, which `make test-slow` installs."""

import numpy as np
import pytest

from isaac_eval.envs.protocol import Pixels
from tests.envs.building import (
    ONE_SHOT,
    TINY_TRAINING,
    bare_cartpole_run,
    gymnasium_env,
    push_towards_the_pole,
    rl_games_env,
    stock_policy,
)
from tests.envs.contract import EnvContract
from tests.support import run_cli, scores

pytestmark = pytest.mark.slow

SEEDED = ("eval.episodes=10", "eval.num_envs=4", "eval.seed=7")


class TestAsATask(EnvContract):
    steps_to_end = 30
    horizon = 25
    abilities = (Pixels,)

    def make(self):
        return gymnasium_env("Pendulum-v1", pixels=True, backend="envpool", episodeLength=12)


class TestInRlGamesWrapper(EnvContract):
    steps_to_end = 200
    horizon = 40
    abilities = (Pixels,)

    def make(self):
        return rl_games_env("envpool", pixels=True, env_name="CartPole-v1")


def plain_pool_mean(name, make_act, **arguments):
    """A pool of one env for each episode."""
    import envpool

    returns = []
    for seed in range(7, 17):
        pool = envpool.make(name, "gymnasium", num_envs=1, seed=seed, **arguments)
        act, observation, total, over = make_act(pool), pool.reset()[0], 0.0, False
        while not over:
            observation, reward, terminated, truncated, _ = pool.step(np.array([act(observation[0])]))
            total, over = total + reward[0], terminated[0] or truncated[0]
        returns.append(total)
    return np.mean(returns)


def test_a_bare_run_scores_as_a_plain_loop(tmp_path):
    run = bare_cartpole_run(tmp_path, "envpool", env_name="CartPole-v1", seed=99)
    status, output = run_cli("play", f"dir_to_monitor={run}", *ONE_SHOT, *SEEDED)
    assert status == 0, output
    expected = plain_pool_mean("CartPole-v1", lambda _: push_towards_the_pole)
    assert [line["return"]["mean"] for line in scores(run)] == [pytest.approx(expected)]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Pendulum-v1", "CartPole-v1"])
def test_the_workers_score_is_that_of_a_plain_loop(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    task = ("task=Gymnasium", f"task.env.id={name}", "task.env.backend=envpool", "task.env.episodeLength=30")
    worker = ("eval_worker=True", "eval.idle_priority=False")
    status, output = run_cli("train", *task, *worker, *TINY_TRAINING, *ONE_SHOT, *SEEDED)
    assert status == 0, output
    run = tmp_path / "runs" / "run"
    (line,), (checkpoint,) = scores(run, epoch=1), (run / "nn").glob("last_*")
    expected = plain_pool_mean(name, lambda pool: stock_policy(run, checkpoint.name, pool), max_episode_steps=30)
    assert line["return"]["mean"] == pytest.approx(expected, rel=1e-5)
