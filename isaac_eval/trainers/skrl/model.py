"""The policy that a YAML file describes. skrl turns its expressions into Python; here only known ones are matched."""

from __future__ import annotations

import math
import re
from typing import Iterator, NamedTuple

from isaac_eval.trainers.skrl.checkpoints import OBSERVATION_SCALER, STATE_SCALER
from isaac_eval.trees import Tree, lookup

MEAN, VARIANCE = "scaler.running_mean", "scaler.running_variance"  # among the weights
# These act by their model `policy` alone, behind the preprocessor.
_AGENTS = ("ppo", "a2c", "rpo", "trpo", "amp", "sac", "td3", "ddpg")
_KINDS = ("gaussian", "multivariategaussian", "deterministic", "categorical", "multicategorical")
# Each is also the name of a function in torch.nn.functional.
_ACTIVATIONS = ("elu", "leaky_relu", "relu", "selu", "sigmoid", "softplus", "softsign", "tanh")
_KEYS = {"class", "network", "output", "clip_actions", "clip_mean_actions", "clip_log_std", "min_log_std"}
_KEYS |= {"max_log_std", "initial_log_std", "fixed_log_std", "reduction", "unnormalized_log_prob"}
_NUMBER = r"-?(?:\d+\.?\d*|\.\d+)"
_OUTPUT = re.compile(rf"(?:({_NUMBER})\*)?(?:(\w+)\((\w+)\)|(\w+))(?:\*({_NUMBER}))?")
_ONLY_IN_VERSION_2 = (OBSERVATION_SCALER, "gae_lambda")  # keys of `agent`


class Unsupported(Exception):
    """A setting that cannot be rebuilt. Its arguments are the dotted key and the value."""


class Linear(NamedTuple):
    """One layer, with the activation that follows it."""

    name: str
    width: int | None  # None for one output for each action, or each choice
    activation: str


class Scaler(NamedTuple):
    """The settings of a RunningStandardScaler."""

    epsilon: float
    clip: float


class Model(NamedTuple):
    """All that decides the network of an agent's policy."""

    kind: str  # one of _KINDS
    scaler: Scaler | None
    layers: tuple[Linear, ...]
    output_activation: str
    output_scale: float
    clip_actions: bool  # those that are sampled; and a deterministic model's
    clip_mean_actions: bool
    log_std_bounds: tuple[float, float]
    takes_states: bool  # which are the observations in skrl 1, and the critic's in skrl 2


def model_of(document: Tree) -> Model:
    """Reads the policy's network from the Runner's YAML. Raises Unsupported."""
    if str(lookup(document, "agent.class")).lower() not in _AGENTS:
        raise Unsupported("agent.class", lookup(document, "agent.class"))
    policy = document["models"].get("policy")
    if not isinstance(policy, dict):
        raise Unsupported("models.policy", policy)
    for key in sorted(policy.keys() - _KEYS, key=str):
        raise Unsupported(f"models.policy.{key}", policy[key])
    kind = next((kind for kind in _KINDS if f"{kind}mixin" == str(policy.get("class")).lower()), None)
    if not kind:
        raise Unsupported("models.policy.class", policy.get("class"))
    if not _switch(document, "models.policy.unnormalized_log_prob", True):
        raise Unsupported("models.policy.unnormalized_log_prob", False)

    is_shared = not _switch(document, "models.separate", True)
    role = next(role for role in document["models"] if role != "separate") if is_shared else "policy"
    key = f"models.{role}.network"  # a shared model has the layers of its first role
    containers = lookup(document, key)
    if not (isinstance(containers, list) and containers and all(isinstance(each, dict) for each in containers)):
        raise Unsupported(key, containers)
    takes_states = containers[0].get("input") in ("STATES", "Shape.STATES")
    if takes_states and any(own in document["agent"] for own in _ONLY_IN_VERSION_2):
        raise Unsupported(f"{key}.input", "STATES")
    layers, last_name, next_index = _chain(containers, key)

    source, activation, scale = _output(policy.get("output"), last_name)
    if source == "ACTIONS":
        layers.append(Linear("policy_layer" if is_shared else f"{last_name}_container.{next_index}", None, ""))
    elif not layers:
        raise Unsupported(key, containers)
    bounds = (_number(document, "models.policy.min_log_std", -20), _number(document, "models.policy.max_log_std", 2))
    return Model(
        *(kind, _scaler(document), tuple(layers), activation, scale),
        _switch(document, "models.policy.clip_actions", False),
        _switch(document, "models.policy.clip_mean_actions", False),
        bounds if _switch(document, "models.policy.clip_log_std", True) else (-math.inf, math.inf),
        takes_states,
    )


