"""Copies of the tests' own legged_gym-style project, and runs of it in which the tests' quadruped walks."""

import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import torch

from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from tests.robots import quadruped
from tests.robots.runs import walker

CHECKOUT = Path(__file__).with_name("checkout")
QUICK = ("headless=True", "eval.episodes=4", "eval.retest_episodes=0", "eval.idle_priority=False")
NETWORKS = {
    "plain": "ActorCritic",
    "estimator": "WithEstimator",
    "two_parts": "WithoutItsEncoder",
    "own_history": "WithOwnHistory",
}

modules = SimpleNamespace(**runpy.run_path(str(CHECKOUT / "rsl_rl/rsl_rl/modules.py")))


def write_checkout(folder, *edits):
    """Each edit is a file, a text in it and what replaces that."""
    checkout = Path(shutil.copytree(CHECKOUT, folder / "fork", ignore=shutil.ignore_patterns("__pycache__")))
    quadruped.write(checkout / "resources")
    for file, old, new in edits:
        text = (checkout / file).read_text()
        assert old in text
        (checkout / file).write_text(text.replace(old, new))
    return checkout


def network(task="plain", strength=1.0, num_envs=4096):
    """The project's network for this task, with walker.npz as its actor. Any further part has a small say."""
    torch.manual_seed(0)
    built = getattr(modules, NETWORKS[task])(num_envs, "elu").requires_grad_(False)
    state = walker()
    order = [quadruped.ISAACLAB_ORDER.index(name) for name in quadruped.ISAACGYM_ORDER]
    columns = [*range(12), *(start + index for start in (12, 24, 36) for index in order)]
    first = state["mlp.0.weight"] / (state["obs_normalizer._std"] + 0.01)
    built.actor[0].weight[:, :48] = first[:, columns]
    built.actor[0].bias[:] = state["mlp.0.bias"] - first @ state["obs_normalizer._mean"][0]
    built.actor[2].weight[:], built.actor[2].bias[:] = state["mlp.2.weight"], state["mlp.2.bias"]
    built.actor[4].weight[:] = strength * state["mlp.4.weight"][order]
    built.actor[4].bias[:] = strength * state["mlp.4.bias"][order]
    return built


def encoder():
    torch.manual_seed(1)
    return modules.mlp(modules.FRAME * modules.FRAMES, modules.LATENT).requires_grad_(False)


def save(run, iteration, task="plain", strength=1.0):
    saved = {"model_state_dict": network(task, strength, 16).state_dict(), "iter": 0, "infos": None}
    if task == "two_parts":
        saved["encoder_state_dict"] = encoder().state_dict()
    run.mkdir(parents=True, exist_ok=True)
    torch.save(saved, run / f"model_{iteration}.pt")
    return run / f"model_{iteration}.pt"


def resolved(checkpoint, checkout, task="plain", trust_code=False, fresh=False, **changes):
    settings = {"source": str(checkout), "task": task, "single": True, "trust_code": trust_code, "fresh": fresh}
    return resolve(make_job(checkpoint, {**settings, "eval": {"task": changes, "episodes": 4, "retest_episodes": 0}}))


def files_in(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
