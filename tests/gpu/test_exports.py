"""A standard network in an export gets the device, the batch and the graph. Any other runs in its own runtime."""

import pytest
import torch

import isaac_eval
from isaac_eval.policy import exported
from isaac_eval.scoring.timing import seconds_per_score
from tests.gpu.device import DEVICE, REHEARSAL, cuda_only
from tests.trainers.exports.batching import (
    cartpole_exports,
    cartpole_scripts,
    evaluator_and_weights,
    plainly,
    rollouts_of,
)

pytestmark = pytest.mark.gpu
STEPS = 6


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    if REHEARSAL:
        monkeypatch.setattr(exported, "_is_on_a_gpu", lambda spec: True)


@pytest.mark.parametrize("kind", ["mlp", "lstm", "torchscript"])
def test_exports_batched_and_alone_equal_those_in_their_own_runtime(kind, tmp_path, monkeypatch):
    paths = cartpole_scripts(tmp_path) if kind == "torchscript" else cartpole_exports(tmp_path, kind == "lstm")
    with monkeypatch.context() as patch:
        patch.setattr(exported, "_is_on_a_gpu", lambda spec: False)
        reference, weights = evaluator_and_weights(paths, STEPS, device=DEVICE)
        for stepper in reference.simulators.first.values():
            stepper.capture = None
        expected = [plainly(reference, rollout).returns for rollout in rollouts_of(reference, weights)]

    evaluator, weights = evaluator_and_weights(paths, STEPS, device=DEVICE, batch=3)
    rollouts = rollouts_of(evaluator, weights)
    evaluator.play_all(rollouts, threads=1)
    for rollout, returns in zip(rollouts, expected):
        assert rollout.result.returns == pytest.approx(returns, rel=1e-3, abs=1e-3)
        assert plainly(evaluator, rollout).returns == pytest.approx(returns, rel=1e-3, abs=1e-3)
        assert evaluator.stepper(rollout.scenario).policy.network.capturable == (rollout.weights is not weights[-1])
    (shared,), (alone,) = evaluator.simulators.further.values()
    assert (len(shared.slots), len(alone.slots)) == (3, 1)
    assert shared.policy.network.capturable
    assert shared.uses_graphs
    assert alone.uses_graphs
    assert evaluator.stepper().uses_graphs


def test_exports_that_cannot_share_a_simulator_are_asked_for_one_at_a_time(tmp_path):
    standard, *_, other = cartpole_exports(tmp_path)
    evaluator, weights = evaluator_and_weights([other, standard], 2, device=DEVICE, batch=3, scenarios={})
    for rollout, width in zip(rollouts_of(evaluator, weights), (1, 3)):
        evaluator.play_all([rollout], threads=1)
        assert evaluator.simulators.width(1) == width


@cuda_only
def test_a_run_of_exports_is_timed_before_it_has_a_file(tmp_path):
    evaluator, _ = evaluator_and_weights(cartpole_exports(tmp_path), 64, device=DEVICE, scenarios={})
    assert seconds_per_score(evaluator, 4, 1) > 0


def test_a_loaded_export_acts_on_the_device_as_on_the_cpu(tmp_path):
    observations = torch.randn(3, 7, 4, generator=torch.Generator().manual_seed(0))
    for path in cartpole_exports(tmp_path)[2:]:
        ours, on_cpu = isaac_eval.load_policy(path, device=DEVICE), isaac_eval.load_policy(path)
        for observation in observations:
            torch.testing.assert_close(
                ours.act(observation.to(DEVICE)).cpu(), on_cpu.act(observation), atol=1e-4, rtol=0
            )
