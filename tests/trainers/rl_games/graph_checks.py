"""Checks of training's graphs that run both with a stand-in on the CPU and on a GPU."""

import torch

from isaac_eval.trainers.rl_games.training.graphed_env import GraphedEnv
from isaac_eval.trainers.rl_games.training.vec_env import TrainingEnv
from tests.envs.contract import random_actions


def random_state(device):
    return [torch.get_rng_state(), *([torch.cuda.get_rng_state(device)] if device != "cpu" else [])]


def check_training_steps_equal_eager(make_env, capture, tolerance=0, replays=True):
    """The envs' episodes must be shorter than 12 steps, so that resets are compared."""
    env, eager = make_env(), make_env()
    device = env.spec.device
    state, random = env.get_state(), random_state(device)
    training = TrainingEnv(env, device, 0, capture)
    assert isinstance(training._env, GraphedEnv) == replays
    torch.testing.assert_close(env.get_state(), state, atol=0, rtol=0)
    torch.testing.assert_close(random_state(device), random, atol=0, rtol=0)

    torch.testing.assert_close(training.reset()["obs"], eager.reset(env.spec.num_envs), atol=0, rtol=0)
    kept, expected = [], []  # compared at the end, as rl_games keeps them across steps
    for actions in 0.1 * random_actions(env.spec, 12):
        kept.append(training.step(actions))
        step = eager.step(actions)
        done = (step.terminated | step.truncated).byte()
        expected.append(({"obs": step.observation}, step.reward, done, {"time_outs": step.truncated}))
    torch.testing.assert_close(kept, expected, atol=tolerance, rtol=tolerance)
    assert any(done.any() for _, _, done, _ in kept)
