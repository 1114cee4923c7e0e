"""The command line of `isaac-eval play`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Sequence

from isaac_eval.app.play import play
from isaac_eval.cli.arguments import Arguments, sort_arguments
from isaac_eval.cli.config import CONFIG_FOLDER, choices_in, settings_from
from isaac_eval.cli.jobs import targets
from isaac_eval.cli.simulators import compose_for, is_in_task_map, own_simulator, simulator_of
from isaac_eval.envs.project.recognition import has_own_task, suggesting_source
from isaac_eval.errors import UsageError
from isaac_eval.processes.own_session import move_to_own_session
from isaac_eval.progress import doing
from isaac_eval.run.request import make_job
from isaac_eval.settings import Job
from isaac_eval.tasks.rebuilt.readers.presets import PRESETS
from isaac_eval.tasks.registry import task_names
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.registry import run_folder
from isaac_eval.trainers.rl_games.config_files import stamped
from isaac_eval.trees import Tree, merge
from isaac_eval.user_modules import import_modules


def main(argv: Sequence[str], terminal: Terminal) -> int:
    arguments = sort_arguments(argv, "play")
    if arguments.is_on("evaluation") and arguments.under("eval").get("idle_priority", True):
        move_to_own_session()  # already now, since composing the config may import torch
    job, config = configure(arguments)
    if job.gives_way:
        move_to_own_session()
    return play(job, terminal, config["headless"], config if config["wandb_activate"] else None)


@doing("Reading the settings")
def configure(arguments: Arguments) -> tuple[Job, Tree]:
    """The job, and the composed flags."""
    env_name = _take_env_name(arguments)
    names_task, simulator = arguments.given("task") is not None, simulator_of(arguments)
    if names_task and simulator == "mujoco":
        import_modules(arguments.imports())
    with suggesting_source(next(iter(arguments.paths), os.sep), arguments.verbatim.get("source", ())):
        config = compose_for(simulator, arguments, {})
    fallback = {}
    if names_task:
        fallback = {"simulator": own_simulator(simulator, config), "task": config["task"], "train": config["train"]}

    follow = config["evaluation"]
    paths = targets(arguments.paths, config, waits=follow, remedy=", or wait for it with evaluation=True")
    files = [path for path in paths if os.path.isfile(path)]
    folders = [path for path in paths if path not in files]
    if not paths:
        raise UsageError("Nothing to score. Name a run folder or a checkpoint: isaac-eval play runs/NAME.")
    if len(files) > 1 or len(folders) > 1:
        raise UsageError(f"Cannot score {' and '.join(paths)} at once. Name one, or the folder that holds them.")
    if config["run_config"] and not follow and not os.path.exists(config["run_config"]):
        raise UsageError(f"run_config={config['run_config']} does not exist. Check the path.")
    own = {
        "single": not folders,
        "follow": follow,
        "params": arguments.under("train.params"),
        "fallback_config": fallback and stamped(fallback),
        "task": env_name,
    }
    settings = settings_from(merge(_implied(arguments, config), config), arguments)
    job = make_job((folders or files)[0], {**settings, **own})
    if files and folders and Path(files[0]).parent not in run_folder(job).watched:
        raise UsageError(f"The checkpoint {files[0]} is not in {folders[0]}. Give one or the other.")
    return job, config


def _take_env_name(arguments: Arguments) -> str:
    """Presets and the envs of Isaac Lab, Gymnasium and rsl_rl have no YAML, so Hydra must not see their names."""
    task, simulator = arguments.given("task") or "", arguments.given("simulator")
    has_yaml = task in choices_in([CONFIG_FOLDER, *arguments.config_folders], "task")
    is_named = task.startswith(("Isaac-", "Mjlab-")) or simulator in ("isaaclab", "rsl_rl")
    source = arguments.verbatim.get("source", ())
    is_named |= has_own_task(source, task) and not is_in_task_map(arguments)
    is_named |= task in PRESETS and not has_yaml and not _is_users_task(task, arguments)
    if not (is_named or (simulator == "gymnasium" and not has_yaml)):
        return ""
    arguments.overrides = [word for word in arguments.overrides if word.partition("=")[0].lstrip("+") != "task"]
    return task


def _is_users_task(task: str, arguments: Arguments) -> bool:
    if arguments.verbatim.get("robot"):
        return False
    import_modules(arguments.imports())
    return task in task_names()


def _implied(arguments: Arguments, config: Tree) -> Tree:
    """The settings of ours that IsaacGymEnvs' flags stand for."""
    scoring: Tree = {"task": arguments.under("task")}
    viewer = {}
    for device in ("cpu" if config["pipeline"] == "cpu" else "", config["rl_device"], config["sim_device"]):
        if device != "":  # the last one counts
            scoring["device"] = str(device)
    if config["num_envs"] != "":
        scoring["num_envs"], viewer["num_envs"] = config["num_envs"], min(config["num_envs"], 64)
    if arguments.given("seed") is not None:
        scoring["seed"] = config["seed"]
    return {"eval": scoring, "viewer": viewer}
