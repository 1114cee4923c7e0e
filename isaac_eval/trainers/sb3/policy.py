"""Builds a policy that acts as `model.predict` does behind its VecNormalize."""

from __future__ import annotations

import dataclasses
import math

import torch
from torch.nn import functional

from isaac_eval.errors import UsageError
from isaac_eval.policy import layers
from isaac_eval.policy.fast_network import Head, StandardNetwork, categorical_head, gaussian_head
from isaac_eval.policy.layers import Layer, Slab
from isaac_eval.policy.policy import Policy
from isaac_eval.spaces import ActionSpace, Continuous, EnvSpec, head_width
from isaac_eval.trainers.sb3.architecture import TRUNKS, Architecture
from isaac_eval.trainers.sb3.checkpoints import CLIP, MEAN, OFFSET, SCALE

_SAC_LOG_STD_BOUNDS = (-20, 2)


def build_policy(architecture: Architecture, spec: EnvSpec, sigma: float | None, slots: int) -> Policy:
    _check_fits(architecture, spec)
    slab, actions = Slab(spec.device, slots), architecture.actions
    encoder = _vec_normalize(slab, architecture.observations)
    activation = getattr(functional, architecture.activation)
    mlp, width = layers.mlp(slab, TRUNKS[architecture.kind], architecture.observations, architecture.widths, activation)
    head = _head(slab, architecture, width, sigma)
    return Policy(
        StandardNetwork(slab, [encoder], None, mlp, head),
        dataclasses.replace(spec, action_space=actions),
        clamps=architecture.squashes,
        action_bounds=actions if isinstance(actions, Continuous) and not architecture.squashes else None,
        scales_bytes=False,
        can_sample=architecture.kind != "td3" and not architecture.uses_sde,
    )


def _check_fits(architecture: Architecture, spec: EnvSpec) -> None:
    if spec.observation_shape != (architecture.observations,):
        difference = f"observes {architecture.observations} numbers, and this env gives {spec.observation_shape}"
    elif not _is_same(architecture.actions, spec.action_space):
        difference = f"acts in {architecture.actions}, and this env takes {spec.action_space}"
    else:
        return
    raise UsageError(
        f"The model {difference}. Name the env that it was trained in. If that had wrappers, register the wrapped "
        "env with Gymnasium, and add imports=[your_module]."
    )


def _is_same(trained: ActionSpace, given: ActionSpace) -> bool:
    """Whether a model's action space is the env's. One with no bounds was given some, which training needs."""
    if not (isinstance(trained, Continuous) and isinstance(given, Continuous)):
        return trained == given
    ours, theirs = (*trained.low, *trained.high), (*given.low, *given.high)
    is_unbounded = not all(map(math.isfinite, theirs))
    return len(ours) == len(theirs) and (is_unbounded or torch.allclose(torch.tensor(ours), torch.tensor(theirs)))


def _vec_normalize(slab: Slab, size: int) -> Layer:
    mean, scale, offset, high = (slab.take(key, (size,)) for key in (MEAN, SCALE, OFFSET, CLIP))
    low = slab.take(CLIP, (size,), torch.neg)
    return lambda values: torch.addcmul(offset, values - mean, scale).clamp(low, high)


def _head(slab: Slab, architecture: Architecture, width: int, sigma: float | None) -> Head:
    actions, count, clip = architecture.actions, head_width(architecture.actions), architecture.clip_mean
    names = {"actor_critic": "action_net", "sac": "actor.mu.0" if clip else "actor.mu"}
    name = names.get(architecture.kind, f"actor.mu.{2 * len(architecture.widths)}")
    output_of = layers.linear(slab, name, width, count)
    if not isinstance(actions, Continuous):
        return categorical_head(output_of, actions)
    if architecture.kind == "td3" or architecture.uses_sde:
        after: list[Layer] = [lambda mean: mean.clamp(-clip, clip)] if clip else []
        after += [torch.tanh] if architecture.squashes else []
        return lambda features, mask, sample: layers.through(after, output_of(features))
    if architecture.kind == "sac":
        log_std_of = layers.linear(slab, "actor.log_std", width, count)
        return gaussian_head(
            output_of, lambda features: log_std_of(features).clamp(*_SAC_LOG_STD_BOUNDS).exp(), torch.tanh
        )
    std = slab.take("log_std", (count,), lambda own: (own if sigma is None else torch.full_like(own, sigma)).exp())
    return gaussian_head(output_of, lambda features: std)
