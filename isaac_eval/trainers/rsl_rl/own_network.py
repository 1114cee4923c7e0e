"""A policy around the network of a project's own runner, whose weights are swapped in place."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import StateDicts
from isaac_eval.policy.policy import Policy, StagedWeights
from isaac_eval.policy.weights import ActorWeights, check_finite
from isaac_eval.spaces import EnvSpec, Observation
from isaac_eval.trainers.rsl_rl.checkpoints import is_for_training
from isaac_eval.trainers.rsl_rl.inference import Inference

_SPREADS = ("std", "log_std")


class _OwnNetwork:
    """A Network without buffers. All policies share the runner's modules, and each puts its weights in as it acts."""

    capturable = False

    def __init__(self, inference: Inference, device: str, sigma: float | None) -> None:
        self.buffers: list[Tensor] = []
        self.shapes = {key: tuple(tensor.shape) for key, tensor in inference.acting.items()}
        self.staged: StagedWeights | None = None
        self.spread_key = next(
            (key for key, shape in self.shapes.items() if key.partition("/")[2] in _SPREADS and len(shape) == 1), ""
        )
        self._inference, self._device, self._sigma = inference, device, sigma

    def stage(self, weights: ActorWeights) -> list[Tensor]:
        for key, shape in self.shapes.items():
            if key not in weights.arrays:
                raise InvalidCheckpoint(f"wrong network: the file lacks {key}, of shape {shape}")
            if weights.arrays[key].shape != shape:
                found = weights.arrays[key].shape
                raise InvalidCheckpoint(f"wrong network: {key} has shape {found}, where the source gives {shape}")
            check_finite(key, weights.arrays[key])
        for key in sorted(weights.arrays.keys() - self._inference.saved.keys()):
            if not is_for_training(key):
                raise InvalidCheckpoint(f"wrong network: the source has no place for {key[:80]}")
        return [torch.tensor(weights.arrays[key]) for key in self.shapes]

    def put_in(self) -> None:
        assert self.staged
        if self._inference.holds is not self.staged:
            for live, values in zip(self._inference.acting.values(), self.staged.tensors):
                live.copy_(values)
            self._inference.holds = self.staged

    def initial_state(self, rows: int) -> list[Tensor]:
        shapes = self._inference.memory.shapes
        return [torch.zeros(layers, rows, units, device=self._device) for layers, units in shapes]

    @torch.no_grad()
    def forward(
        self, observation: Observation, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        self.put_in()
        values = (
            [observation[name] for name in self._inference.parts] if isinstance(observation, dict) else [observation]
        )
        actions, state = self._inference(values, state)
        if not deterministic:
            spread = self._inference.acting[self.spread_key]
            std = spread.exp() if self.spread_key.endswith("log_std") else spread
            if self._sigma is not None:
                std = torch.tensor(self._sigma).exp()
            actions = actions + torch.randn_like(actions) * std
        return actions.to(self._device, torch.float32), state


class OwnPolicy(Policy):
    """A Policy that acts through a project's own network."""

    network: _OwnNetwork

    def __init__(self, inference: Inference, spec: EnvSpec, sigma: float | None) -> None:
        network = _OwnNetwork(inference, spec.device, sigma)
        super().__init__(network, spec, can_sample=bool(network.spread_key))

    def load(self, staged: StagedWeights) -> None:
        self.network.staged = staged
        self.network.put_in()
        super().load(staged)


def saved_groups(inference: Inference) -> StateDicts:
    """The network's present weights, as a checkpoint of them is read."""
    groups: StateDicts = {}
    for name, tensor in inference.saved.items():
        group, _, key = name.partition("/")
        if not is_for_training(group):
            groups.setdefault(group, {})[key] = tensor.cpu().numpy().copy()
    return groups
