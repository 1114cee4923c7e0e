"""The runs and files that a command line names, and the Job of a command that composes no config."""

from __future__ import annotations

import os
from typing import Mapping, Sequence

from isaac_eval.cli.arguments import Arguments
from isaac_eval.errors import UsageError
from isaac_eval.run.request import make_job
from isaac_eval.settings import Job
from isaac_eval.trainers.registry import checkpoint_suffixes
from isaac_eval.trees import nest

_TARGETS = ("dir_to_monitor", "checkpoint")


def targets(paths: Sequence[str], settings: Mapping[str, object], waits: bool = False, remedy: str = "") -> list[str]:
    """The bare words, `dir_to_monitor` and `checkpoint`, as absolute paths.

    Each exists, unless it is a folder and the command `waits`. `remedy` is what else to do about a missing folder.
    """
    named = [*(("", path) for path in paths), *((key, str(settings[key])) for key in _TARGETS if settings.get(key))]
    for key, path in named:
        word = f"{key}={path}" if key else path
        if key == "checkpoint" and os.path.isdir(path):  # as where a script's variable for the file's name is empty
            raise UsageError(f"{word} is a folder. For a folder, use dir_to_monitor=DIR.")
        if key == "dir_to_monitor" and os.path.isfile(path):
            raise UsageError(f"{word} is a file. Give its folder, or use checkpoint=FILE.")
        if os.path.isfile(path) or os.path.isdir(path):
            continue
        suffixes = checkpoint_suffixes(str(settings.get("trainer", "auto")))
        is_file = key == "checkpoint" or (not key and path.endswith(suffixes))
        if is_file or not waits:
            raise UsageError(f"{word} does not exist. Check the path{'' if is_file else remedy}.")
    return [os.path.abspath(path) for _, path in named]


def job_for(target: str, arguments: Arguments, recalls: bool = True) -> Job:
    """The Job that these arguments ask for on one target."""
    given = {key: value for key, value in arguments.verbatim.items() if key not in (*_TARGETS, "out")}
    if given.get("run_config") and not os.path.exists(given["run_config"]):
        raise UsageError(f"run_config={given['run_config']} does not exist. Check the path.")
    given = {key: value for key, value in given.items() if value != "" or not key.startswith("eval.limits.")}
    return make_job(target, {**nest(given), "single": os.path.isfile(target)}, recalls)


def one_job(arguments: Arguments, command: str, recalls: bool = True) -> Job:
    paths = targets(arguments.paths, arguments.verbatim)
    if len(paths) != 1:
        raise UsageError(f"Give one run folder or one checkpoint: isaac-eval {command} runs/NAME.")
    return job_for(paths[0], arguments, recalls)


def unused_settings(arguments: Arguments, used: Sequence[str]) -> list[str]:
    """The `eval.` keys that were given, besides those under `used`."""
    return [key for key in arguments.verbatim if key.startswith("eval.") and key.split(".")[1] not in used]
