"""The settings that the RL Baselines3 Zoo saves, in a folder of the run that is named after the env."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.settings import Job, Limits
from isaac_eval.trainers.run_task import RunTask, find_task, gymnasium_task, with_name
from isaac_eval.trees import Tree

FILES = ("args.yml", "config.yml")
# Each changes what the policy sees or does, by Python code that the run only names.
_WRAPPERS = ("env_wrapper", "vec_env_wrapper", "frame_stack")


def settings_folder(run: Path) -> Path | None:
    """The folder in `run` that has the zoo's files. That is `run` itself where run_config= names the folder."""
    with contextlib.suppress(OSError):
        for folder in (run, *sorted(run.iterdir())):
            if all((folder / name).is_file() for name in FILES):
                return folder
    return None


def normalises(folder: Path, limits: Limits) -> bool:
    """Whether its observations pass through a VecNormalize. The setting may be a dict, or Python for one."""
    with contextlib.suppress(UsageError):
        setting = _read(folder / "config.yml", limits).get("normalize")
        return bool(setting) and not re.search(r"norm_obs\W+False", str(setting))
    return True


def zoo_task(folder: Path, job: Job) -> RunTask:
    """The Gymnasium task that the zoo's files in this folder describe."""
    arguments, settings = (_read(folder / name, job.eval.limits) for name in FILES)
    wrappers = [key for key in _WRAPPERS if settings.get(key)]
    if job.fallback_config or (wrappers and job.task not in ("", arguments.get("env"))):
        return find_task(None, job)
    if wrappers:
        raise UsageError(
            f"{folder / 'config.yml'} has {wrappers[0]}: {settings[wrappers[0]]}, and nothing that a config names is "
            "run. Register the wrapped env with Gymnasium under a name of its own, and give that: "
            "simulator=gymnasium task=ID imports=[your_module]."
        )
    env_arguments = arguments.get("env_kwargs") or settings.get("env_kwargs") or {}
    if not isinstance(arguments.get("env"), str) or not isinstance(env_arguments, dict):
        raise UsageError(f"{folder / 'args.yml'} does not give an env and its env_kwargs. Restore it from the run.")
    task = gymnasium_task(arguments["env"])
    task.settings["env"]["kwargs"] = env_arguments
    return with_name(task, job, folder / "args.yml")


def _read(path: Path, limits: Limits) -> Tree:
    """The settings in one of the zoo's files, which saves an OrderedDict as a call with the list of its pairs."""
    document = read_yaml(path, limits)
    try:
        return dict(document[0] if isinstance(document, list) else document)
    except (TypeError, ValueError, IndexError):
        raise UsageError(f"{path} holds no settings. Restore it from the run.") from None
