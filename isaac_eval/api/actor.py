"""A policy for use by hand: any batch size, NumPy or torch."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from isaac_eval.api.jobs import Weights, as_checkpoint
from isaac_eval.envs.common.conversion import policy_view, to_input, to_tensor
from isaac_eval.errors import UsageError
from isaac_eval.policy.network import SlottedNetwork
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.settings import Limits
from isaac_eval.spaces import EnvSpec, Observation
from isaac_eval.trainers.protocol import RunConfig, Trainer


class Actor:
    """A policy that turns observations into actions. `load_policy` returns it."""

    def __init__(
        self, config: RunConfig, spec: EnvSpec, weights: ActorWeights, limits: Limits, trainer: Trainer
    ) -> None:
        self._trainer = trainer
        self._config = config
        self._spec = spec
        self._limits = limits
        self._policy = config.build_policy(spec)
        self._policy.load(self._policy.stage(weights))
        self._rows = 1

    def load(self, checkpoint: Weights) -> None:
        """Swap in other weights, from a file or a dict. After InvalidCheckpoint the old ones are still whole."""
        weights = self._config.actor_weights(as_checkpoint(checkpoint, self._limits, self._trainer))
        self._policy.load(self._policy.stage(weights))

    def reset(self, dones: object = None) -> None:
        """Clear the recurrent state: of every row, or of those where `dones` is not zero."""
        self._policy.reset(None if dones is None else to_tensor(dones, self._spec.device))

    def act(self, observation: Any, *, deterministic: bool = True, action_mask: object = None) -> Any:
        """One action for one observation, or a batch for a batch; a tensor for a tensor, and else a NumPy array.

        A batch of another size than the last starts with a cleared recurrent state.
        """
        if not (deterministic or self._policy.can_sample):
            raise UsageError("This policy gives only its mean actions. Leave deterministic=False out.")
        shapes = self._spec.observation_shape
        observation = policy_view(observation, shapes)
        if isinstance(shapes, dict):
            batch: Observation = {key: self._batch(observation[key], shape) for key, shape in shapes.items()}
            sample, shape = next((observation[key], shape) for key, shape in shapes.items())
        else:
            batch, sample, shape = self._batch(observation, shapes), observation, shapes
        is_single = len(np.shape(sample)) == len(shape)
        rows = 1 if is_single else len(sample)
        if rows != self._rows:
            self._rows, self._policy.state = rows, self._policy.network.initial_state(rows)
        mask = None if action_mask is None else to_tensor(action_mask, self._spec.device).bool().reshape(rows, -1)
        actions = self._policy.act(batch, mask, deterministic)
        actions = actions[0] if is_single else actions
        return actions if isinstance(sample, Tensor) else actions.cpu().numpy()

    def _batch(self, values: object, shape: tuple[int, ...]) -> Tensor:
        tensor = to_input(values, self._spec.device)
        if shape not in (tensor.shape, tensor.shape[1:]):
            raise UsageError(
                f"This policy takes observations of shape {shape}, or a batch of them, not {tuple(tensor.shape)}."
            )
        network = self._policy.network
        if isinstance(network, SlottedNetwork) and network.capturable and tensor.dtype != torch.uint8:
            tensor = tensor.float()  # it has no use for indices
        return tensor.reshape(-1, *shape)
