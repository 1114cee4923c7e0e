"""The task of a run, where that is apart from its trainer's config: in params/env.yaml, or on the command line."""

from __future__ import annotations

import contextlib
import json
from pathlib import Path
from typing import Callable, NamedTuple

from isaac_eval.envs.project.recognition import ORIGIN, plays_own_task, uses_isaacgym
from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.settings import Job, Limits
from isaac_eval.tasks.registry import config_folder, default_settings, task_names
from isaac_eval.trainers.our_exports import FOLDER
from isaac_eval.trainers.recognition import saved_configs
from isaac_eval.trees import Tree, lookup


class RunTask(NamedTuple):
    """A run's task, and who described it. These are the first fields of a RunConfig."""

    origin: str
    simulator: str
    name: str
    settings: Tree


def find_task(run: Path | None, job: Job, config: Path | None = None) -> RunTask:
    """The run's task. A saved env.yaml goes first, and `task=` must agree with it."""
    is_projects = plays_own_task(job) and not job.fallback_config
    if job.simulator == "rsl_rl" and not is_projects:  # the user's own function builds it, whatever the run saved
        return RunTask("rsl_rl", "rsl_rl", job.task, {})
    places = [*([config.parent, Path(job.run_config)] if config and job.run_config else []), *([run] if run else [])]
    path = next(filter(None, (_env_file(place, job) for place in places)), None)
    # A fork of legged_gym may save an env.yaml too, which has no scene.
    if is_projects and not (path and any("scene" in document for _, document in saved_configs(path, job))):
        return RunTask(ORIGIN, "isaacgym" if uses_isaacgym(job.source) else "", job.task, {})
    if path:
        saved = saved_task(path, job.eval.limits)
        if job.fallback_config:
            name = lookup(job.fallback_config, "task.name")
            raise UsageError(f"task={name}, but {path} describes this run's own task. Leave task= out.")
        return with_name(saved, job, path)
    if job.fallback_config:
        composed: Tree = job.fallback_config
        settings = composed["task"]
        return RunTask("isaac_eval", composed["simulator"], settings["name"], settings)
    if job.task and job.simulator == "gymnasium":
        return gymnasium_task(job.task)
    if job.task in task_names() and job.simulator in ("auto", "mujoco"):
        return RunTask("isaac_eval", "mujoco", job.task, default_settings(job.task))
    return RunTask("", "" if job.simulator == "auto" else job.simulator, job.task, {})


def _env_file(place: Path, job: Job) -> Path | None:
    """The env.yaml that `place` is, or holds. Outside params/, a file of that name may well be conda's."""
    if place.is_file():
        return place if _describes_env(place, job) else None
    for path in (place / "params" / "env.yaml", place / "env.yaml", place / FOLDER / "env.yaml"):
        if path.is_file() and (path.parent.name == "params" or _describes_env(path, job)):
            return path
    return None


def _describes_env(path: Path, job: Job) -> bool:
    return any("sim" in document or "scene" in document for _, document in saved_configs(path, job))


def check_named_config(job: Job, is_known: Callable[[Tree], bool]) -> None:
    """Refuses a run_config= that would have no effect. It is for trainers that need no config, and so read none."""
    place = Path(job.run_config)
    if not job.run_config or not place.exists():  # a follower may be waiting for it
        return
    if place.is_file():
        read_yaml(place, job.eval.limits)  # says what is wrong with one that cannot be read
    if not (_env_file(place, job) or any(is_known(document) for _, document in saved_configs(place, job))):
        raise UsageError(
            f"run_config={place} is not understood: it is no config of this policy's trainer, and no env.yaml, "
            "deploy.yaml or task file. Name one of those, or describe the task as docs/task-file.md shows."
        )


def saved_task(path: Path, limits: Limits) -> RunTask:
    """The task in an env.yaml of Isaac Lab or of mjlab."""
    settings = read_yaml(path, limits)
    if not isinstance(settings, dict):
        raise UsageError(f"{path} holds no settings. Restore it from the run.")
    run = path.parent.parent if path.parent.name in ("params", FOLDER) else path.parent
    if lookup(settings, "sim.mujoco") is not None:
        return RunTask("mjlab", "mjlab", _experiment_name(path.with_name("agent.yaml"), limits), settings)
    return RunTask("isaaclab", "isaaclab", _recorded_name(run), settings)


def with_name(task: RunTask, job: Job, source: Path | None) -> RunTask:
    """Applies `task=NAME` to a task that was saved, which it may name but not contradict."""
    if job.task in ("", task.name, lookup(task.settings, "env.id")):
        return task
    is_function = ":" in job.task and plays_own_task(job)
    if (
        is_function
        or task.origin == "mjlab"
        or (task.origin == "isaaclab" and task.name.rpartition(":")[2] in ("", job.task))
    ):
        return task._replace(name=job.task)
    own = lookup(task.settings, "env.id", task.name)
    raise UsageError(f"task={job.task}, but {source} is for {own}. Leave task= out.")


def gymnasium_task(env_id: str) -> RunTask:
    """The task of a Gymnasium env, as task=Gymnasium task.env.id=ID gives it."""
    settings = read_yaml(config_folder() / "task" / "Gymnasium.yaml", Limits())
    settings["env"].update(id=env_id, numEnvs=1)
    return RunTask("isaac_eval", "gymnasium", settings["name"], settings)


def _experiment_name(agent: Path, limits: Limits) -> str:
    """The experiment's name, which labels a run of mjlab, since that saves no task's name."""
    with contextlib.suppress(UsageError):
        return str(lookup(read_yaml(agent, limits), "experiment_name") or "mjlab")
    return "mjlab"


def _recorded_name(run: Path) -> str:
    """The task's name in run.json, which Isaac Lab writes from 3.0 on. Before that, it is saved nowhere."""
    with contextlib.suppress(OSError, ValueError, RecursionError), (run / "run.json").open("rb") as file:
        return str(lookup(json.loads(file.read(2**20)), "task", ""))
    return ""
