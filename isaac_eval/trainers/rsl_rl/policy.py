"""Builds a policy that acts as rsl_rl's inference policy does, with the clip of its env wrapper."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from isaac_eval.policy import layers
from isaac_eval.policy.fast_network import Head, Sampler, StandardNetwork, gaussian_head
from isaac_eval.policy.layers import Layer, Slab
from isaac_eval.policy.policy import Policy
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.trainers.rsl_rl.agent import ActorSettings
from isaac_eval.trainers.rsl_rl.weights import MEAN, SPREAD, Layout

_ACTIVATIONS: dict[str, Layer] = {
    **layers.ACTIVATIONS,
    "lrelu": functional.leaky_relu_,
    "mish": functional.mish,
    "identity": lambda values: values,
}
_EPSILON = 0.01  # added to the standard deviation, and not to the variance


def build_policy(layout: Layout, actor: ActorSettings, spec: EnvSpec, sigma: float | None, slots: int) -> Policy:
    """The policy, with no weights yet. `sigma` replaces a log std that does not depend on the observation."""
    slab, width, memory, encoder = Slab(spec.device, slots), layout.inputs, None, []
    if layout.is_normalised:
        encoder.append(layers.normaliser(slab, MEAN, SPREAD, (width,), lambda std: std + _EPSILON))
    if layout.memory:
        memory, width = layers.Recurrent(slab, "rnn", width, *layout.memory), layout.memory.units
    mlp, width = layers.mlp(slab, "mlp", width, layout.hidden, _ACTIVATIONS[actor.activation])
    last = layers.linear(slab, f"mlp.{len(mlp)}", width, layout.outputs)
    network = StandardNetwork(slab, encoder, memory, mlp, _head(slab, last, layout, actor, sigma))
    assert isinstance(spec.action_space, Continuous)
    bounds = Continuous.symmetric(len(spec.action_space.low), actor.clip_actions)
    return Policy(network, spec, action_bounds=bounds if actor.clip_actions < math.inf else None)


def _head(slab: Slab, last: Layer, layout: Layout, actor: ActorSettings, sigma: float | None) -> Head:
    def to_std(saved: Tensor) -> Tensor:
        return (saved.exp() if actor.std_is_log else saved).clamp(*actor.std_range)

    if layout.std_key:
        prepare: Layer = to_std if sigma is None else lambda saved: torch.full_like(saved, sigma).exp()
        std = slab.take(layout.std_key, (layout.outputs,), prepare)
        return gaussian_head(last, lambda features: std)

    def head(features: Tensor, mask: Tensor | None, sample: Sampler | None) -> Tensor:
        mean, spread = last(features).chunk(2, dim=-1)
        return sample(mean, to_std(spread)) if sample else mean

    return head
