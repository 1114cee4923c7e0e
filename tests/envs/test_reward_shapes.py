"""Rewards and dones of shapes that say which value is whose, and of shapes that do not."""

import re

import numpy as np
import pytest
import torch

import isaac_eval
from isaac_eval.envs.common.serial import SerialEnvs
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.trees import merge
from tests import toys
from tests.envs.toys import Countdown
from tests.support import run_cli, scores


def counting_up(shape):
    """The first of each row's is 1."""
    return np.broadcast_to(1.0 + np.arange(np.prod(shape[1:])).reshape(shape[1:]), shape).copy()


def give_rewards(monkeypatch, *each, **info):
    step, env_info = toys.Toy.step, toys.Toy.get_env_info

    def reshaped(env, actions):
        observation, _, done, extras = step(env, actions)
        return observation, counting_up((env.rows, *each)), done, extras

    monkeypatch.setattr(toys.Toy, "step", reshaped)
    monkeypatch.setattr(toys.Toy, "get_env_info", lambda env: {**env_info(env), **info})


@pytest.mark.parametrize(("each", "info"), [((5, 3), {}), ((3,), {}), ((3,), {"value_size": 2})])
def test_rewards_of_an_unknown_shape_are_refused_by_that_shape(each, info, monkeypatch, tmp_path):
    give_rewards(monkeypatch, *each, **info)
    run = toys.toy_run(tmp_path / "run")
    toys.save_constant(run, 1)
    status, output = run_cli("play", run, "headless=True")
    assert status == 2, output
    assert f"rewards of shape {(64, *each)}" in output
    assert scores(run) == []


@pytest.mark.parametrize(
    ("each", "info", "config"),
    [((), {}, {}), ((1,), {}, {}), ((3,), {"value_size": 3}, {}), ((3,), {}, {"value_size": 3})],
)
def test_one_reward_or_the_first_of_value_size_is_scored(each, info, config, monkeypatch):
    give_rewards(monkeypatch, *each, **info)
    result = isaac_eval.evaluate(toys.constant_state(0.0), merge(toys.PPO, {"config": config}), episodes=4)
    assert result["return"]["mean"] == 5


def first_step(reward, done, agents=1):
    inner = toys.Toy(2, agents=agents)
    inner.step = lambda actions: (inner.reset(), reward, done, {})
    return VectorisedEnv(inner, inner.get_env_info(), "cpu").step(torch.zeros(inner.rows, 1))


def test_a_reward_for_each_agent_of_each_env_goes_to_that_agent():
    assert first_step(np.arange(6.0).reshape(2, 3), np.zeros(2), agents=3).reward.tolist() == [0, 1, 2, 3, 4, 5]


def test_dones_of_an_unknown_shape_are_refused():
    with pytest.raises(isaac_eval.UsageError, match=re.escape("dones of shape (2, 4)")):
        first_step(np.zeros(2), np.zeros((2, 4)))


def test_a_single_env_needs_a_value_size_for_several_rewards():
    class Several(Countdown):
        def step(self, action):
            observation, _, *others = super().step(action)
            return observation, np.array([2.0, 7.0, 9.0]), *others

    def first_reward():
        env = SerialEnvs([Several()], "cpu")
        env.reset(0)
        return env.step(torch.zeros(1, dtype=torch.int64)).reward.item()

    with pytest.raises(isaac_eval.UsageError, match=re.escape("rewards of shape (3,)")):
        first_reward()
    Several.value_size = 3
    assert first_reward() == 2
