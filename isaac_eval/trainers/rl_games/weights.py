"""The part of a checkpoint that acts: the actor and its normaliser, under the names that rl_games uses today."""

from __future__ import annotations

import dataclasses
import re
from typing import TYPE_CHECKING, Mapping

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from torch import Tensor, nn

    from isaac_eval.policy.weights import ActorWeights

NORMALISER = "running_mean_std."
NORMALISER_EPSILON = 1e-5

_WRAPPERS = re.compile(r"^((_orig_mod|module)\.)+|(?<=\.)_orig_mod\.")
_BARE_RNN = re.compile(r"^(a2c_network\.(?:a_|c_)?rnn\.)(?=weight|bias)")  # before rl_games wrapped its RNNs
_NORMALISED = re.compile(r"running_mean_std\.(running_mean_std\.(?P<part>.+)\.)?running_mean")
_NEVER_ACTS = re.compile(r"value_mean_std\.|sac_network\.critic|running_mean_std\.(.*\.)?count$")
_STANDARD_CRITIC = re.compile(r"a2c_network\.(value|critic_mlp|critic_cnn|c_rnn|c_layer_norm)\.")


def acts(key: str, params: Tree) -> bool:
    """Whether this entry of a model's state can change an action. In a user's network, any might."""
    if params["network"]["name"] == "amp" and key.startswith("a2c_network._disc_"):  # IsaacGymEnvs' discriminator
        return False
    return not (_NEVER_ACTS.match(key) or (_is_rl_games_own(params) and _STANDARD_CRITIC.match(key)))


def unwrapped(key: str) -> str:
    """The key without what torch.compile and DataParallel add."""
    return _WRAPPERS.sub("", key)


def todays_name(key: str, params: Tree) -> str:
    """The current name of an entry in the state of a model that any version of rl_games saved."""
    return _BARE_RNN.sub(r"\1rnn.", unwrapped(key)) if _is_rl_games_own(params) else unwrapped(key)


def acting_state(model: nn.Module, params: Tree) -> dict[str, Tensor]:
    """The live tensors of an rl_games model that ActorWeights has values for."""
    return {unwrapped(key): tensor for key, tensor in model.state_dict().items() if acts(unwrapped(key), params)}


def shapes_of(tensors: Mapping[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {key: tuple(tensor.shape) for key, tensor in tensors.items()}


def _is_rl_games_own(params: Tree) -> bool:
    return params["network"]["name"] in ("actor_critic", "resnet_actor_critic")


def actor_weights(checkpoint: Checkpoint, params: Tree) -> ActorWeights:
    """The checkpoint's entries that act, under today's names. Raises InvalidCheckpoint."""
    from isaac_eval.policy.weights import ActorWeights, check_finite  # training alone loads nothing of the scorer

    prefixes = {"model": "", "actor": "sac_network.actor.", "running_mean_std": NORMALISER}
    arrays = {}
    for group, prefix in prefixes.items():
        for key, array in checkpoint.groups.get(group, {}).items():
            key = prefix + todays_name(key, params)
            # A user's network may keep an attention mask, in which -inf is meant.
            is_mask = not _is_rl_games_own(params) and "mask" in key.lower()
            check_finite(key, array[array != -np.inf] if is_mask else array)
            if key.endswith("running_var") and array.dtype.kind == "f" and array.size and array.min() < 0:
                raise InvalidCheckpoint(f"corrupt: {key[:80]} holds a negative variance")
            if acts(key, params):
                arrays[key] = array
    return ActorWeights.of(arrays, _spreads(arrays))


def _spreads(arrays: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    matches = filter(None, map(_NORMALISED.fullmatch, arrays))
    pairs = {match["part"] or "": (match[0], match[0][: -len("mean")] + "var") for match in matches}
    return {part: (arrays[mean], arrays[variance]) for part, (mean, variance) in pairs.items() if variance in arrays}


def with_sigma(weights: ActorWeights, sigma: float | None) -> ActorWeights:
    """rl_games' `sigma=`: replaces a log sigma that does not depend on the observation."""
    key = "a2c_network.sigma"
    if sigma is None or key not in weights.arrays:
        return weights
    return dataclasses.replace(weights, arrays={**weights.arrays, key: np.full_like(weights.arrays[key], sigma)})


def check_fits(weights: ActorWeights, expected: Mapping[str, tuple[int, ...]]) -> None:
    """Raise InvalidCheckpoint unless the weights are exactly those that the config's network has."""
    wanted, present = (any(key.startswith(NORMALISER) for key in keys) for keys in (expected, weights.arrays))
    if wanted and not present:
        raise InvalidCheckpoint("no normaliser: the config has normalize_input, but the file has no running_mean_std")
    if present and not wanted:
        raise InvalidCheckpoint("wrong network: the file has a running_mean_std, but normalize_input is off")
    weights.check_shapes(expected)
