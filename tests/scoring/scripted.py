"""An Env whose rewards and endings a test dictates."""

import torch

from isaac_eval.envs.protocol import Step
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.settings import EvalSettings, Limits
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.trainers.rl_games.checkpoints import parse_checkpoint
from isaac_eval.trainers.rl_games.config_files import config_from
from tests import toys


class Scripted:
    """Row i ends after `lengths[i]` steps, again and again. `reward(env, actions)` gives each step's rewards."""

    def __init__(self, lengths, reward=lambda env, actions: torch.ones(len(actions)), agents=1, limit=None):
        self.lengths, self.reward, self.limit = torch.tensor(lengths), reward, limit
        self.spec = EnvSpec(len(lengths) // agents, (3,), Continuous.symmetric(1), "cpu", num_agents=agents)
        self.observation = torch.zeros(len(lengths), 3)

    def reset(self, seed):
        self.steps = torch.zeros_like(self.lengths)
        return self.observation

    def step(self, actions):
        self.steps += 1
        reward, done = self.reward(self, actions[:, 0]), self.steps >= self.lengths
        timed_out = done & (self.lengths == (self.limit or 0))
        self.steps[done] = 0
        return Step(self.observation, reward, done & ~timed_out, timed_out, done)

    def close(self):
        pass


def staged(evaluator, state):
    return evaluator.verify(parse_checkpoint("state", toys.as_bytes(state), Limits()))


def score(env, state=None, scenario="nominal", **settings):
    settings = EvalSettings(**{"episodes": env.spec.num_envs, **settings})
    evaluator = Evaluator(lambda _: env, config_from({"params": toys.PPO}), settings)
    weights = staged(evaluator, state or toys.constant_state(0.0))
    return evaluator.figures(evaluator.play(weights, settings.episodes, settings.seed, scenario), scenario)
