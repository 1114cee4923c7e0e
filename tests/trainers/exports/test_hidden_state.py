"""A TorchScript export may keep its memory in any attribute, and may return an action without a batch axis."""

import copy
from typing import List, Optional

import pytest
import torch
from torch import nn

from isaac_eval.policy.exported import ExportedPolicy
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.settings import Limits
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.trainers.torchscript.checkpoints import FORMAT
from isaac_eval.trainers.torchscript.runtime import open_export

ROWS = 4


class Unbatched(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(6, 2)

    def forward(self, observation):
        row = observation.squeeze(0)
        return self.layer(torch.cat((row[:3], row.tanh()), dim=0))


class InATensor(Unbatched):
    def __init__(self):
        super().__init__()
        self.past = torch.ones(2, 3)

    def forward(self, observation):
        self.past[0] = self.past[1].clone()
        self.past[1] = observation[0]
        return self.layer(self.past.flatten())


class InAList(Unbatched):
    past: List[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.past = [torch.zeros(1, 3), torch.zeros(1, 3)]

    def forward(self, observation):
        self.past = [self.past[1], observation]
        return self.layer(torch.cat(self.past, dim=1)), observation


class MadeInTheFirstCall(Unbatched):
    past: Optional[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.past = None

    def forward(self, observation):
        past = self.past
        self.past = observation
        return self.layer(torch.cat((observation if past is None else past, observation), dim=1))


class WithAClock(Unbatched):
    def __init__(self):
        super().__init__()
        self.steps, self.has_begun = 0, False

    def forward(self, observation):
        self.steps += 1
        scale, self.has_begun = float(self.steps) if self.has_begun else -1.0, True
        return scale * self.layer(observation.repeat(1, 2))


@pytest.mark.parametrize("kind", [Unbatched, InATensor, InAList, MadeInTheFirstCall, WithAClock])
def test_each_env_acts_as_a_copy_of_its_own_that_is_replaced_at_each_reset(kind, tmp_path):
    torch.manual_seed(0)
    module = nn.Sequential(kind()).requires_grad_(False)
    torch.jit.script(module).save(tmp_path / "policy.pt")
    spec = EnvSpec(ROWS, (3,), Continuous.symmetric(2), "cpu")
    policy = ExportedPolicy(lambda weights: open_export(weights, spec), spec, None)
    policy.load(policy.stage(ActorWeights.of(FORMAT.read(tmp_path / "policy.pt", Limits()).groups["members"])))
    copies = [copy.deepcopy(module) for _ in range(ROWS)]
    for observations, dones in zip(torch.randn(8, ROWS, 3), torch.rand(8, ROWS) < 0.3):
        returned = [own(row[None]) for own, row in zip(copies, observations)]
        expected = torch.stack([(each[0] if isinstance(each, tuple) else each).flatten() for each in returned])
        torch.testing.assert_close(policy.act(observations), expected)
        policy.reset(dones)
        copies = [copy.deepcopy(module) if done else own for own, done in zip(copies, dones)]
    assert kind is not Unbatched or policy.network.export.widened
