"""The actor of rl_games' standard networks, without the critic, the distributions or rl_games itself."""

from __future__ import annotations

import math
from typing import Callable, Mapping, Optional, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from isaac_eval.policy import layers
from isaac_eval.policy.fast_network import Sampler, SlabNetwork, choose
from isaac_eval.policy.layers import ACTIVATIONS, Layer, Slab, through
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import ActionSpace, Continuous, Discrete, MultiDiscrete, ObservationShape
from isaac_eval.trainers.rl_games.config_checks import foreign_keys
from isaac_eval.trainers.rl_games.version_2 import sigma_function
from isaac_eval.trainers.rl_games.weights import NORMALISER, NORMALISER_EPSILON, check_fits, with_sigma
from isaac_eval.trees import Tree, lookup

# (features, action mask, deterministic) -> actions
Head = Callable[[Tensor, Optional[Tensor], bool], Tensor]

_MODELS = {
    ("actor_critic", "continuous_a2c_logstd"): Continuous,
    ("actor_critic", "discrete_a2c"): Discrete,
    ("actor_critic", "multi_discrete_a2c"): MultiDiscrete,
    ("soft_actor_critic", "soft_actor_critic"): Continuous,
}
_NORMALISED_BOUND = 5.0


def is_standard(params: Tree, shape: ObservationShape, actions: ActionSpace) -> bool:
    """Whether FastNetwork computes exactly what rl_games would."""
    network = params["network"]
    if _MODELS.get((network["name"], params["model"]["name"])) is not type(actions) or isinstance(shape, dict):
        return False
    if (
        foreign_keys(network)
        or lookup(network, "mlp.d2rl")
        or network.get("normalization")
        or lookup(network, "mlp.activation") not in ACTIVATIONS
    ):
        return False
    if network["name"] == "soft_actor_critic":
        return len(shape) == 1
    if "rnn" in network and lookup(network, "rnn.name") not in ("lstm", "gru"):
        return False
    if "cnn" not in network:
        return len(shape) == 1
    sizes = [conv[key] for conv in network["cnn"]["convs"] for key in ("kernel_size", "strides", "padding")]
    return network["cnn"]["type"] == "conv2d" and len(shape) == 3 and all(isinstance(size, int) for size in sizes)


