"""remembered.yaml: the settings that a run was last scored with, from which every later command starts.

The file is only data. What would run code or download is withheld, and the user is asked for it.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import re
from pathlib import Path
from typing import Collection, Mapping

import yaml

from isaac_eval.envs.common.named_code import may_name_code
from isaac_eval.envs.project.recognition import plays_own_task
from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.results.older.settings import settings_of_best
from isaac_eval.results.reader import RunResults
from isaac_eval.settings import SCHEMA, TRAINERS, Job, changed_settings, with_settings
from isaac_eval.store.files import write_bytes
from isaac_eval.store.layout import OutFolder, RunFolder
from isaac_eval.tasks.rebuilt.patterned import BY_PATTERN, with_patterns
from isaac_eval.tasks.rebuilt.task_file import last_robot
from isaac_eval.tasks.robots.names import needs_download
from isaac_eval.terminal import short_path
from isaac_eval.trainers.registry import load_config, run_folder, with_export_named
from isaac_eval.trees import Tree, flatten, lookup, merge, plain

_VERSION = 1
_HEADING = "# What this run was last scored with. Every command starts from this task, unless it says fresh=True.\n"
_FORGET = "fresh=True starts from the run's own files instead."
_UNPICKLED = ("motion_file", "loadInitialStates")  # Isaac Gym's tasks unpickle the files that these name


def settings_to_repeat(job: Job) -> Tree:
    """All that a later command on the job's run must be told, to do as the job does."""
    settings = changed_settings(with_export_named(job), "task", "scoring", "output", "user")
    for key in ("fresh", "eval.rescore"):  # which would begin it anew
        settings.pop(key, None)
    with contextlib.suppress(UsageError):
        if not job.task and job.simulator != "auto" and job.simulator == load_config(job).simulator:
            del settings["simulator"]  # on a machine that lacks it, auto finds another way
    return settings


def remember(run: RunFolder, settings: Mapping[str, object], needs_imports: bool) -> None:
    """Writes remembered.yaml.

    For the scorer that owns the folder. A file inside the run is named from there, so that the run can move.
    """
    settings = {
        key: value
        for key, value in settings.items()
        if SCHEMA[key].role != "user" or key == "source" or (key == "imports" and needs_imports)
    }
    stored = {key: _from_run(value, run.root) if _is_path(key, value) else value for key, value in settings.items()}
    # As YAML, since JSON cannot say that a clip is infinite.
    content = yaml.safe_dump({"version": _VERSION, "settings": plain(stored)}, sort_keys=False)
    write_bytes(run.out.remembered, (_HEADING + content).encode())


def recall(job: Job) -> Job:
    """The job, on the task that its run remembers. What the job says itself is added to that."""
    if job.recalled is not None:
        return job
    own = changed_settings(job, "task")
    remembered, withheld = ({}, "") if job.fresh else _usable(job)
    inherited = {key: value for key, value in remembered.items() if SCHEMA[key].role == "task" and key not in job.unset}
    if job.single:  # a file tells its own trainer, and may be an export in another trainer's run
        inherited.pop("trainer", None)
    for key in _superseded(job, remembered):
        inherited.pop(key, None)
    if "eval.scenarios" in inherited:
        scenarios = inherited["eval.scenarios"].items()
        inherited["eval.scenarios"] = {
            name: each for name, each in scenarios if f"eval.scenarios.{name}" not in job.unset
        }
    joined = {key: _joined(key, value, own[key]) if key in own else value for key, value in inherited.items()}
    recalled = [key for key, value in joined.items() if value != own.get(key)]
    return dataclasses.replace(with_settings(job, joined), recalled=recalled, withheld=withheld)


def as_scored(job: Job) -> Job:
    """The job that scores the run as it was last scored, whatever this job says of the task."""
    remembered, withheld = _usable(job)
    kept = _withheld_keys(_stored(job))
    defaults = {key: each.default for key, each in SCHEMA.items() if each.role != "user" and key not in kept}
    scored = with_settings(job, {**defaults, **remembered, "trainer": job.trainer, "eval.rescore": False})
    return dataclasses.replace(scored, recalled=list(remembered), withheld=withheld)


def with_own_code(job: Job) -> Job:
    """The job, no longer asking for `imports=`.

    For a job in the user's own process, which has imported whatever it needs without `imports=`.
    """
    return dataclasses.replace(job, withheld=_usable(job, "imports")[1]) if job.withheld else job


def found_again(path: str, root: Path) -> str:
    """A file that a run names, or else the one that has moved along with the run."""
    parts = Path(path).parts
    if not os.path.isabs(path) or os.path.exists(path):
        return path
    moved = (root.joinpath(*parts[start:]) for start in range(1, len(parts)))
    return next((str(place) for place in moved if place.is_file()), path)


def _usable(job: Job, *provided: str) -> tuple[Tree, str]:
    """The remembered settings that may be used, and what the user must add before the task can be played."""
    stored, run = _stored(job), run_folder(job)
    withheld = _withheld_keys(stored)
    usable = {key: value for key, value in stored.items() if SCHEMA[key].role != "user" and key not in withheld}
    if "task_file" in withheld and run.out.task.is_file():  # which has that task, with all that was changed in it
        usable = {**usable, "task_file": str(run.out.task), "eval.task": {}}
        del withheld["task_file"]
    try:
        with_settings(job, usable)
    except UsageError as error:
        raise UsageError(f"Cannot use what {short_path(run.root)} remembers: {error} {_FORGET}") from None
    given = {*changed_settings(job, "task", "user"), *provided}
    lacking = [cause for key, cause in withheld.items() if key not in given]
    return usable, " ".join([*lacking, _FORGET]) if lacking else ""


