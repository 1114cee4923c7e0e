"""Rollouts played side by side, against the same ones played plainly."""

import pytest

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.rollout.loop import Rollout
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import EvalSettings, Job, Scenario
from tests.scoring.scripted import staged
from tests.support import make_run, untrained_state

SCENARIOS = {
    "changed": Scenario(friction=0.5, mass=1.3, motor=0.7),
    "disturbed": Scenario(push=1.0, push_seconds=0.05, observation_noise=0.05, action_delay=2),
    "sampled": Scenario(sampled=True),
    "short": Scenario(task={"env": {"episodeLength": 3}}),
}


def evaluator_and_weights(folder, task, steps, **settings):
    """Three sets of weights that act strongly, so that episodes end at different times."""
    run = make_run(folder, task, f"task.env.episodeLength={steps}")
    settings = EvalSettings(**{"num_envs": 5, "device": "cpu", "scenarios": SCENARIOS, **settings})
    evaluator, states = make_evaluator(resolve(Job(str(run), eval=settings))), []
    for epoch in (1, 2, 3):
        states.append(untrained_state(run, epoch))
        states[-1]["model"]["a2c_network.mu.weight"] *= epoch**2
    return evaluator, [staged(evaluator, state) for state in states]


def plainly(evaluator, rollout):
    return evaluator.play(rollout.weights, rollout.episodes, rollout.seed, rollout.scenario)


def check_one_simulator_equals_one_at_a_time(folder, task, device, tolerance):
    """More rollouts than slots, of unlike lengths, so that slots are taken over while their neighbours play on."""
    evaluator, weights = evaluator_and_weights(folder, task, 6, device=device, batch=3, num_envs=2)
    names = [*evaluator.scenarios, "nominal", "sampled"]
    rollouts = [Rollout(weights[at % 3], 1 + at % 4, at, name) for at, name in enumerate(names)]
    evaluator.play_all(rollouts, threads=1)
    assert evaluator.simulators.width(threads=1) == 3
    for rollout in rollouts:
        expected = plainly(evaluator, rollout)
        assert rollout.result.lengths.tolist() == expected.lengths.tolist()
        assert rollout.result.returns == pytest.approx(expected.returns, rel=tolerance, abs=tolerance)
    return evaluator
