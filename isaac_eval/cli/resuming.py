"""Which checkpoint a training resumes from, and what it takes over from that checkpoint's run."""

from __future__ import annotations

import logging
import os
import re

from isaac_eval.cli.arguments import Arguments
from isaac_eval.cli.simulators import GYMNASIUM_TASK
from isaac_eval.envs import registry
from isaac_eval.errors import UsageError
from isaac_eval.plain_data import from_plain
from isaac_eval.processes.ranks import is_first_rank
from isaac_eval.settings import EvalSettings, Job
from isaac_eval.tasks.rebuilt.contract import ANYMAL, PER_JOINT, TASK_NAME, default_tree
from isaac_eval.terminal import short_path
from isaac_eval.trainers.protocol import NoConfig
from isaac_eval.trainers.registry import run_folder
from isaac_eval.trainers.rl_games.config import RlGamesConfig
from isaac_eval.trainers.rl_games.config_files import load_config
from isaac_eval.trainers.rl_games.training.resumed_config import differences, inherit
from isaac_eval.trees import Tree, flatten, lookup

log = logging.getLogger(__name__)


def resumed_run(arguments: Arguments) -> RlGamesConfig | None:
    """The config beside the checkpoint, if there is one. Its task becomes the default of `arguments`."""
    checkpoint = _take_checkpoint(arguments)
    if not os.path.isfile(checkpoint):
        return None
    settings = from_plain(EvalSettings, {"limits": arguments.under("eval.limits")}, "eval.")
    job = Job(checkpoint, single=True, eval=settings)
    try:
        saved = load_config(run_folder(job).root, job)
    except NoConfig:
        return None
    except UsageError as error:
        log.warning("The checkpoint's own settings are not taken over. %s", error)
        return None
    if saved.origin in ("rl_games", "isaaclab") or not re.fullmatch(r"\w[\w-]*", saved.task_name):
        return None  # it names no task that we could train
    if arguments.given("task") is None:
        arguments.overrides.insert(0, f"task={saved.task_name}")
    if arguments.given("task") == saved.task_name == GYMNASIUM_TASK and arguments.given("task.env.id") is None:
        arguments.verbatim["task.env.id"] = str(lookup(saved.task, "env.id"))  # the env that the run is named after
    return saved


def _take_checkpoint(arguments: Arguments) -> str:
    """A bare word stands for checkpoint=."""
    for path in arguments.paths:
        if os.path.isdir(path):
            raise UsageError(f"{path} is a folder. To resume that run, name one of its checkpoints.")
        if not os.path.isfile(path):
            raise UsageError(
                f"{path} is no checkpoint to resume from. Check the path; settings are written key=value, "
                "as in task=Ant."
            )
        if arguments.verbatim.get("checkpoint"):
            raise UsageError(f"Cannot resume from both {arguments.verbatim['checkpoint']} and {path}. Name one.")
        arguments.verbatim["checkpoint"] = path
    return arguments.verbatim.get("checkpoint", "")


def take_over(config: Tree, saved: RlGamesConfig, arguments: Arguments) -> None:
    """Gives `config` the settings of the run that is resumed, in place, and says how the two differ."""
    path = short_path(saved.path or "")
    if saved.simulator != config["simulator"]:
        lines = [f"The settings in {path} are for {registry.title(saved.simulator)}, so this task's own are used."]
    elif arguments.given("task") != saved.task_name:
        lines = [f"task={arguments.given('task')} replaces the settings in {path}.", *_changes(config, saved)]
    else:
        unlike_defaults = differences(config, saved)
        inherit(config, saved, [word.partition("=")[0].lstrip("+~") for word in arguments.overrides])
        changed = differences(config, saved)
        kept = {key: old for key, (old, _) in unlike_defaults.items() if key not in changed and old is not None}
        if saved.task_name in (TASK_NAME, ANYMAL):
            kept = _worth_saying(kept, arguments)
        lines = [f"Resuming with the settings in {path}.", *(f"  {key} stays {old}." for key, old in kept.items())]
        lines += _changes(config, saved)
    if is_first_rank():
        log.info("%s", "\n".join(lines))


def _worth_saying(kept: Tree, arguments: Arguments) -> Tree:
    """A robot's run saves its whole contract. Defaults are left out, and a value for each joint takes one line."""
    defaults, said = flatten(default_tree(), "task."), {}
    for key, value in kept.items():
        if group := next((f"task.{name}" for name in PER_JOINT if key.startswith(f"task.{name}.")), ""):
            said[group] = "as it was for each joint"
        elif value != defaults.get(key) and not (key == "task.robot" and arguments.given("robot")):
            said[key] = value
    return said


def _changes(config: Tree, saved: RlGamesConfig) -> list[str]:
    return [f"  {key} is {new} now, and was {old}." for key, (old, new) in differences(config, saved).items()]