class FastNetwork(SlabNetwork):
    """The actor of rl_games' standard networks, in plain operations on one buffer of weights."""

    def __init__(
        self,
        params: Tree,
        shape: Sequence[int],
        actions: ActionSpace,
        device: str,
        sigma: float | None,
        slots: int,
    ) -> None:
        network = params["network"]
        self._sigma = sigma
        self._slab = slab = Slab(device, slots)
        self._encoder: list[Layer] = [_normaliser(slab, shape)] if params["config"].get("normalize_input") else []
        self._memory = None
        self._rnn, mlp = network.get("rnn", {}), (network["mlp"]["units"], ACTIVATIONS[network["mlp"]["activation"]])
        if network["name"] == "soft_actor_critic":
            assert isinstance(actions, Continuous)
            self._mlp, width = layers.mlp(slab, "sac_network.actor.trunk", shape[0], *mlp)
            last = layers.linear(slab, f"sac_network.actor.trunk.{len(self._mlp)}", width, 2 * len(actions.low))
            self._head = _squashed_head(last, self._sample, *network["log_std_bounds"])
        else:
            width = self._build_trunk(network, shape, mlp)
            self._head = _ppo_head(slab, network, width, actions, self._sample)
        super().__init__(slab, self._memory)

    def _build_trunk(self, network: Tree, shape: Sequence[int], mlp: tuple[Sequence[int], Layer]) -> int:
        slab, rnn, encoded = self._slab, self._rnn, shape[0]
        if "cnn" in network:
            convolutions, encoded = _cnn(slab, "a2c_network.actor_cnn", shape, network["cnn"])
            self._encoder += convolutions
        width = encoded
        if not rnn.get("before_mlp"):
            self._mlp, width = layers.mlp(slab, "a2c_network.actor_mlp", width, *mlp)
            width += encoded if rnn.get("concat_input") else 0
        if rnn:
            prefix = "a2c_network.a_" if network.get("separate") else "a2c_network."
            self._memory = layers.Recurrent(
                slab, prefix + "rnn.rnn", width, rnn["units"], rnn["layers"], rnn["name"] == "lstm"
            )
            self._memory_norm = (
                [layers.layer_norm(slab, prefix + "layer_norm", rnn["units"])] if rnn.get("layer_norm") else []
            )
            width = rnn["units"] + (encoded if rnn.get("concat_output") else 0)
            if rnn.get("before_mlp"):
                self._mlp, width = layers.mlp(slab, "a2c_network.actor_mlp", width, *mlp)
        return width

    def stage(self, weights: ActorWeights) -> list[Tensor]:
        check_fits(weights, self.shapes)
        return [self._slab.stage(with_sigma(weights, self._sigma).arrays)]

    def _forward(
        self, observation: Tensor, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        features = encoded = through(self._encoder, observation)
        if not self._memory:
            return self._head(through(self._mlp, features), mask, deterministic), state
        if not self._rnn.get("before_mlp"):
            features = through(self._mlp, features)
            if self._rnn.get("concat_input"):
                features = torch.cat([features, encoded], dim=-1)
        features, state = self._memory(features, state)
        features = through(self._memory_norm, features)
        if self._rnn.get("concat_output"):
            features = torch.cat([features, encoded], dim=-1)
        if self._rnn.get("before_mlp"):
            features = through(self._mlp, features)
        return self._head(features, mask, deterministic), state


def _normaliser(slab: Slab, shape: Sequence[int]) -> Layer:
    keys = NORMALISER + "running_mean", NORMALISER + "running_var"
    return layers.normaliser(
        slab, *keys, shape, lambda variance: (variance + NORMALISER_EPSILON).sqrt(), _NORMALISED_BOUND
    )


def _cnn(slab: Slab, name: str, shape: Sequence[int], settings: Tree) -> tuple[list[Layer], int]:
    permute = settings.get("permute_input", True)
    channels, *sides = (shape[2], shape[0], shape[1]) if permute else shape
    parts: list[Layer] = []
    for conv in settings["convs"]:
        parts += [_convolution(slab, f"{name}.{len(parts)}", channels, conv), ACTIVATIONS[settings["activation"]]]
        channels = conv["filters"]
        sides = [(side + 2 * conv["padding"] - conv["kernel_size"]) // conv["strides"] + 1 for side in sides]
    if permute:
        parts.insert(0, lambda images: images.permute(0, 3, 1, 2))
    return [*parts, lambda images: images.flatten(1)], channels * math.prod(sides)


def _convolution(slab: Slab, name: str, channels: int, conv: Mapping[str, int]) -> Layer:
    weight = slab.take(f"{name}.weight", (conv["filters"], channels, conv["kernel_size"], conv["kernel_size"]))
    bias = slab.take(f"{name}.bias", (conv["filters"],))
    return lambda images: functional.conv2d(images, weight, bias, conv["strides"], conv["padding"])


def _ppo_head(slab: Slab, network: Tree, width: int, actions: ActionSpace, sample: Sampler) -> Head:
    if isinstance(actions, Continuous):
        return _gaussian_head(slab, network["space"]["continuous"], width, len(actions.low), sample)
    if isinstance(actions, Discrete):
        logits = layers.linear(slab, "a2c_network.logits", width, actions.choices)
        return lambda features, mask, deterministic: choose(logits(features), mask, deterministic)
    parts = [layers.linear(slab, f"a2c_network.logits.{index}", width, n) for index, n in enumerate(actions.choices)]

    def head(features: Tensor, mask: Tensor | None, deterministic: bool) -> Tensor:
        masks = [None] * len(parts) if mask is None else mask.split(list(actions.choices), dim=1)
        return torch.stack([choose(part(features), own, deterministic) for part, own in zip(parts, masks)], dim=1)

    return head


def _gaussian_head(slab: Slab, space: Tree, width: int, count: int, sample: Sampler) -> Head:
    mean_of = layers.linear(slab, "a2c_network.mu", width, count)
    mean_activation, sigma_activation = ACTIVATIONS[space["mu_activation"]], ACTIVATIONS[space["sigma_activation"]]
    to_sigma = [sigma_activation, sigma_function(space)]
    if space["fixed_sigma"]:
        fixed = slab.take("a2c_network.sigma", (count,), lambda saved: through(to_sigma, saved))
    else:
        to_sigma.insert(0, layers.linear(slab, "a2c_network.sigma", width, count))

    def head(features: Tensor, mask: Tensor | None, deterministic: bool) -> Tensor:
        mean = mean_activation(mean_of(features))
        if deterministic:
            return mean
        return sample(mean, fixed if space["fixed_sigma"] else through(to_sigma, features))

    return head


def _squashed_head(last: Layer, sample: Sampler, low: float, high: float) -> Head:
    def head(features: Tensor, mask: Tensor | None, deterministic: bool) -> Tensor:
        mean, spread = last(features).chunk(2, dim=-1)
        if deterministic:
            return mean.tanh()
        sigma = (low + 0.5 * (high - low) * (spread.tanh() + 1)).exp()
        return sample(mean, sigma).tanh()

    return head
