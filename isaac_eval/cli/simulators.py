"""Which simulator the command line's task belongs to, and the config of that task: ours, or IsaacGymEnvs' own."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path
from typing import Mapping

from hydra.core.config_store import ConfigStore

from isaac_eval.cli.arguments import Arguments, default_flags
from isaac_eval.cli.config import CONFIG_FOLDER, choices_in, compose_config, compose_from
from isaac_eval.envs import registry
from isaac_eval.envs.isaacgym import imports as isaacgym_imports
from isaac_eval.envs.project.recognition import task_map_configs
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError, suggest
from isaac_eval.tasks.registry import task_names
from isaac_eval.trainers.rl_games import train_config
from isaac_eval.trees import Tree, lookup, merge
from isaac_eval.user_modules import allow_modules, import_modules

GYMNASIUM_TASK = "Gymnasium"
_ISAACGYM_PRIMARY = "isaac_eval_over_isaacgymenvs"


def simulator_of(arguments: Arguments) -> str:
    """The simulator that these arguments ask for.

    This imports nothing. With simulator=auto, a built-in task comes before Isaac Gym's of that name.
    """
    requested, task = arguments.given("simulator") or "auto", arguments.given("task")
    registry.check_name(requested)
    if is_in_task_map(arguments):
        return "isaacgym"
    if requested != "auto":
        return requested
    if task == GYMNASIUM_TASK:
        return "gymnasium"
    is_built_in = (task is None or task in task_names() or "robot" in arguments.verbatim) and registry.is_installed(
        "mujoco"
    )
    if is_built_in or not registry.is_installed("isaacgym"):
        return "mujoco"
    return "isaacgym" if (task or "Ant") in choices_in(_isaacgym_folders(arguments), "task") else "mujoco"


def is_in_task_map(arguments: Arguments) -> bool:
    """Whether `task=` names a YAML of the IsaacGymEnvs in `source=`."""
    folder = task_map_configs(arguments.verbatim.get("source", ()))
    return bool(folder and arguments.given("task") in choices_in([folder], "task"))


def compose_for(simulator: str, arguments: Arguments, fixed: Mapping[str, object]) -> Tree:
    """The config, composed from the YAMLs that suit this simulator."""
    if simulator == "isaacgym" and (folders := _isaacgym_folders(arguments)):
        return _compose_isaacgymenvs(folders, arguments, fixed)
    config = compose_config(arguments, fixed)
    if config["task_name"] == GYMNASIUM_TASK:
        import_modules(arguments.imports())
        task = merge(config["task"], arguments.under("task"))
        env = registry.load("gymnasium").make_env(EnvRequest(GYMNASIUM_TASK, task, num_envs=1))
        env.close()
        train_config.fit_to_env(config, task["env"]["id"], env.spec, arguments.given)
    return config


def own_simulator(simulator: str, config: Tree) -> str:
    """The simulator that a composed config is for.

    A task file of the user's own may extend Gymnasium.yaml under any file name.
    """
    if config["task_name"] == GYMNASIUM_TASK:
        return "gymnasium"
    if simulator == "gymnasium":
        raise UsageError(f"{config['task_name']} is no Gymnasium task. Write task=Gymnasium task.env.id=Pendulum-v1.")
    return "isaacgym" if simulator == "isaacgym" else "mujoco"


def _isaacgym_folders(arguments: Arguments) -> list[Path]:
    """IsaacGymEnvs' cfg/ first, then --config-dir and the cfg/ beside each module in imports=. None is imported."""
    stock = task_map_configs([*map(os.path.abspath, arguments.verbatim.get("source", ()))])
    stock = stock or isaacgym_imports.config_folder()
    if stock is None:
        return []
    folders = [stock, *arguments.config_folders]
    for package in filter(None, (name.partition(".")[0] for name in arguments.imports())):
        allow_modules([package])
        spec = importlib.util.find_spec(package)
        if spec and spec.origin:
            folders.append(Path(spec.origin).absolute().parent / "cfg")
    return [folder for folder in folders if folder.is_dir() and folder != CONFIG_FOLDER]


def _compose_isaacgymenvs(folders: list[Path], arguments: Arguments, fixed: Mapping[str, object]) -> Tree:
    """Its own YAMLs, or a fork's, with our flags on top."""
    for group in ("task", "train"):
        chosen, known = arguments.given(group), choices_in(folders, group)
        if chosen is not None and chosen not in known:
            raise UsageError(
                f"IsaacGymEnvs has no {group}={chosen}. {suggest(chosen, known)} A fork's YAMLs are found in a cfg/ "
                "beside a module in imports=, or with --config-dir DIR."
            )
    primary = {**default_flags(), "defaults": ["config", "_self_"], "train": train_config.OVER_ISAACGYMENVS}
    for group in ("task", "train"):  # what an earlier command of this process stored would pass for their schemas
        ConfigStore.instance().repo.pop(group, None)
    ConfigStore.instance().store(_ISAACGYM_PRIMARY, primary)
    config = compose_from(folders, _ISAACGYM_PRIMARY, arguments, fixed)
    if lookup(config, "pbt.enabled"):
        raise UsageError(
            "Population-based training restarts IsaacGymEnvs' own train.py. Train with that, and follow each run "
            "with player.py evaluation=True dir_to_monitor=DIR."
        )
    train_config.prepare_as_isaacgymenvs(config)
    return config
