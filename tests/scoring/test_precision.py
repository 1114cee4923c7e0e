"""A trainer may turn on TF32 for its whole process. Scores are played in float32, and training keeps its setting."""

import pytest
import torch

from tests.scoring.batching import evaluator_and_weights

backends = torch.backends
SWITCHES = (backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn, backends.mkldnn.matmul)


def precisions():
    return [switch.fp32_precision for switch in SWITCHES]


class Watcher:
    def __init__(self):
        self.seen = set()

    def see(self, slot, step):
        self.seen.update(precisions())

    def round_ended(self, episodes):
        pass


@pytest.fixture(autouse=True)
def precision_restored():
    overall, each = torch.get_float32_matmul_precision(), precisions()
    yield
    torch.set_float32_matmul_precision(overall)
    for switch, precision in zip(SWITCHES, each):
        switch.fp32_precision = precision


@pytest.mark.parametrize("way", ["as rl_games does", "by operation"])
def test_scoring_plays_in_float32_and_leaves_trainings_tf32_on(way, tmp_path):
    evaluator, weights = evaluator_and_weights(tmp_path, "Cartpole", 3, scenarios={})
    if way == "as rl_games does":
        torch.set_float32_matmul_precision("high")
    else:
        backends.cuda.matmul.fp32_precision = "tf32"
    before, watcher = precisions(), Watcher()
    evaluator.play(weights[0], 2, 0, observers=[watcher])
    assert watcher.seen == {"ieee"}
    assert precisions() == before
    if way == "as rl_games does":
        assert torch.get_float32_matmul_precision() == "high"
        assert backends.cudnn.allow_tf32
