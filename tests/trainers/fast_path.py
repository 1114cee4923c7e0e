"""A trainer's standard networks replay as graphs and play side by side, with the scores of the plain way."""

import dataclasses

import numpy as np
import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.capture.cpu_graph import cpu_capture
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.play import configure
from isaac_eval.rollout.loop import Rollout
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Limits


def check_graph_and_slots(run, files, deterministic=False):
    """`files` are two checkpoints that fit the built-in Cartpole."""
    words = [str(run), "task=Cartpole", "eval.num_envs=4", "eval.batch=2", f"eval.deterministic={deterministic}"]
    resolved = resolve(configure(sort_arguments([*words, "eval.max_steps=20"], "play"))[0])
    eager, graphed = make_evaluator(resolved), make_evaluator(resolved)
    eager.stepper().capture, graphed.stepper().capture = None, cpu_capture
    weights = [eager.verify(resolved.run.format.read(file, Limits())) for file in files]
    expected = [eager.play(each, 4, 0).returns for each in weights]
    assert not np.array_equal(*expected)
    assert np.array_equal([graphed.play(each, 4, 0).returns for each in weights], expected)
    assert graphed.stepper().uses_graphs
    assert graphed.simulators.can_batch
    rollouts = [Rollout(each, 4, 0) for each in weights]
    graphed.play_all(rollouts, 1)
    np.testing.assert_allclose([rollout.result.returns for rollout in rollouts], expected, rtol=0)
    _check_stacked(resolved.config, eager.spec, weights, deterministic)


def _check_stacked(config, spec, weights, deterministic):
    """As in the slots of one simulator on a GPU."""
    stacked = config.build_policy(dataclasses.replace(spec, num_envs=2 * spec.num_envs), slots=2)
    alone, random = [config.build_policy(spec) for _ in weights], torch.Generator().manual_seed(0)
    stacked.network.noise = torch.randn(2 * spec.num_envs, 1, generator=random)
    for slot, (policy, own) in enumerate(zip(alone, weights)):
        policy.load(own)
        policy.network.noise = stacked.network.noise.chunk(2)[slot]
        stacked.load_slot(own, slot)
    for observation in torch.randn(3, 2 * spec.num_envs, 4, generator=random):
        expected = [policy.act(own, None, deterministic) for policy, own in zip(alone, observation.chunk(2))]
        torch.testing.assert_close(stacked.act(observation, None, deterministic), torch.cat(expected))