def _chain(containers: list[Tree], key: str) -> tuple[list[Linear], str, int]:
    """The layers of containers that each feed the next; the last one's name; and how many modules that has."""
    layers: list[Linear] = []
    inputs = ["OBSERVATIONS", "STATES", "Shape.OBSERVATIONS", "Shape.STATES"]
    for container in containers:
        for unknown in sorted(container.keys() - {"name", "input", "layers", "activations"}, key=str):
            raise Unsupported(f"{key}.{unknown}", container[unknown])
        if container.get("input") not in inputs:
            raise Unsupported(f"{key}.input", container.get("input"))
        name, index = str(container.get("name")), 0
        for width, activation in _layers(container, key):
            layers.append(Linear(f"{name}_container.{index}", width, activation))
            index += 2 if activation else 1
        inputs = [name]
    return layers, name, index


def _layers(container: Tree, key: str) -> Iterator[tuple[int | None, str]]:
    layers, given = container.get("layers"), container.get("activations", [])
    if not isinstance(layers, list):
        raise Unsupported(f"{key}.layers", layers)
    activations = (given or [""]) if isinstance(given, list) else [given]
    activations = [str(name or "").lower() for name in activations] * (len(layers) if len(activations) == 1 else 1)
    if len(activations) != len(layers) or not set(activations) <= {"", *_ACTIVATIONS}:
        raise Unsupported(f"{key}.activations", given)
    for layer, activation in zip(layers, activations):
        yield _width(layer, key), activation


def _width(layer: object, key: str) -> int | None:
    """A layer's width, from 64, {linear: 64}, {linear: [64, True]} or {linear: {out_features: 64}}.

    It must have a bias.
    """
    width = layer["linear"] if isinstance(layer, dict) and list(layer) == ["linear"] else layer
    if width is not layer and isinstance(width, list) and width and width[1:] in ([], [True]):
        width = width[0]
    elif width is not layer and isinstance(width, dict) and width.get("bias", width.get("use_bias", True)) is True:
        width = width.get("out_features", width.get("features"))
        if width in ("ACTIONS", "NUM_ACTIONS"):
            return None
    if not (isinstance(width, (int, float)) and 1 <= width < 2**31):
        raise Unsupported(f"{key}.layers", layer)
    return int(width)


def _output(expression: object, last_name: str) -> tuple[str, str, float]:
    """Splits an output such as `2 * tanh(ACTIONS)` into what it is taken from, its activation and its scale."""
    match = _OUTPUT.fullmatch(str(expression).replace(" ", "").replace("Shape.", ""))
    if match:
        before, activation, inner, bare, after = match.groups("")
        if (inner or bare) in ("ACTIONS", last_name) and activation.lower() in ("", *_ACTIVATIONS):
            return inner or bare, activation.lower(), float(before or 1) * float(after or 1)
    raise Unsupported("models.policy.output", expression)


def _scaler(document: Tree) -> Scaler | None:
    key = f"agent.{OBSERVATION_SCALER if OBSERVATION_SCALER in document['agent'] else STATE_SCALER}"
    name, arguments = lookup(document, key), lookup(document, f"{key}_kwargs") or {}
    if name is None:
        return None
    if name != "RunningStandardScaler":
        raise Unsupported(key, name)
    if not isinstance(arguments, dict) or arguments.keys() - {"size", "device", "epsilon", "clip_threshold"}:
        raise Unsupported(f"{key}_kwargs", arguments)
    return Scaler(
        _number(document, f"{key}_kwargs.epsilon", 1e-8), _number(document, f"{key}_kwargs.clip_threshold", 5)
    )


def _switch(document: Tree, key: str, default: bool) -> bool:
    value = lookup(document, key, default)
    if value not in (True, False):  # the text "false" would count as true
        raise Unsupported(key, value)
    return bool(value)


def _number(document: Tree, key: str, default: float) -> float:
    value = lookup(document, key, default)
    if not (isinstance(value, (int, float)) and (abs(value) < 2**100 or abs(value) == math.inf)):
        raise Unsupported(key, value)
    return float(value)
