"""Refuses, by the key's name, what a saved config holds that would be misread."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Callable, Mapping, Tuple

from isaac_eval.errors import UsageError
from isaac_eval.formats.interpolation import is_unresolved
from isaac_eval.trees import Tree, flatten, lookup

REMEDY = "Name the run's saved config, or its rl_games YAML, with run_config=FILE."
# The entries of rl_games' `config` that change what a policy does, with their defaults.
SWITCHES = {"normalize_input": False, "clip_actions": True, "use_action_masks": False}
SIGMA_KEYS = ("sigma_parametrization", "min_sigma", "logstd_bounds")  # of rl_games 2.0, under space.continuous

_ABSENT = object()
_BUILT_IN = ("actor_critic", "soft_actor_critic", "resnet_actor_critic")
_HEAD = ("mu_activation", "sigma_activation", "fixed_sigma", "mu_init", "sigma_init", "learn_sigma", "scale")
_CONVOLUTION = ("filters", "kernel_size", "strides", "padding")
# What the built-in networks of rl_games 1.6 and 2.0 read, and what the configs of rl_games and of the Isaac tools hold
# to no effect. A key here may have anything beneath it.
_KNOWN = {
    "": (
        *("name", "separate", "normalization", "value_activation", "central_value", "joint_obs_actions", "inputs"),
        *("log_std_bounds", "require_rewards", "require_last_actions", "value_shape", "lstm", "rnn1"),
    ),
    "mlp.": (
        *("units", "activation", "d2rl", "norm_only_first_layer", "model_size_multiplier"),
        *("initializer", "regularizer", "normalization"),
    ),
    "cnn.": ("type", "convs", "conv_depths", "activation", "permute_input", "initializer", "regularizer"),
    "rnn.": ("name", "units", "layers", "before_mlp", "layer_norm", "concat_input", "concat_output"),
    "space.continuous.": (*_HEAD, *SIGMA_KEYS),
    "space.discrete.": _HEAD,
    "space.multi_discrete.": _HEAD,
}
_KNOWN_KEYS = [f"{group}{key}." for group, keys in _KNOWN.items() for key in keys]
# What actor_critic cannot do without, in each group that the config has.
_NEEDED = {
    "mlp": ("units", "activation"),
    "cnn": ("type", "convs", "activation"),
    "rnn": ("name", "units", "layers"),
    "space.continuous": ("mu_activation", "sigma_activation", "fixed_sigma"),
}


def _number(value: object) -> float:
    """The value as a float, or else NaN, which fails every comparison. Text counts, since YAML takes `inf` for text."""
    try:
        return float(value) if isinstance(value, (int, float, str)) and not isinstance(value, bool) else math.nan
    except (ValueError, OverflowError):
        return math.nan


def _is_count(value: object) -> bool:
    return type(value) is int and value > 0


def _are_bounds(value: object) -> bool:
    return isinstance(value, (list, tuple)) and len(value) == 2 and all(type(bound) in (int, float) for bound in value)


Rule = Tuple[Callable[[object], bool], str]  # what it accepts, and how to say so
_CLIP: Rule = (lambda value: _number(value) > 0, "a number above 0, such as 5.0")
_COUNT: Rule = (_is_count, "a whole number")
_SWITCH: Rule = (lambda value: value in (True, False, None), "True or False without quotes")  # "false" counts as true
_BOUNDS: Rule = (lambda value: value is None or _are_bounds(value), "a list of two numbers")
_TASK_CLIP: Rule = (lambda value: value is None or _number(value) > 0, _CLIP[1])
_TASK_RULES = {"env.clipObservations": _TASK_CLIP, "env.clipActions": _TASK_CLIP}
_RULES = {
    **dict.fromkeys(("env.clip_observations", "env.clip_actions"), _CLIP),
    **{f"config.{key}": _SWITCH for key in SWITCHES},
    **{f"network.{key}": _SWITCH for key in ("separate", "mlp.d2rl", "mlp.norm_only_first_layer", "cnn.permute_input")},
    **{f"network.rnn.{key}": _SWITCH for key in ("before_mlp", "layer_norm", "concat_input", "concat_output")},
    "network.space.continuous.fixed_sigma": _SWITCH,
    "network.space.continuous.min_sigma": (lambda value: _number(value) >= 0, "a number, 0 or more"),
    "network.space.continuous.logstd_bounds": _BOUNDS,
    "network.space.continuous.sigma_parametrization": (
        lambda value: value in ("exp", "softplus", "linear", "scalar"),
        "exp, softplus or linear",
    ),
}
_BUILT_IN_RULES = {
    **dict.fromkeys(("network.rnn.units", "network.rnn.layers", "network.mlp.model_size_multiplier"), _COUNT),
    "network.log_std_bounds": _BOUNDS,
    "network.mlp.units": (
        lambda value: isinstance(value, (list, tuple)) and all(map(_is_count, value)),
        "a list of whole numbers",
    ),
}


def checked_params(params: object, source: Path | str) -> Tree:
    """Returns rl_games' `params`, or raises UsageError for a key that is missing or would be misread."""
    if not isinstance(params, dict):
        raise UsageError(f"{source} is no rl_games config: it has neither `params` nor `train.params`. {REMEDY}")
    for key in ("algo.name", "model.name", "network.name"):
        if not isinstance(lookup(params, key), str):
            raise UsageError(f"{source} has no params.{key}. {REMEDY}")
    if not isinstance(params.get("config"), dict):
        raise UsageError(f"{source} has no params.config. {REMEDY}")
    for key, value in flatten(params["network"], "params.network.").items():
        if is_unresolved(value):
            raise UsageError(
                f"{source}: cannot resolve {key}: {value}. Write its value in a copy, and use run_config=."
            )
    _apply({**_RULES, **(_BUILT_IN_RULES if is_built_in(params["network"]) else {})}, params, f"{source}: params.")
    return params


