"""Imports Isaac Gym and IsaacGymEnvs, each of which insists on coming first. This module loads no torch."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from pathlib import Path

from omegaconf import OmegaConf

from isaac_eval.errors import UsageError
from isaac_eval.formats.interpolation import RESOLVERS


def config_folder() -> Path | None:
    """IsaacGymEnvs' cfg/, found without importing it."""
    spec = importlib.util.find_spec("isaacgymenvs")
    return Path(spec.origin).parent / "cfg" if spec and spec.origin else None


def import_isaacgym_alone() -> None:
    """Imports Isaac Gym. Raises UsageError if it is missing, or torch came first."""
    if "isaacgym" not in sys.modules and "torch" in sys.modules:
        raise UsageError("Isaac Gym cannot load after torch. Put `import isaacgym` at the top of your program.")
    try:
        importlib.import_module("isaacgym")
    except (ImportError, OSError, RuntimeError) as error:
        raise UsageError(
            f"Isaac Gym is installed but does not load: {error}. It needs Python 3.8 or older, and in a conda "
            "environment LD_LIBRARY_PATH=$CONDA_PREFIX/lib. For the built-in task of the same name: simulator=mujoco."
        ) from error


def clear_resolvers() -> None:
    """Call it before IsaacGymEnvs is imported, which registers the same ones and fails if they exist."""
    for name in RESOLVERS:
        OmegaConf.clear_resolver(name)


def import_isaacgym() -> None:
    """Imports Isaac Gym and then IsaacGymEnvs. Raises UsageError if either is missing, or torch came first."""
    import_isaacgym_alone()
    if config_folder() is None:
        raise UsageError("Isaac Gym's tasks are not installed. Get https://github.com/isaac-sim/IsaacGymEnvs.")
    if "isaacgymenvs" not in sys.modules:
        clear_resolvers()
        importlib.import_module("isaacgymenvs")
    from isaac_eval.envs.gym.rl_games import offer_amp  # it loads torch

    offer_amp()
