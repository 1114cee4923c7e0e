"""Gymnasium's envs and rl_games', single and batched, under the contract of the built-in tasks."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from rl_games.common import env_configurations, vecenv

from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.envs.protocol import Pixels, Skippable, Visible, ability
from tests.envs.building import gymnasium_env, rl_games_env
from tests.envs.contract import EnvContract
from tests.envs.toys import Countdown


class Short(EnvContract):
    steps_to_end = 30
    horizon = 15  # past the first episode's end


class TestContinuous(Short):
    abilities = (Skippable, Pixels)

    def make(self):
        return gymnasium_env("Pendulum-v1", pixels=True, episodeLength=12)

    def test_its_timing_is_the_envs(self, env):
        assert (env.spec.step_time, env.spec.episode_length) == (1 / 30, 12)


class TestDiscreteObservations(Short):
    random_starts = False

    def make(self):
        return gymnasium_env("FrozenLake-v1", episodeLength=12)


class TestFromPixels(Short):
    horizon = 4
    steps_to_end = 10

    def make(self):
        return gymnasium_env("Pendulum-v1", 2, fromPixels=True, episodeLength=3)


class TestImagesThatCannotRender(Short):
    abilities = (Pixels,)

    def make(self):
        return gymnasium_env("AdapterGlimpse-v0", pixels=True)


class TestMujoco(Short):
    abilities = (Visible,)

    def make(self):
        return gymnasium_env("Hopper-v5", pixels=True, episodeLength=12)


class TestRayTypeWithoutRay(Short):
    abilities = (Skippable, Pixels)
    steps_to_end = 200

    def make(self):
        return rl_games_env("CartPole-v1", pixels=True)


class TestRayTypeInAnOldStyleWrapper(Short):
    def make(self):
        return rl_games_env("openai_gym", name="Pendulum-v1", frames=2, max_episode_steps=12)


def countdowns(mode):
    return SyncVectorEnv([Countdown] * 3, autoreset_mode=mode)


def info_of(envs):
    return {"observation_space": envs.single_observation_space, "action_space": envs.single_action_space}


class UsersVecEnv(vecenv.IVecEnv):
    def __init__(self, mode):
        self.env = countdowns(mode)

    def reset(self):
        return self.env.reset()[0]

    def step(self, actions):
        observation, reward, terminated, truncated, info = self.env.step(actions)
        return observation, reward, terminated | truncated, {**info, "time_outs": truncated}

    def get_env_info(self):
        return info_of(self.env)


vecenv.register("ADAPTER_TEST", lambda _name, _count, mode, seed: UsersVecEnv(mode))
env_configurations.register("adapter_test", {"vecenv_type": "ADAPTER_TEST"})


class AutoReset(Short):
    def test_each_episode_is_accounted_for_exactly(self, env):
        """The first observation of a Countdown tells its length."""
        promised = env.reset(0)[:, 0] * 8
        earned, running, checked = torch.zeros(3), torch.ones(3, dtype=torch.bool), 0
        for _ in range(60):
            step = env.step(torch.zeros(3, dtype=torch.int64))
            earned += step.reward * running
            done = step.terminated & running
            assert torch.equal(earned[done], promised[done])
            if done.any():
                assert torch.equal(step.outcomes["success"][done].bool(), promised[done] % 2 == 0)
            checked += int(done.sum())
            running = (running & ~done) | step.first
            earned[step.first], promised[step.first] = 0, step.observation[step.first, 0] * 8
        assert checked > 20


class TestSingleEnvs(AutoReset):
    def make(self):
        return gymnasium_env("AdapterCountdown-v0")

    def test_a_discrete_space_may_start_anywhere(self, env):
        env.reset(0)
        env.step(torch.tensor([0, 1, 0]))
        assert [own.unwrapped.last_action for own in env.envs] == [5, 6, 5]


class TestVecEnvThatResetsInTheSameStep(AutoReset):
    def make(self):
        return rl_games_env("adapter_test", mode=AutoresetMode.SAME_STEP)


class TestVecEnvThatResetsInTheNextStep(AutoReset):
    def make(self):
        return rl_games_env("adapter_test", mode=AutoresetMode.NEXT_STEP)


class TestVectorEnvThatNeverResets(AutoReset):
    def make(self):
        envs = countdowns(AutoresetMode.DISABLED)
        return VectorisedEnv(envs, info_of(envs), "cpu")

    def test_env_k_is_seeded_with_the_seed_plus_k(self, env):
        np.testing.assert_array_equal(env.reset(4), [Countdown().reset(seed=4 + k)[0] for k in range(3)])


class TestGymnasiumsNativeVectorEnv(Short):
    steps_to_end = 200

    def make(self):
        envs = gymnasium.make_vec("CartPole-v1", 3, "vector_entry_point")
        return VectorisedEnv(envs, info_of(envs), "cpu")


@pytest.mark.parametrize("name", ["Pendulum-v1", "AdapterGlimpse-v0"])
def test_pictures_are_offered_only_when_asked_for(name):
    assert ability(gymnasium_env(name), Pixels) is None


def test_looking_changes_nothing_even_where_rendering_draws_random_numbers():
    watched, alone = gymnasium_env("AdapterCountdown-v0", pixels=True), gymnasium_env("AdapterCountdown-v0")
    assert torch.equal(watched.reset(1), alone.reset(1))
    for _ in range(12):
        watched.pixels(0)
        actions = torch.zeros(3, dtype=torch.int64)
        assert torch.equal(watched.step(actions).observation, alone.step(actions).observation)
