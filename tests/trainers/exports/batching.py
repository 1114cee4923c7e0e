"""Exports of several kinds in one run, played side by side, against the same ones in their own runtime."""

import torch
from torch import nn

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.rollout.loop import Rollout
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Limits
from tests.trainers.exports.exporting import Applying, Recurrent, mlp, save_onnx, save_script

SCENARIOS = {
    "disturbed": {"friction": 0.5, "push": 1.0, "push_seconds": 0.05, "observation_noise": 0.05, "action_delay": 2}
}


def cartpole_exports(folder, recurrent=False):
    """Three of one form, one of another, and one that holds no standard network."""

    def module(seed, has_memory):
        torch.manual_seed(seed)
        return Recurrent(4) if has_memory else mlp(seed, 4)

    modules = [*(module(seed, recurrent) for seed in range(3)), module(3, not recurrent)]
    modules.append(nn.Sequential(mlp(4, 4), Applying(torch.sin)))
    return [save_onnx(each, folder / f"policy_{index}.onnx", 4) for index, each in enumerate(modules)]


def cartpole_scripts(folder):
    """As TorchScript: four of one form, and one with memory, which is not recognised."""
    modules = [*(mlp(seed, 4) for seed in range(4)), Recurrent(4)]
    return [save_script(each, folder / f"policy_{index}.pt") for index, each in enumerate(modules)]


def evaluator_and_weights(paths, steps, **settings):
    settings = {"num_envs": 4, "device": "cpu", "max_steps": steps, "scenarios": SCENARIOS, **settings}
    resolved = resolve(make_job(paths[0], {"single": True, "task": "Cartpole", "trust_code": True, "eval": settings}))
    evaluator = make_evaluator(resolved)
    return evaluator, [evaluator.verify(resolved.run.format.read(path, Limits())) for path in paths]


def rollouts_of(evaluator, weights):
    """More than there are slots, and of unlike lengths, so that slots are taken over while others play on."""
    pairs = [(each, name) for name in evaluator.scenarios for each in weights]
    return [Rollout(each, 2 + at % 5, at, name) for at, (each, name) in enumerate(pairs)]


def plainly(evaluator, rollout):
    return evaluator.play(rollout.weights, rollout.episodes, rollout.seed, rollout.scenario)