def _stored(job: Job) -> Tree:
    """The remembered settings, with absolute paths.

    An output folder that is still new takes over from the run's own.
    """
    run = run_folder(job)
    for out in (run.out, OutFolder(run.root / "eval", run.out.suffix)):
        settings = _read(out, job) if out.remembered.is_file() else _of_older_folder(out, job)
        if settings is not None:
            return {
                key: _absolute(key, value, run.root) if _is_path(key, value) else value
                for key, value in settings.items()
                if key in SCHEMA
            }
    return {}


def _read(out: OutFolder, job: Job) -> Tree:
    try:
        document = read_yaml(out.remembered, job.eval.limits)
    except UsageError as error:
        raise UsageError(f"{error} {_FORGET}") from None
    if lookup(document, "version") != _VERSION or not isinstance(lookup(document, "settings"), dict):
        raise UsageError(f"{short_path(out.remembered)} is damaged, or from a newer isaac-eval. {_FORGET}")
    return lookup(document, "settings")


def _of_older_folder(out: OutFolder, job: Job) -> Tree | None:
    """What a folder without remembered.yaml would remember, as its best tells. None if it has no best."""
    with contextlib.suppress(UsageError, OSError):  # a command that needs the results says what is wrong with them
        results = RunResults.read(out) if out.best_record.is_file() else None
        if results and results.best and (line := results.best_line()):
            settings = settings_of_best(results.best, line["settings"])
            if "rebuilt" in line["settings"]:
                robot, preset = last_robot(out.task, job.eval.limits)
                settings.update({key: value for key, value in (("robot", robot), ("task", preset)) if value})
            return settings
    return None


def _withheld_keys(stored: Tree) -> dict[str, str]:
    """The settings that cannot be taken from the folder, each with a sentence for the user."""
    withheld = {}
    is_rebuilt = stored.get("robot") or stored.get("task_file")  # its terms are looked up, and never imported
    for key, value in stored.items():
        if key in ("imports", "source") or (key == "trainer" and value not in TRAINERS):
            modules = ", ".join(map(str, value if isinstance(value, list) else [value]))
            withheld[key] = f"This run was scored with code from {modules}. If you trust that, name it in {key}=."
        elif key == "robot" and isinstance(value, str) and needs_download(value):
            withheld[key] = f"This run was scored on {value} of MuJoCo Menagerie. To download that, name it in robot=."
        elif _is_path(key, value) and os.path.isabs(value) and not os.path.exists(value):
            withheld[key] = f"This run was scored with {value}, which is gone. Name its new place in {key}=."
        elif not is_rebuilt and (leaf := _naming_code({key: value})):
            where = "task=" if key == "fallback_config" else f"{leaf}="
            withheld[key] = f"This run was scored with {leaf}, which runs code. If you trust that, give {where} again."
    return withheld


def _naming_code(settings: Tree) -> str:
    """The first dotted key whose value a simulator would import or unpickle."""
    for key, value in flatten(settings).items():
        texts = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
        if (value and key.endswith(_UNPICKLED)) or any(map(may_name_code, texts)):
            return key
    return ""


def _superseded(job: Job, remembered: Tree) -> Collection[str]:
    """The remembered settings that belong to another description of the task than the job names."""
    was_rebuilt = remembered.get("robot") or remembered.get("task_file")
    if was_rebuilt and job.simulator not in ("auto", "mujoco"):
        return [key for key, each in SCHEMA.items() if each.role == "task" and key not in ("activation", "run_config")]
    if was_rebuilt and plays_own_task(job) and "source" not in _stored(job):
        return "robot", "task_file", "motion", "actuator_network", "eval.task", *(["task"] if job.task else [])
    if job.task_file and job.task_file != remembered.get("task_file"):
        return "robot", "eval.task"
    if job.task or job.fallback_config:
        return "task", "fallback_config"
    return ("run_config",) if job.inline_config else ()


def _joined(key: str, remembered: object, own: object) -> object:
    """A remembered setting with the job's own added.

    A scenario is replaced whole. Settings of the task add up, the job's last, since the last pattern counts.
    """
    if not (isinstance(remembered, dict) and isinstance(own, dict)):
        return own
    if key == "eval.scenarios":
        return {**remembered, **own}
    joined = dict(remembered)
    for name, value in own.items():
        old = joined.get(name)
        if key == "eval.task" and name in BY_PATTERN and isinstance(value, dict) and old is not None:
            if isinstance(old, list):
                raise UsageError(f"This run remembers eval.task.{name} as a list. Give the whole list again.")
            joined[name] = with_patterns(old, value)
        else:
            joined = merge(joined, {name: value})
    return joined


def _is_path(key: str, value: object) -> bool:
    return key in SCHEMA and SCHEMA[key].form == "path" and isinstance(value, str) and bool(value)


def _from_run(path: object, root: Path) -> object:
    return os.path.join(os.curdir, os.path.relpath(str(path), root)) if root in Path(str(path)).parents else path


def _absolute(key: str, path: str, root: Path) -> str:
    is_a_name = key == "robot" and re.fullmatch(r"\w+", path)
    return path if is_a_name else found_again(os.path.normpath(root / path), root)
