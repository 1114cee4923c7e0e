"""What rl_games 2.0 adds to its networks, made to work with whichever rl_games is installed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.policy.layers import Layer

_LOWEST_LINEAR_SIGMA = 1e-3
_NORMS = {"layer_norm": nn.LayerNorm, "batch_norm": nn.BatchNorm1d}
_MLPS = {"actor_critic": "a2c_network.actor_mlp", "soft_actor_critic": "sac_network.actor.trunk"}


def sigma_function(space: Tree) -> Layer:
    """What turns the output of the sigma head into the standard deviation, by the keys of `space.continuous`."""
    kind, least = space.get("sigma_parametrization", "exp"), float(space.get("min_sigma", 0.0))
    if kind == "softplus":
        return lambda output: functional.softplus(output) + least
    if kind in ("linear", "scalar"):
        least = max(least, _LOWEST_LINEAR_SIGMA)
        return lambda output: functional.softplus(output - least) + least
    bounds = space.get("logstd_bounds")
    if not bounds and least <= 0:
        return torch.exp
    return lambda output: (output.clamp(*bounds) if bounds else output).exp() + max(least, 0.0)


def honour_sigma_keys(model: nn.Module, params: Tree) -> None:
    """Makes a model compute its standard deviation as the config's keys of rl_games 2.0 say.

    Where rl_games 2.0 would: in its model of a log sigma, on its standard network or a subclass of that.
    """
    from rl_games.algos_torch import models, network_builder

    network = getattr(model, "a2c_network", None)
    if (
        not isinstance(model, models.ModelA2CContinuousLogStd.Network)
        or not isinstance(network, network_builder.A2CBuilder.Network)
        or hasattr(network, "min_sigma")  # the installed rl_games has read them itself
    ):
        return
    sigma_of = sigma_function(lookup(params, "network.space.continuous") or {})
    if sigma_of is not torch.exp:
        network.register_forward_hook(lambda _, __, outputs: (outputs[0], sigma_of(outputs[1]).log(), *outputs[2:]))


def with_optional_norms(model: nn.Module, network: Tree) -> OptionalNorms | None:
    """Adds OptionalNorms to an actor with a plain MLP whose config asks for a `normalization`. Else None."""
    if network["name"] not in _MLPS or network.get("normalization") not in _NORMS or lookup(network, "mlp.d2rl"):
        return None
    return OptionalNorms(model, network)


class OptionalNorms:
    """An MLP's normalising layers, which each checkpoint switches on or off.

    rl_games 2.0 follows the layers of an MLP with the config's `normalization`, and 1.6 ignores it there.

    Only the weights tell which of them trained a run. So the model's MLP is laid out as in 2.0, and each of its norms
    has a switch among the weights.
    """

    def __init__(self, model: nn.Module, network: Tree) -> None:
        self._prefix = _MLPS[network["name"]]
        owner, _, name = self._prefix.rpartition(".")
        built = model.get_submodule(self._prefix).children()
        plain = [layer for layer in built if not isinstance(layer, tuple(_NORMS.values()))]
        widths = network["mlp"]["units"][: 1 if network["mlp"].get("norm_only_first_layer") else None]
        layers: list[nn.Module] = []
        self._places: list[int] = []  # for each layer of 1.6, its index here
        self._norms: dict[str, nn.Module] = {}
        for index, layer in enumerate(plain):
            self._places.append(len(layers))
            layers.append(layer)
            if index % 2 and index // 2 < len(widths):  # after an activation
                norm = _switched(_NORMS[network["normalization"]](widths[index // 2]))
                self._norms[f"{self._prefix}.{len(layers)}."] = norm
                layers.append(norm)
        setattr(model.get_submodule(owner), name, nn.Sequential(*layers))
        self._unused = {
            key: values.numpy().copy()
            for prefix, norm in self._norms.items()
            for key, values in norm.state_dict(prefix=prefix).items()
        }

    def laid_out(self, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """A checkpoint's weights under the names that the model has, with the switches."""
        if any(f"{prefix}weight" in arrays and arrays[f"{prefix}weight"].ndim == 1 for prefix in self._norms):
            return {**arrays, **{f"{prefix}is_on": np.array(True) for prefix in self._norms}}
        moves = {f"{self._prefix}.{old}": f"{self._prefix}.{new}" for old, new in enumerate(self._places)}
        moved = dict(self._unused)
        for key, values in arrays.items():
            layer, dot, part = key.rpartition(".")
            moved[moves.get(layer, layer) + dot + part] = values
        return moved


def _switched(norm: nn.Module) -> nn.Module:
    norm.register_buffer("is_on", torch.tensor(False))
    norm.register_forward_hook(lambda own, inputs, output: torch.where(own.is_on, output, inputs[0]))
    return norm
