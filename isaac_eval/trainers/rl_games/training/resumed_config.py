"""A resumed training goes on with the settings that its run saved, but for those that the command line gives."""

from __future__ import annotations

from typing import Collection

from isaac_eval.formats.interpolation import is_unresolved
from isaac_eval.trainers.rl_games.config import RlGamesConfig
from isaac_eval.trainers.rl_games.train_config import fitting_minibatch
from isaac_eval.trees import Tree, flatten

_CONFIG = "train.params.config."
# Where this training runs and writes.
_OF_THIS_START = {
    *(_CONFIG + key for key in ("name", "full_experiment_name", "train_dir", "device", "device_name", "multi_gpu")),
    *("train.params.load_checkpoint", "train.params.load_path", "task.sim.use_gpu_pipeline", "task.sim.physx.use_gpu"),
}
# Isaac Gym's tasks unpickle what these name, so a run folder, which is only data, does not choose them.
_NEVER_INHERITED = {"task.env.motion_file", "task.env.loadInitialStates"}
_NOT_SAVED_BY_OTHERS = {_CONFIG + "print_stats", _CONFIG + "torch_compile"}
# A saved config is resolved, so it no longer shows which keys follow from which.
_FOLLOWING = {
    **dict.fromkeys(("num_envs", "task.env.numEnvs", "train"), ("task.env.numEnvs", _CONFIG + "num_actors")),
    **{flag: (f"task.sim.physx.{flag}",) for flag in ("num_threads", "solver_type", "num_subscenes")},
    "physics_engine": ("task.physics_engine",),
    "max_iterations": (_CONFIG + "max_epochs",),
    "seed": ("train.params.seed",),
}


def inherit(config: Tree, saved: RlGamesConfig, given: Collection[str]) -> None:
    """Replaces the `task` and `train` of a composed config with the saved ones, but for the dotted keys `given`."""
    old, defaults = _groups(saved), config["train"]["params"]["config"]
    taken = {*given, *_OF_THIS_START, *_NEVER_INHERITED, *(key for flag in given for key in _FOLLOWING.get(flag, ()))}
    taken |= {key for key, value in flatten(old).items() if is_unresolved(value) or "_target_" in f"{key} {value}"}
    taken |= set() if saved.origin == "isaac_eval" else _NOT_SAVED_BY_OTHERS
    config.update(_combined(old, {group: config[group] for group in old}, taken - {"task"}))
    params = config["train"]["params"]
    if "train.params.seed" not in given and isinstance(params.get("seed"), int):
        config["seed"] = params["seed"]
    if not taken & {"train", _CONFIG + "minibatch_size"}:
        _refit_minibatch(params["config"], saved.params["config"], defaults.get("minibatch_size"))


def differences(config: Tree, saved: RlGamesConfig) -> dict[str, tuple[object, object]]:
    """(saved value, value in `config`) by dotted key, leaving out where the training runs and writes."""
    before, after = flatten(_groups(saved)), flatten({group: config[group] for group in ("task", "train")})
    return {
        key: (before.get(key), after.get(key))
        for key in {**before, **after}
        if before.get(key) != after.get(key) and key not in _OF_THIS_START
    }


def _groups(saved: RlGamesConfig) -> Tree:
    return {"task": saved.task, "train": {"params": saved.params}}


def _combined(old: Tree, new: Tree, taken: Collection[str], prefix: str = "") -> Tree:
    """`old`, but under the dotted keys that are `taken` as in `new`, where a key may also be absent."""
    combined = {}
    for key in {**old, **new}:
        name, inner = f"{prefix}{key}", old.get(key)
        source = new if name in taken else old
        if source is old and isinstance(new.get(key), dict) and any(each.startswith(f"{name}.") for each in taken):
            group = _combined(inner if isinstance(inner, dict) else {}, new[key], taken, f"{name}.")
            if group or key in old:
                combined[key] = group
        elif key in source:
            combined[key] = source[key]
    return combined


def _refit_minibatch(settings: Tree, saved: Tree, default: int | None) -> None:
    """Makes the minibatch divide an epoch. One that had shrunk to a whole epoch may grow again, up to the default."""
    keys = ("minibatch_size", "num_actors", "horizon_length")
    if all(type(each.get(key)) is int for each in (settings, saved) for key in keys):
        size, epoch = saved["minibatch_size"], saved["num_actors"] * saved["horizon_length"]
        if settings["num_actors"] * settings["horizon_length"] != epoch:
            largest = max(size, default or 0) if size == epoch else size
            settings["minibatch_size"] = fitting_minibatch(largest, settings["num_actors"], settings["horizon_length"])
