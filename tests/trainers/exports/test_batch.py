"""On the CPU, exports share the threads and the recorded steps, and their own runtime still gives each action."""

import numpy as np
import pytest

from isaac_eval.scoring.timing import seconds_per_score
from tests.trainers.exports.batching import (
    cartpole_exports,
    cartpole_scripts,
    evaluator_and_weights,
    plainly,
    rollouts_of,
)


@pytest.mark.parametrize("save", [cartpole_exports, pytest.param(cartpole_scripts, marks=pytest.mark.slow)])
def test_exports_side_by_side_score_as_alone_to_the_last_digit(save, tmp_path):
    evaluator, weights = evaluator_and_weights(save(tmp_path)[2:], 12)
    assert seconds_per_score(evaluator, 4, 1) > 0  # which needs no file
    rollouts = rollouts_of(evaluator, weights)
    evaluator.play_all(rollouts, threads=2)
    (steppers,) = evaluator.simulators.further.values()
    assert len(steppers) > 1
    assert all(stepper.uses_graphs and not stepper.policy.network.recognised for stepper in steppers)
    for rollout in rollouts:
        assert np.array_equal(rollout.result.returns, plainly(evaluator, rollout).returns)
