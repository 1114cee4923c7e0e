"""What the observation check costs on a run, and which faults it finds there.

python tools/measure_diagnosis.py RUN [--faults N] [--episodes N]
"""

import argparse
import itertools
import random
import time

import torch

from isaac_eval.envs.protocol import Staged
from isaac_eval.robustness.diagnosis import ObservationCheck
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.trainers.rl_games.checkpoints import read_checkpoint


class Timed:
    """The check, with the CPU time spent in it. Reading the clock counts against it."""

    def __init__(self, check):
        self.check, self.seconds = check, 0.0

    def call(self, method, *arguments):
        started = time.thread_time()
        method(*arguments)
        self.seconds += time.thread_time() - started

    def see(self, slot, step):
        self.call(self.check.see, slot, step)

    def round_ended(self, episodes):
        pass


class Faulty:
    """An env whose observations are multiplied by a matrix on their way to the policy."""

    lacks = (Staged,)

    def __init__(self, env):
        self.inner, self.spec, self.matrix = env, env.spec, None

    def reset(self, seed):
        return self.inner.reset(seed) @ self.matrix

    def step(self, actions):
        step = self.inner.step(actions)
        return step._replace(observation=step.observation @ self.matrix)


def play(evaluator, checkpoint, episodes):
    """The mean return, whether the check warns, and its share of the CPU time."""
    weights, line = evaluator.verify(checkpoint), {"warnings": {}}
    started = time.process_time()
    timed = Timed(ObservationCheck(checkpoint, evaluator.stepper()))
    played = evaluator.play(weights, episodes, 0, observers=[timed])
    timed.call(timed.check.annotate, line)
    return played.returns.mean(), bool(line["warnings"]), timed.seconds / (time.process_time() - started)


def faults(width, most):
    identity, draw = torch.eye(width), random.Random(0)
    pairs = list(itertools.combinations(range(width), 2))
    for pair in draw.sample(pairs, min(most, len(pairs))):
        swapped = identity.clone()
        swapped[list(pair)] = identity[list(pair[::-1])]
        yield "two swapped", swapped
    for factor in (10, 0.1):
        for index in draw.sample(range(width), min(most, width)):
            scaled = identity.clone()
            scaled[index] *= factor
            yield f"one times {factor}", scaled


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("--faults", type=int, default=6, help="of each kind, tried on the last checkpoint")
    parser.add_argument("--episodes", type=int, default=64)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    settings = EvalSettings(num_envs=arguments.episodes, device="cpu")
    resolved = resolve(Job(arguments.run, eval=settings))
    env = resolved.make_env(threads=1)
    by_epoch = {
        each.epoch: each for each in (read_checkpoint(path, settings.limits) for path in resolved.run.checkpoints())
    }
    evaluator = Evaluator(lambda changes: env, resolved.config, settings)
    for epoch in sorted(by_epoch):
        mean, warns, share = play(evaluator, by_epoch[epoch], arguments.episodes)
        print(f"epoch {epoch}: return {mean:.0f}, {'WARNS' if warns else 'silent'}, {share:.2%} of the CPU time")

    faulty = Faulty(env)
    evaluator = Evaluator(lambda changes: faulty, resolved.config, settings)
    for kind, faulty.matrix in faults(env.spec.observation_shape[0], arguments.faults):
        mean, warns, _ = play(evaluator, by_epoch[max(by_epoch)], arguments.episodes)
        print(f"{kind}: return {mean:.0f}, {'found' if warns else 'missed'}")


if __name__ == "__main__":
    main()
