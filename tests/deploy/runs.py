"""Runs of the tests' quadruped whose policy observes only what a real robot measures."""

import numpy as np
import torch
import yaml

from tests.robots.runs import isaaclab_env, walker, write_run

FEW = ("eval.episodes=8", "eval.retest_episodes=0", "eval.check_episodes=8")


def blind_env(seconds=1.0):
    env = isaaclab_env(seconds)
    del env["observations"]["policy"]["base_lin_vel"]
    return env


def blind_walker(blur=0.0):
    """The tests' walker, which takes its command for the velocity that it no longer observes."""
    state = walker(blur)
    weights, mean, std = state["mlp.0.weight"], state["obs_normalizer._mean"][0], state["obs_normalizer._std"][0] + 0.01
    seen, commanded = slice(0, 2), slice(9, 11)
    weights[:, commanded] += weights[:, seen] * std[commanded] / std[seen]
    state["mlp.0.bias"] += weights[:, seen] @ ((mean[commanded] - mean[seen]) / std[seen])
    for key in ("mlp.0.weight", "obs_normalizer._mean", "obs_normalizer._std"):
        state[key] = state[key][:, 3:].clone()
    return state


def blind_run(folder, seconds=1.0):
    """(the run, robot=...)"""
    return write_run(folder, blind_env(seconds), {350: blind_walker()})


def random_actor(inputs, outputs=12):
    random = np.random.default_rng(0)

    def drawn(*shape):
        return torch.tensor(random.normal(0, 0.1, shape)).float()

    return {
        "obs_normalizer._mean": drawn(1, inputs),
        "obs_normalizer._std": torch.ones(1, inputs),
        "distribution.std_param": torch.ones(outputs),
        **{"mlp.0.weight": drawn(8, inputs), "mlp.0.bias": drawn(8)},
        **{"mlp.2.weight": drawn(outputs, 8), "mlp.2.bias": drawn(outputs)},
    }


def config_in(folder):
    return yaml.safe_load((folder / "params" / "deploy.yaml").read_text())


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
