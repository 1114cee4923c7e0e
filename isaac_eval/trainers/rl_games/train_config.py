"""Completes the composed config of a training, before it is saved. A `config` is changed in place."""

from __future__ import annotations

import math
from typing import Callable

from isaac_eval.errors import UsageError
from isaac_eval.spaces import Continuous, Discrete, EnvSpec
from isaac_eval.trees import Tree, lookup, merge, nest

# What IsaacGymEnvs' train.py adds to its `train` group in code, and what our progress line replaces.
_ADDED = {"train_dir": "runs", "device": "${rl_device}", "device_name": "${rl_device}", "print_stats": False}
OVER_ISAACGYMENVS = {"params": {"config": _ADDED}}

_SMALLEST_FOR_STRIDES = 36  # pixels a side that the default convolutions need
_SMALL_CONVOLUTIONS = [{"filters": filters, "kernel_size": 3, "strides": 1, "padding": 1} for filters in (16, 32)]


def fitting_minibatch(largest: int, envs: int, horizon: int) -> int:
    """The largest size up to `largest` that divides an epoch."""
    return next((size for size in range(min(largest, envs * horizon), 0, -1) if envs * horizon % size == 0), largest)


def with_multiplied_units(params: Tree) -> Tree:
    """The params with `model_size_multiplier` applied, which IsaacGymEnvs does only after it has saved them."""
    multiplier, units = (lookup(params, f"network.mlp.{key}") for key in ("model_size_multiplier", "units"))
    if not isinstance(multiplier, int) or not isinstance(units, list):
        return params
    return merge(params, nest({"network.mlp.units": [each * multiplier for each in units]}))


def prepare_as_isaacgymenvs(config: Tree) -> None:
    params = config["train"]["params"] = with_multiplied_units(config["train"]["params"])
    params["config"].setdefault("torch_compile", False)


def fit_to_env(config: Tree, env_id: str, spec: EnvSpec, given: Callable[[str], str | None]) -> None:
    """Suits the network to a Gymnasium env's spaces, but for the keys that are `given` on the command line."""
    params, actions, shape = config["train"]["params"], spec.action_space, spec.observation_shape

    def default(key: str, value: object) -> None:
        if given(f"train.params.{key}") is None:
            params.update(merge(params, nest({key: value})))

    if not config["experiment"]:
        default("config.name", "".join(own if own.isalnum() else "-" for own in env_id.rpartition(":")[2]))

    if isinstance(actions, Continuous):
        if not all(map(math.isfinite, actions.low + actions.high)):
            default("config.clip_actions", False)  # rl_games would rescale to the bounds
    elif params["algo"]["name"] == "sac":
        raise UsageError(f"SAC needs continuous actions, and {env_id}'s are discrete. Use train=GymnasiumPPO.")
    elif params["algo"]["name"] == "a2c_continuous":
        head = "discrete" if isinstance(actions, Discrete) else "multi_discrete"
        params["algo"]["name"], params["model"]["name"] = "a2c_discrete", f"{head}_a2c"
        params["network"]["space"] = {head: None}
        params["config"].pop("bounds_loss_coef", None)

    if isinstance(shape, dict) or len(shape) != 3:
        params["network"].pop("cnn", None)
        default("torch_threads", 1)  # on so small a network, more only wait for each other
    elif lookup(params, "network.cnn"):
        channels_last = shape[2] <= shape[0]
        default("network.cnn.permute_input", channels_last)
        default("config.normalize_input", False)
        if min(shape[:2] if channels_last else shape[1:]) < _SMALLEST_FOR_STRIDES:
            default("network.cnn.convs", _SMALL_CONVOLUTIONS)
