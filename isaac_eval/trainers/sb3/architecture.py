"""Which network a saved model has. One that is not a standard MLP policy is refused by name."""

from __future__ import annotations

import re
from typing import Mapping, NamedTuple

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.inert_pickle import as_array
from isaac_eval.spaces import ActionSpace, Continuous, Discrete, MultiDiscrete
from isaac_eval.trainers.sb3.saved_model import SavedModel, attributes_of, class_of

# PPO and A2C share the first; DDPG has TD3's.
_POLICIES = {
    "stable_baselines3.common.policies.ActorCriticPolicy": "actor_critic",
    "stable_baselines3.sac.policies.SACPolicy": "sac",
    "stable_baselines3.td3.policies.TD3Policy": "td3",
}
# The Sequential that holds each one's hidden layers.
TRUNKS = {"actor_critic": "mlp_extractor.policy_net", "sac": "actor.latent_pi", "td3": "actor.mu"}
# Classes of torch.nn, and the functions of torch.nn.functional that do the same.
_ACTIVATIONS = {
    f"torch.nn.modules.activation.{name}": "leaky_relu" if name == "LeakyReLU" else name.lower()
    for name in ("Tanh", "ReLU", "LeakyReLU", "ELU", "SELU", "GELU", "SiLU", "Mish", "Sigmoid", "Softplus", "Softsign")
}
_FLATTEN = "stable_baselines3.common.torch_layers.FlattenExtractor"
_KNOWN_ARGUMENTS = {
    *("activation_fn", "use_sde", "squash_output", "clip_mean", "features_extractor_class"),
    # These show in the weights' shapes, or change no action of a policy with flat observations.
    *("net_arch", "ortho_init", "log_std_init", "full_std", "use_expln", "optimizer_class", "optimizer_kwargs"),
    *("n_critics", "share_features_extractor", "features_extractor_kwargs", "normalize_images"),
}
_SPACE = re.compile(r"gym(?:nasium)?\.spaces\.\w+\.(\w+)")
_SAC_CLIP_MEAN = 2.0


class Architecture(NamedTuple):
    """All that decides the network of a model's actor."""

    kind: str  # a key of TRUNKS
    observations: int
    widths: tuple[int, ...]
    activation: str
    actions: ActionSpace
    uses_sde: bool  # gSDE, whose noise is a matrix that training keeps for many steps
    squashes: bool  # its actions pass through tanh, and are then rescaled to their bounds
    clip_mean: float  # before that; 0 for none


def architecture_of(model: SavedModel, arrays: Mapping[str, np.ndarray]) -> Architecture:
    """Works out the network from a model's attributes and weights. Raises InvalidCheckpoint."""
    policy_class, arguments = class_of(model.get("policy_class")), model.get("policy_kwargs") or {}
    if policy_class not in _POLICIES:
        raise _unsupported(f"its policy is {policy_class}")
    if not isinstance(arguments, dict):
        raise _unsupported(f"its policy_kwargs is {class_of(arguments)}")
    for key in sorted(map(str, arguments.keys() - _KNOWN_ARGUMENTS)):
        raise _unsupported(f"its policy_kwargs has {key[:80]}")
    if "features_extractor_class" in arguments and class_of(arguments["features_extractor_class"]) != _FLATTEN:
        raise _unsupported(f"its features extractor is {class_of(arguments['features_extractor_class'])}")

    kind = _POLICIES[policy_class]
    activation = "tanh" if kind == "actor_critic" else "relu"
    if "activation_fn" in arguments:
        if (name := class_of(arguments["activation_fn"])) not in _ACTIVATIONS:
            raise _unsupported(f"its activation_fn is {name}")
        activation = _ACTIVATIONS[name]
    uses_sde = bool(model.get("use_sde") or arguments.get("use_sde"))
    clip_mean = arguments.get("clip_mean", _SAC_CLIP_MEAN) if kind == "sac" and uses_sde else 0
    if not isinstance(clip_mean, (int, float)):
        raise _unsupported(f"its clip_mean is {class_of(clip_mean)}")
    actions = _actions(model.get("action_space"))
    squashes = kind != "actor_critic" or bool(arguments.get("squash_output"))
    if squashes and not isinstance(actions, Continuous):
        raise InvalidCheckpoint("corrupt: it squashes actions that are discrete")
    widths = _widths(arrays, TRUNKS[kind])[: -1 if kind == "td3" else None]  # TD3's ends in its output layer
    size = observation_bounds(model)[0].size
    return Architecture(kind, size, widths, activation, actions, uses_sde, squashes, max(0.0, float(clip_mean)))


def is_on_policy(model: SavedModel) -> bool:
    return not model.has("buffer_size")


def observation_bounds(model: SavedModel) -> tuple[np.ndarray, np.ndarray]:
    space = model.get("observation_space")
    if _kind_of(space) != "Box":
        raise _unsupported(f"it observes {class_of(space)}")
    low, high = _bounds(space)
    if low.ndim > 2:
        raise _unsupported(f"it observes images of shape {low.shape}")
    return low, high


def _actions(space: object) -> ActionSpace:
    kind, attributes = _kind_of(space), attributes_of(space)
    if kind == "Box":
        low, high = (tuple(bound.ravel().astype(float).tolist()) for bound in _bounds(space))
        if not np.isfinite([low, high]).all():
            raise InvalidCheckpoint("not finite: the bounds of its actions hold NaN or infinite values")
        return Continuous(low, high)
    if kind == "Discrete" and isinstance(choices := attributes.get("n"), int) and not attributes.get("start"):
        return Discrete(choices)
    if kind == "MultiDiscrete" and not ("start" in attributes and as_array(attributes["start"]).any()):
        return MultiDiscrete(tuple(as_array(attributes.get("nvec")).ravel().astype(int).tolist()))
    raise _unsupported(f"it acts in {class_of(space)}")


def _kind_of(space: object) -> str:
    match = _SPACE.fullmatch(class_of(space))
    return match[1] if match else ""


def _bounds(box: object) -> tuple[np.ndarray, np.ndarray]:
    low, high = (as_array(attributes_of(box).get(side)) for side in ("low", "high"))
    if low.shape != high.shape:
        raise InvalidCheckpoint("corrupt: the bounds of a space differ in shape")
    return low, high


def _widths(arrays: Mapping[str, np.ndarray], trunk: str) -> tuple[int, ...]:
    widths: list[int] = []
    while (bias := arrays.get(f"{trunk}.{2 * len(widths)}.bias")) is not None:
        widths.append(bias.size)
    return tuple(widths)


def _unsupported(what: str) -> InvalidCheckpoint:
    return InvalidCheckpoint(
        f"unsupported: {what}, and only the MlpPolicy of PPO, A2C, SAC and TD3 is rebuilt. "
        "Export the policy to ONNX, and score that file"
    )
