"""Builds a policy that acts as skrl's trainers do when they evaluate."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from isaac_eval.errors import UsageError
from isaac_eval.policy import layers
from isaac_eval.policy.fast_network import Head, Sampler, StandardNetwork, categorical_head
from isaac_eval.policy.layers import Layer, Slab
from isaac_eval.policy.policy import Policy
from isaac_eval.spaces import Continuous, Discrete, EnvSpec, MultiDiscrete, head_width
from isaac_eval.trainers.skrl.model import MEAN, VARIANCE, Model

_DISCRETE = {"categorical": Discrete, "multicategorical": MultiDiscrete}


def build_policy(model: Model, spec: EnvSpec, sigma: float | None, slots: int, knows_env: bool) -> Policy:
    shape, actions = spec.observation_shape, spec.action_space
    if isinstance(shape, dict) or len(shape) != 1:
        raise UsageError(
            f"This env observes {shape}, and skrl's policies are rebuilt only for flat observations. "
            "Export the policy to ONNX, and score that file."
        )
    count, last = head_width(actions), model.layers[-1].width
    if not isinstance(actions, _DISCRETE.get(model.kind, Continuous)) or last not in (None, count):
        raise UsageError(
            f"This env takes {actions}, which the config's {model.kind} policy does not give. Check task=."
        )
    slab, width = Slab(spec.device, slots), shape[0]
    encoder: list[Layer] = []
    if scaler := model.scaler:
        encoder = [layers.normaliser(slab, MEAN, VARIANCE, shape, lambda own: own.sqrt() + scaler.epsilon, scaler.clip)]
    mlp: list[Layer] = []
    for layer in model.layers:
        mlp += [layers.linear(slab, layer.name, width, layer.width or count), *_activation(layer.activation)]
        width = layer.width or count
    mlp += _activation(model.output_activation)
    if model.output_scale != 1:
        mlp.append(lambda output: output * model.output_scale)

    if isinstance(actions, Continuous):
        head = _continuous_head(slab, model, actions, sigma)
        lacks_bounds = model.clip_actions and not knows_env and math.inf in actions.high
        can_sample = model.kind == "gaussian" and not lacks_bounds
    else:
        head, can_sample = categorical_head(lambda logits: logits, actions), True
    return Policy(StandardNetwork(slab, encoder, None, mlp, head), spec, scales_bytes=False, can_sample=can_sample)


def _activation(name: str) -> list[Layer]:
    return [getattr(functional, name)] if name else []


def _continuous_head(slab: Slab, model: Model, actions: Continuous, sigma: float | None) -> Head:
    """The head for continuous actions. A Gaussian's clip_actions cuts what is sampled, and leaves the mean alone."""
    low, high = (torch.tensor(bound, dtype=torch.float32, device=slab.device) for bound in (actions.low, actions.high))
    if model.kind == "deterministic":
        return lambda output, mask, sample: output.clamp(low, high) if model.clip_actions else output

    def std_of(log_std: Tensor) -> Tensor:
        return (log_std if sigma is None else torch.full_like(log_std, sigma)).clamp(*model.log_std_bounds).exp()

    std = slab.take("log_std_parameter", (len(low),), std_of)

    def head(mean: Tensor, mask: Tensor | None, sample: Sampler | None) -> Tensor:
        mean = mean.clamp(low, high) if model.clip_mean_actions else mean
        if not sample or model.kind != "gaussian":
            return mean
        drawn = sample(mean, std)
        # A slot that is not to sample gets noise of zeros, and so its mean, which stays uncut.
        return torch.where(drawn == mean, mean, drawn.clamp(low, high)) if model.clip_actions else drawn

    return head
