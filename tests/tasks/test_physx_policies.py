"""Policies that were trained in PhysX, on the built-in physics."""

from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

from isaac_eval.envs.request import EnvRequest

RUNS = Path(__file__).resolve().parents[3] / "shared" / "runs"
pytestmark = pytest.mark.skipif(not RUNS.is_dir(), reason="needs real run folders in ../shared/runs")
pytest.importorskip("mjbatch")


def load(origin, name, num_envs=64):
    from isaac_eval.envs.mujoco.builtin import make_env

    run = RUNS / f"{origin}_{name.lower()}"
    task = yaml.safe_load((run / "config.yaml").read_text())["task"]
    scalar = (np.float32(0).__reduce__()[0], "numpy.core.multiarray.scalar")
    with torch.serialization.safe_globals([scalar, np.dtype, type(np.dtype("f4")), type(np.dtype("f8"))]):
        weights = torch.load(min((run / "nn").iterdir()), map_location="cpu", weights_only=True)["model"]
    return make_env(EnvRequest(name, task, num_envs, origin=origin, threads=1)), weights


def normalised(weights, observation):
    mean, variance = (weights[f"running_mean_std.running_{moment}"].float() for moment in ("mean", "var"))
    return (observation - mean) / (variance + 1e-5).sqrt()


def act(weights, observation):
    hidden = normalised(weights, observation).clamp(-5, 5)
    for layer in (key[: -len("weight")] for key in weights if "actor_mlp" in key and key.endswith("weight")):
        hidden = torch.nn.functional.elu(hidden @ weights[layer + "weight"].T + weights[layer + "bias"])
    return hidden @ weights["a2c_network.mu.weight"].T + weights["a2c_network.mu.bias"]


@pytest.mark.parametrize(("origin", "name", "least"), [("isaacgym", "Ant", 2700), ("omniisaacgym", "Cartpole", 450)])
def test_the_policy_keeps_most_of_its_score(origin, name, least, caplog):
    env, weights = load(origin, name)
    running, returns = torch.ones(64, dtype=torch.bool), torch.zeros(64)
    env.step_only(running)
    observation = env.reset(0)
    while running.any():
        observation, reward, terminated, truncated, *_ = env.step(act(weights, observation))
        returns += reward * running
        running &= ~(terminated | truncated)
    assert returns.mean() >= least
    assert not caplog.records


def test_the_ants_foot_sensors_read_as_its_normaliser_remembers():
    env, weights = load("isaacgym", "Ant")
    generator, seen = torch.Generator().manual_seed(0), [env.reset(0)]
    for _ in range(200):
        noise = weights["a2c_network.sigma"].exp() * torch.randn(64, 8, generator=generator)
        seen.append(env.step(act(weights, seen[-1]) + noise).observation)
    feet = normalised(weights, torch.cat(seen))[:, 28:52]
    assert feet.mean(0).abs().max() < 0.3
    assert 0.6 < feet.std(0).min() < feet.std(0).max() < 1.4


def test_the_humanoid_runs_for_seconds():
    env, weights = load("isaacgym", "Humanoid", 16)
    running, observation = torch.ones(16, dtype=torch.bool), env.reset(0)
    env.step_only(running)
    for _ in range(150):
        observation, _, terminated, *_ = env.step(act(weights, observation))
        running &= ~terminated
    assert running.sum() >= 12
    assert env.task.qpos[running, 0].mean() > 3


def test_the_cartpole_of_isaac_gym_has_no_place_at_which_it_could_rest():
    """So it runs off the rail whatever the body is, and its training reward was earned by the epochs before it.

    At rest the force must be zero. To come back there, a cart must first be pushed further away, to tilt its pole.
    """
    _, weights = load("isaacgym", "Cartpole")
    states = torch.zeros(601, 4)
    states[:, 0] = torch.linspace(-3, 3, 601)
    pushes = act(weights, states).flatten()
    assert not ((pushes[:-1] < 0) & (pushes[1:] >= 0)).any()
    pushes = act(load("omniisaacgym", "Cartpole")[1], states).flatten()
    assert ((pushes[:-1] < 0) & (pushes[1:] >= 0)).any()
