"""Networks made of `layers`. They read nothing back to the host, so they replay as CUDA and CPU graphs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Callable, Optional, Sequence

import torch
from torch import Tensor

from isaac_eval.policy.layers import Layer, Recurrent, Slab, through
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import Discrete, MultiDiscrete, Observation

# (mean, sigma) -> a draw from that normal distribution
Sampler = Callable[[Tensor, Tensor], Tensor]
# (features, action mask, a sampler unless it is to act deterministically) -> actions
Head = Callable[[Tensor, Optional[Tensor], Optional[Sampler]], Tensor]

_FORBIDDEN_LOGIT = -1e8


class SlabNetwork(ABC):
    """A SlottedNetwork whose layers have all taken their weights from `slab`.

    If that holds several networks, each has an equal block of rows, and `_forward` sees (networks, rows, width).
    That takes flat observations and continuous actions.
    """

    capturable = True

    def __init__(self, slab: Slab, memory: Recurrent | None) -> None:
        self.noise: Tensor | None = None  # (rows, actions); if set, sampling uses it and draws nothing
        self._slab = slab
        self._memory = memory
        self.buffers = [slab.allocate()]
        self.shapes = slab.shapes

    def stage(self, weights: ActorWeights) -> list[Tensor]:
        weights.check_shapes(self.shapes)
        return [self._slab.stage(weights.arrays)]

    def initial_state(self, rows: int) -> list[Tensor]:
        if not self._memory:
            return []
        shape = (self._memory.depth, rows, self._memory.units)
        return [torch.zeros(shape, device=self._slab.device) for _ in range(1 + self._memory.is_lstm)]

    def forward(
        self, observation: Observation, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        assert isinstance(observation, Tensor)
        if not self._slab.is_stacked:
            return self._forward(observation, state, mask, deterministic)
        blocks = (self._slab.networks, -1)
        state = [part.unflatten(1, blocks) for part in state]
        actions, state = self._forward(observation.unflatten(0, blocks), state, mask, deterministic)
        return actions.flatten(0, 1), [part.flatten(1, 2) for part in state]

    @abstractmethod
    def _forward(
        self, observation: Tensor, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]: ...

    def _sample(self, mean: Tensor, sigma: Tensor) -> Tensor:
        if self.noise is None:
            return torch.addcmul(mean, torch.randn_like(mean), sigma)
        return torch.addcmul(mean, self.noise.view_as(mean), sigma.nan_to_num())  # so that zeros give the mean


class StandardNetwork(SlabNetwork):
    """What most trainers build: a normaliser, perhaps an LSTM or GRU, an MLP and a head.

    Some activations work in place, so neither `encoder` nor `mlp` may begin with one.
    """

    def __init__(
        self, slab: Slab, encoder: Sequence[Layer], memory: Recurrent | None, mlp: Sequence[Layer], head: Head
    ) -> None:
        super().__init__(slab, memory)
        self._encoder = encoder
        self._mlp = mlp
        self._head = head

    def _forward(
        self, observation: Tensor, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        features = through(self._encoder, observation)
        if self._memory:
            features, state = self._memory(features, state)
        return self._head(through(self._mlp, features), mask, None if deterministic else self._sample), state


def gaussian_head(mean_of: Layer, sigma_of: Layer, squash: Layer = lambda actions: actions) -> Head:
    """A head from two functions of the features. `squash` is applied to the mean and to a draw alike."""

    def head(features: Tensor, mask: Tensor | None, sample: Sampler | None) -> Tensor:
        mean = mean_of(features)
        return squash(sample(mean, sigma_of(features)) if sample else mean)

    return head


def choose(logits: Tensor, mask: Tensor | None, deterministic: bool) -> Tensor:
    """(rows,) int64: the likeliest of the choices that `mask` allows, or a draw."""
    if not deterministic:  # Gumbel-max: a categorical draw that reads nothing back to the host
        logits = logits - torch.empty_like(logits).exponential_().log_()
    if mask is not None:
        logits = logits.masked_fill(~mask, _FORBIDDEN_LOGIT)
    return logits.argmax(dim=1)


def categorical_head(logits_of: Layer, actions: Discrete | MultiDiscrete) -> Head:
    """A head from one layer that gives the logits of all choices, side by side."""

    def head(features: Tensor, mask: Tensor | None, sample: Sampler | None) -> Tensor:
        logits = logits_of(features)
        if isinstance(actions, Discrete):
            return choose(logits, None, sample is None)
        return torch.stack([choose(part, None, sample is None) for part in logits.split(list(actions.choices), 1)], 1)

    return head
