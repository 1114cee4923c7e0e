"""Chooses the simulator, and imports its module only then. Importing this loads neither torch nor a simulator.

A simulator's module has `make_env(request) -> Env`. It may also have `make_training_env(request, rl_device)`, which
returns an rl_games vec env, where wrapping its Env would not do.
"""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Callable, NamedTuple

from isaac_eval.envs.gym.whole_games import has_training_aids
from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.registry import task_names
from isaac_eval.trees import Tree, lookup


class _Simulator(NamedTuple):
    module: str
    needs: str  # the package whose presence says that it is installed
    how_to_get: str


_SIMULATORS = {
    "mujoco": _Simulator("mujoco.builtin", "mjbatch", "It comes with isaac-eval on Python 3.10 or later."),
    "gymnasium": _Simulator("gym.gymnasium", "gymnasium", "Install it: pip install 'gymnasium[classic-control]'."),
    "isaacgym": _Simulator(
        "isaacgym.env",
        "isaacgym",
        "On Python 3.8, install Isaac Gym from https://developer.nvidia.com/isaac-gym, and then "
        "https://github.com/isaac-sim/IsaacGymEnvs.",
    ),
    "isaaclab": _Simulator(
        "isaaclab.env",
        "isaaclab",
        "Install isaac-eval into the Python environment of Isaac Lab: https://isaac-sim.github.io/IsaacLab.",
    ),
    "mjlab": _Simulator(
        "isaaclab.mjlab",
        "mjlab",
        "Install isaac-eval into the Python environment of mjlab: https://github.com/mujocolab/mjlab.",
    ),
    "rl_games": _Simulator("gym.rl_games", "rl_games", "Install it: pip install rl-games."),
    "rsl_rl": _Simulator("rsl_rl.env", "torch", ""),  # its VecEnv is only an interface
}
_TITLES = {
    "isaacgym": "Isaac Gym",
    "omniisaacgym": "OmniIsaacGymEnvs",
    "isaaclab": "Isaac Lab",
    "gymnasium": "Gymnasium",
    "rsl_rl": "its own VecEnv",
}


def is_installed(name: str) -> bool:
    if name not in _SIMULATORS:
        return False
    package = _SIMULATORS[name].needs
    return package in sys.modules or importlib.util.find_spec(package) is not None


def check_name(requested: str) -> None:
    if requested != "auto" and requested not in _SIMULATORS:
        raise UsageError(f"There is no simulator {requested}. {suggest(requested, ['auto', *_SIMULATORS])}")


def import_early(
    requested: str, own: str, native_viewer: bool = False, device: Callable[[], str] = lambda: "cpu"
) -> None:
    """Imports or starts a simulator that insists on coming first.

    Call this before anything that may import torch or the user's tasks.

    Isaac Gym refuses to load after torch, and Isaac Lab 2 imports no task until Omniverse runs. Only then is `device`
    called, since finding one loads torch.
    """
    name = own if requested == "auto" else requested
    if name == "isaaclab" and is_installed(name):
        from isaac_eval.envs.isaaclab.app import start_version_2

        start_version_2(device, native_viewer)
    if name == "isaacgym" and is_installed(name):
        from isaac_eval.envs.isaacgym.imports import import_isaacgym

        import_isaacgym()
    if name == "rsl_rl" and "torch" not in sys.modules and is_installed("isaacgym"):
        with contextlib.suppress(ImportError, OSError, RuntimeError):  # a task that needs it will say so
            importlib.import_module("isaacgym")


def has_new_episode_rules(simulator: str, task: Tree, task_name: str) -> bool:
    """Whether the first release's scores of this task may be of other episodes, and so cannot be ranked with today's.

    It left in the random clocks of Isaac Lab's direct tasks, whose configs have no reward manager. In Isaac Gym it
    phased randomisation in as the scorer played. It scored Atari by lives.
    """
    if simulator in ("rl_games", "gymnasium"):
        return has_training_aids(task, task_name)
    if simulator == "isaaclab":
        return "rewards" not in task
    return simulator == "isaacgym" and bool(lookup(task, "task.randomize"))


def choose(requested: str, own: str, task_name: str) -> str:
    """The name of the simulator to use.

    `own` is the simulator that the run was trained in. `auto` takes it, or else the built-in task of that name.
    """
    check_name(requested)
    name = own if requested == "auto" else requested
    if not name:
        raise UsageError(
            "This run does not record its env. Name it, as in simulator=gymnasium task=Pendulum-v1, or for a run of "
            "legged_gym, task=g1 robot=FILE; docs/trainers-and-simulators.md has the other ways."
        )
    if is_installed(name):
        return name
    if requested == "auto" and task_name in task_names() and is_installed("mujoco"):
        return "mujoco"
    how_to_get = _SIMULATORS[name].how_to_get if name in _SIMULATORS else ""
    built_in = f" No built-in task is called {task_name or 'the same'} either." if requested == "auto" else ""
    raise UsageError(
        f"This needs {title(name)}, which is not available here.{built_in} {how_to_get} "
        "To score in an env that your own module registers with rl_games: simulator=rl_games imports=[your_module]."
    )


def title(name: str) -> str:
    """The simulator's name for messages."""
    return _TITLES.get(name, name)


def load(name: str, rebuilt: bool = False) -> ModuleType:
    """Imports the simulator's module; with `rebuilt`, the one whose requests hold a contract."""
    return importlib.import_module(f"isaac_eval.envs.{'mujoco.rebuilt' if rebuilt else _SIMULATORS[name].module}")
