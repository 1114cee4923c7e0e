"""Which simulator the command line's task belongs to, and that simulator's config."""

from __future__ import annotations

from typing import Any, Mapping

from isaac_eval.cli import isaacgym_config
from isaac_eval.cli.arguments import Arguments
from isaac_eval.cli.config import compose_config
from isaac_eval.envs import registry
from isaac_eval.envs.isaacgym_imports import config_folder
from isaac_eval.errors import UsageError
from isaac_eval.tasks.registry import task_names

GYMNASIUM_TASK = "Gymnasium"


def simulator_of(arguments: Arguments) -> str:
    """Imports nothing. With simulator=auto, a built-in task comes before Isaac Gym's of that name."""
    requested, task = arguments.given("simulator") or "auto", arguments.given("task")
    registry.check_name(requested)
    if requested != "auto":
        return requested
    if task == GYMNASIUM_TASK:
        return "gymnasium"
    built_in = (task is None or task in task_names()) and registry.is_installed("mujoco")
    if not built_in and registry.is_installed("isaacgym") and isaacgym_config.has_task(task or "Ant", arguments):
        return "isaacgym"
    return "mujoco"


def check_trainable(simulator: str, arguments: Arguments) -> None:
    task = arguments.given("task")
    if simulator in ("isaaclab", "rl_games"):
        raise UsageError(
            f"Train with {registry.title(simulator)}'s own trainer, and follow its run with "
            "player.py evaluation=True dir_to_monitor=DIR."
        )
    if task == GYMNASIUM_TASK and simulator != "gymnasium":
        raise UsageError(f"simulator={simulator} has no task={task}. Leave simulator= out.")
    if simulator != "mujoco":
        registry.choose(simulator, simulator, "")


def compose_for(simulator: str, arguments: Arguments, fixed: Mapping[str, Any]) -> dict[str, Any]:
    if simulator == "isaacgym" and config_folder():
        return isaacgym_config.compose(arguments, fixed)
    config = compose_config(arguments, fixed)
    if config["task_name"] == GYMNASIUM_TASK:
        from isaac_eval.cli.gymnasium_config import fit_to_spaces

        fit_to_spaces(config, arguments)
    return config


def own_simulator(simulator: str, config: Mapping[str, Any]) -> str:
    """A task file of the user's own may extend Gymnasium.yaml under any file name."""
    if config["task_name"] == GYMNASIUM_TASK:
        return "gymnasium"
    if simulator == "gymnasium":
        raise UsageError(f"{config['task_name']} is no Gymnasium task. Write task=Gymnasium task.env.id=Pendulum-v1.")
    return "isaacgym" if simulator == "isaacgym" else "mujoco"


def take_isaaclab_task(arguments: Arguments) -> str:
    """Isaac Lab's task names are Gymnasium ids, with no YAML behind them, so Hydra must not see them."""
    task = arguments.given("task") or ""
    if not (task.startswith("Isaac-") or arguments.given("simulator") == "isaaclab"):
        return ""
    arguments.overrides = [word for word in arguments.overrides if word.partition("=")[0].lstrip("+") != "task"]
    return task
