import pytest

from isaac_eval.rollout.loop import Rollout
from isaac_eval.scoring.timing import seconds_per_score
from tests.gpu.device import DEVICE, cuda_only
from tests.scoring.batching import check_one_simulator_equals_one_at_a_time, evaluator_and_weights

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("task", ["Ant", "Cartpole"])
def test_checkpoints_and_scenarios_in_one_simulator_equal_one_at_a_time(task, tmp_path):
    evaluator = check_one_simulator_equals_one_at_a_time(tmp_path, task, DEVICE, 1e-2)
    assert all(stepper.uses_graphs for steppers in evaluator.simulators.further.values() for stepper in steppers)


@cuda_only
def test_events_time_every_burst(tmp_path):
    evaluator, weights = evaluator_and_weights(tmp_path, "Ant", 64, device=DEVICE, scenarios={})
    bursts = []
    evaluator.play_all([Rollout(weights[0], 5, 0)], 1, bursts.append)
    assert bursts
    assert min(bursts) > 0
    assert seconds_per_score(evaluator, 5, 1) > 0
