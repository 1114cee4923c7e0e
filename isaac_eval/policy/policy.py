"""An actor on a device, whose weights can be swapped while its buffers stay where they are."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Hashable, Sequence

import torch
from torch import Tensor

from isaac_eval.policy.network import Network
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import Continuous, EnvSpec, Observation


@dataclass(frozen=True, eq=False)
class StagedWeights:
    """Weights that were verified on the host, so that loading them cannot fail."""

    digest: str
    tensors: list[Tensor]

    @property
    def form(self) -> Hashable:
        """Weights of one form fit the slots of one network. Those of the form None play in no network of ours."""
        return ""


class Policy:
    """Turns observations into actions: a network, with its recurrent state and its trainer's clips.

    Sampling draws from torch's global generator, unless the network is given its noise.

    Observations are clipped to the lower of `clip` and the env's. If it `clamps`, actions are cut to -1..1, and then
    rescaled to the env's bounds. `action_bounds` are for a trainer that cuts its actions and does not rescale them.
    """

    def __init__(
        self,
        network: Network,
        spec: EnvSpec,
        clip: float = math.inf,
        clamps: bool = False,
        uses_masks: bool = False,
        action_bounds: Continuous | None = None,
        scales_bytes: bool = True,
        can_sample: bool = True,
    ) -> None:
        self.network = network
        self.state = network.initial_state(spec.rows)
        self.digest = ""
        self.form: Hashable = ""  # where a load changes it, the network has other buffers
        self.uses_masks = uses_masks
        self.can_sample = can_sample  # if not, it gives its mean actions whatever it is asked for
        self._scales_bytes = scales_bytes  # as for images, to 0..1
        self.clip = min(spec.clip_observations, clip)
        self.action_bounds = action_bounds
        bounds = (action_bounds.low, action_bounds.high) if action_bounds else ()
        self._bounds = [torch.tensor(bound, dtype=torch.float32, device=spec.device) for bound in bounds]
        space = spec.action_space
        self._clamps = clamps and isinstance(space, Continuous)
        self._rescaling: tuple[Tensor, Tensor] | None = None
        if clamps and isinstance(space, Continuous):
            low, high = (torch.tensor(bound, dtype=torch.float32) for bound in (space.low, space.high))
            if space != Continuous.symmetric(len(low)) and (high - low).isfinite().all():
                self._rescaling = (((high + low) / 2).to(spec.device), ((high - low) / 2).to(spec.device))

    def stage(self, weights: ActorWeights) -> StagedWeights:
        """Checks the weights, and lays them out on the host for `load`.

        Raises InvalidCheckpoint. Changes nothing, so another thread may call it while this one acts.
        """
        return StagedWeights(weights.digest, self.network.stage(weights))

    def load(self, staged: StagedWeights) -> None:
        """Take over the weights, in every slot, and forget all recurrent state."""
        for buffer, values in zip(self.network.buffers, staged.tensors):
            buffer.copy_(values)
        self.digest = staged.digest
        self.reset()

    def load_slot(self, staged: StagedWeights, slot: int) -> None:
        """Change the weights of one slot, and nothing else."""
        (buffer,), (values,) = self.network.buffers, staged.tensors
        buffer.view(-1, len(values))[slot].copy_(values)

    def reset(self, rows: Tensor | None = None) -> None:
        """Clear the recurrent state of all rows, or of those where `rows` is not zero."""
        for part in self.state:
            if rows is None:
                part.zero_()
            else:
                part.masked_fill_(rows.bool().view(1, -1, 1), 0.0)

    def act(self, observation: Observation, mask: Tensor | None = None, deterministic: bool = True) -> Tensor:
        actions, state = self.forward(observation, self.state, mask, deterministic)
        for part, values in zip(self.state, state):
            part.copy_(values)
        return actions

    def forward(
        self, observation: Observation, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """`act` as a pure function of the state."""
        if isinstance(observation, dict):
            observation = {key: self._prepare(part) for key, part in observation.items()}
        else:
            observation = self._prepare(observation)
        actions, state = self.network.forward(observation, state, mask, deterministic)
        if self._clamps:
            actions = actions.clamp(-1.0, 1.0)
        if self._rescaling:
            actions = torch.addcmul(self._rescaling[0], actions, self._rescaling[1])
        if self._bounds:
            actions = actions.clamp(*self._bounds)
        return actions, state

    def _prepare(self, values: Tensor) -> Tensor:
        if values.dtype == torch.uint8:
            return values.float() / 255.0 if self._scales_bytes else values.float()
        return values if self.clip == math.inf else values.clamp(-self.clip, self.clip)
