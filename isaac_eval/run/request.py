"""Makes a Job of the settings that a command line or a caller gives. There is no other way to one."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import Any

from isaac_eval.checkouts import check_checkouts
from isaac_eval.envs import registry
from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.plain_data import from_plain
from isaac_eval.run.memory import recall
from isaac_eval.settings import SCHEMA, Job, changed_settings, with_settings
from isaac_eval.tasks.rebuilt.readers.registry import reader_of
from isaac_eval.tasks.robots.names import absolute_robot
from isaac_eval.trees import Tree, lookup, merge

_ABSENT = object()


def make_job(target: str | os.PathLike[str], settings: Tree, recalls: bool = True) -> Job:
    """`settings` are nested fields of a Job. Unless it `recalls`, the job is not yet on the task of its run."""
    settings, unset = _without_removed_scenarios(settings)
    job = from_plain(Job, {**settings, "target": absolute_path(target)})
    registry.check_name(job.simulator)
    changed = changed_settings(job, "task", "user")
    # Hydra gives every top-level key, so only under eval. does a default show that the user has asked for it.
    unset += [key for key in ("eval.stress", "eval.stress_top") if key not in changed and _has(settings, key)]
    paths = {key: _absolute_setting(key, value) for key, value in changed.items() if SCHEMA[key].form == "path"}
    check_checkouts(paths.get("source", ()))
    job = _with_task_file_apart(dataclasses.replace(with_settings(job, paths), unset=unset))
    return on_its_task(job) if recalls else job


def on_its_task(job: Job) -> Job:
    """The job with all that its run remembers."""
    recalled = recall(job)
    # Only with a robot, which may be a remembered one, is an env.yaml the description of a task to rebuild.
    on_robot = _with_task_file_apart(dataclasses.replace(job, robot=recalled.robot))
    return recall(on_robot) if on_robot.task_file != job.task_file else _with_task_file_apart(recalled)


def absolute_path(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _absolute_setting(key: str, value: Any) -> Any:
    if key == "source":
        return list(dict.fromkeys(absolute_path(folder) for folder in value if folder))
    return absolute_robot(value) if key == "robot" else absolute_path(value)


def _has(settings: Tree, key: str) -> bool:
    return lookup(settings, key, _ABSENT) is not _ABSENT


def _without_removed_scenarios(settings: Tree) -> tuple[Tree, list[str]]:
    """The other settings, and the keys of the scenarios that are given as null."""
    scenarios = lookup(settings, "eval.scenarios")
    removed = [name for name, each in scenarios.items() if each is None] if isinstance(scenarios, dict) else []
    settings = merge(settings, {})
    for name in removed:
        del settings["eval"]["scenarios"][name]
    return settings, [f"eval.scenarios.{name}" for name in removed]


def _with_task_file_apart(job: Job) -> Job:
    """`run_config=` takes a trainer's config or a task's description. No trainer must see the second."""
    with contextlib.suppress(UsageError):  # the trainer's reader will say what is wrong with the file
        if job.run_config and not job.task_file and Path(job.run_config).is_file():
            reader = reader_of(read_yaml(Path(job.run_config), job.eval.limits))
            if reader and (job.robot or not reader.is_run_config):
                return dataclasses.replace(job, run_config="", task_file=job.run_config)
    return job
