"""What a Policy asks of the network inside it."""

from __future__ import annotations

from typing import Protocol, Sequence, runtime_checkable

from torch import Tensor

from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import Observation


class Network(Protocol):
    """The part of a policy that has weights."""

    buffers: list[Tensor]  # on the device; they never move
    shapes: dict[str, tuple[int, ...]]  # of the weights that it takes

    @property
    def capturable(self) -> bool:
        """Whether `forward` reads nothing back, so that it can replay as a CUDA graph."""

    def stage(self, weights: ActorWeights) -> list[Tensor]:
        """The content of `buffers` for these weights, on the host. Raises InvalidCheckpoint if they do not fit."""

    def initial_state(self, rows: int) -> list[Tensor]:
        """Zeros, each (layers, rows, units); none for a network without memory."""

    def forward(
        self, observation: Observation, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """Actions before any clamping or rescaling, and the next state."""


@runtime_checkable
class SlottedNetwork(Protocol):
    """A Network that can be built with several slots, each with weights of its own, which are all of one form."""

    noise: Tensor | None  # (rows, actions); if set, sampling uses it and draws nothing