def checked_task(task: object, source: Path | str) -> Tree:
    """Returns the config's `task`, or raises UsageError if it has no name or a bad clip."""
    if not isinstance(task, dict) or not isinstance(task.get("name"), str):
        raise UsageError(f"{source} has no task.name. {REMEDY}")
    _apply(_TASK_RULES, task, f"{source}: task.")
    return task


def _apply(rules: Mapping[str, Rule], tree: Tree, place: str) -> None:
    for key, (accepts, wanted) in rules.items():
        value = lookup(tree, key, _ABSENT)
        if value is not _ABSENT and not accepts(value):
            found = "empty" if value is None else f"{value!r:.60}"
            raise UsageError(f"{place}{key} is {found}. Write {wanted}, there or in a copy named with run_config=FILE.")


def is_built_in(network: Tree) -> bool:
    return network["name"] in _BUILT_IN


def foreign_keys(network: Tree) -> list[str]:
    """How a network with the name of a built-in one departs from it, each as `has KEY` or `lacks KEY`."""
    if not is_built_in(network):
        return []
    # An empty group, such as space.discrete, is a leaf above known keys.
    unknown = [
        key
        for key in flatten(network)
        if not any(f"{key}.".startswith(known) or known.startswith(f"{key}.") for known in _KNOWN_KEYS)
    ]
    convolutions = lookup(network, "cnn.convs")
    for convolution in convolutions if isinstance(convolutions, list) else ():
        if isinstance(convolution, dict):
            unknown += [f"cnn.convs.{key}" for key in convolution if key not in _CONVOLUTION]
    missing = [
        f"{group}.{key}"
        for group, keys in (_NEEDED.items() if network["name"] == "actor_critic" else ())
        for key in keys
        if (group == "mlp" or lookup(network, group, _ABSENT) is not _ABSENT)
        and lookup(network, f"{group}.{key}", _ABSENT) is _ABSENT
    ]
    return [*(f"has {key}" for key in dict.fromkeys(unknown)), *(f"lacks {key}" for key in missing)]


def check_network(network: Tree, source: Path | str) -> None:
    """Refuses a built-in network with keys that we do not know, since a fork may give those any meaning."""
    if differences := foreign_keys(network):
        raise UsageError(
            f"{source}: params.network {', '.join(differences[:8])}, unlike rl_games' own {network['name']}. "
            "If a fork of rl_games trained it, register the fork's builder under a new NAME in a module, and give "
            "imports=[that_module] train.params.network.name=NAME. Otherwise correct a copy of the file, and name "
            "that with run_config=FILE."
        )
