"""Finds and reads the config of a run, whichever tool started rl_games."""

from __future__ import annotations

import contextlib
import dataclasses
import re
from pathlib import Path
from typing import Mapping

import yaml

from isaac_eval.errors import UsageError
from isaac_eval.formats.interpolation import resolve
from isaac_eval.formats.yaml_data import Budget, read_yaml
from isaac_eval.settings import Job, Limits
from isaac_eval.store.files import FORMAT_VERSION
from isaac_eval.store.layout import RunFolder
from isaac_eval.trainers.protocol import NoConfig
from isaac_eval.trainers.rl_games.checkpoints import FORMAT
from isaac_eval.trainers.rl_games.config import RlGamesConfig
from isaac_eval.trainers.rl_games.config_checks import REMEDY, checked_params, checked_task
from isaac_eval.trainers.rl_games.train_config import with_multiplied_units
from isaac_eval.trainers.run_task import RunTask, gymnasium_task, saved_task, with_name
from isaac_eval.trees import Tree, lookup, merge_strictly, plain

_SIBLING_SECONDS = 60
# Where each form of config holds the arguments of its env and its network.
ARGUMENT_GROUPS = ["task"] + [
    params + key
    for params in ("", "params.", "train.params.")
    for key in ("config.env_config", "config.player.env_config", "network")
]


def load_config(run: Path, job: Job) -> RlGamesConfig:
    """The run's config, with the command line's `task=` and `train.params.*` applied."""
    if job.inline_config:
        config = config_from(yaml.full_load(job.inline_config))
    else:
        fallback = config_from(job.fallback_config) if job.fallback_config else None
        try:
            config = find_config(run, job.run_config, job.eval.limits, RunFolder.of(job, FORMAT).out.given_config)
        except NoConfig:
            if not fallback:
                raise
            config = fallback
        if fallback and config.origin != "rl_games" and fallback.task_name != config.task_name:
            raise UsageError(
                f"task={fallback.task_name}, but {config.path} is for {config.task_name}. Leave task= out."
            )
        if fallback and config.origin == "rl_games":  # a train config alone says nothing of the task
            config = dataclasses.replace(fallback, params=config.params, path=config.path)
    if job.task:
        own = RunTask(config.origin, config.simulator, config.task_name, config.task)
        is_bare = config.origin == "rl_games" and job.simulator == "gymnasium"
        task = gymnasium_task(job.task) if is_bare else with_name(own, job, config.path)
        config = RlGamesConfig(*task, config.path, config.params)
    params = checked_params(merge_strictly(config.params, job.params, "train.params."), "The command line")
    if config.origin == "rl_games":  # its task is part of its params
        return config_from({"params": params}, config.path)
    return dataclasses.replace(config, params=params)


def find_config(run: Path, named: str, limits: Limits, given_earlier: Path | None = None) -> RlGamesConfig:
    """The config that the user named, else the one beside the run's checkpoints, else the one `given_earlier`."""
    if named:
        path = Path(named)
        if path.is_dir():
            return find_config(path, "", limits)
        if not path.is_file():
            raise UsageError(f"run_config={named} does not exist. Check the path.")
        return read_config(path, limits)
    for path in (run / "config.yaml", run / "params" / "agent.yaml"):
        if path.is_file() and lookup(document := read_yaml(path, limits), "params", lookup(document, "train")):
            return read_config(path, limits)

    found, faults = [], []
    for path in _yaml_files(run) + _yaml_files(run / "nn") or _sibling_configs(run):
        try:
            found.append(read_config(path, limits))
        except UsageError as fault:
            faults.append(fault)
    if len(found) != 1 and given_earlier and given_earlier.is_file():
        return read_config(given_earlier, limits)
    if len(found) > 1:
        names = " and ".join(str(config.path) for config in found)
        raise UsageError(f"More than one config could be this run's: {names}. Choose with run_config=FILE.")
    if found:
        return found[0]
    raise faults[0] if faults else NoConfig(f"Found no config in {run}. {REMEDY}")


def _yaml_files(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return sorted(path for path in folder.iterdir() if path.suffix.lower() in (".yaml", ".yml") and path.is_file())
    return []


def _sibling_configs(run: Path) -> list[Path]:
    """The configs alone in folders that are named a few seconds apart: IsaacGymEnvs reads the clock twice."""

    def stamp(folder: Path) -> tuple[str, int] | None:
        match = re.fullmatch(r"(.*)_(\d\d)-(\d\d)-(\d\d)-(\d\d)", folder.name)
        if not match:
            return None
        return match[1], sum(int(part) * unit for part, unit in zip(match.groups()[1:], (86400, 3600, 60, 1)))

    own = stamp(run)
    if not own or not run.is_dir():
        return []
    return sorted(
        folder / "config.yaml"
        for folder in run.parent.iterdir()
        if (other := stamp(folder)) and other[0] == own[0] and abs(other[1] - own[1]) <= _SIBLING_SECONDS
        if (folder / "config.yaml").is_file() and not (folder / "nn").exists()
    )


def read_config(path: Path, limits: Limits) -> RlGamesConfig:
    """Reads one YAML file, and the env.yaml that Isaac Lab saves beside it."""
    try:
        document = resolve(read_yaml(path, limits), Budget(path, limits))
    except RecursionError:
        raise UsageError(f"Cannot read {path}: its interpolations are nested too deeply. {REMEDY}") from None
    lab_settings = path.with_name("env.yaml")
    if lookup(document, "params") and path.name == "agent.yaml" and lab_settings.is_file():
        params = checked_params(document["params"], path)
        return RlGamesConfig(*saved_task(lab_settings, limits), path, params)
    return config_from(document, path)


def recognises_config(document: Tree) -> bool:
    return any(lookup(document, f"{place}algo.name") for place in ("", "params.", "train.params."))


def stamped(config: Tree) -> Tree:
    """A resolved config of ours, as it is saved."""
    return {"isaac_eval": {"version": FORMAT_VERSION}, **config}


def as_yaml(document: Mapping[str, object]) -> str:
    """The text for `Job.inline_config`, from a whole Hydra config, from {"params": ...}, or from the params alone."""
    data = plain(document)
    return yaml.dump({"params": data} if "algo" in data else data, sort_keys=False)


def config_from(document: Tree, path: Path | None = None) -> RlGamesConfig:
    """Interpret a resolved config: a whole Hydra one, or rl_games' own."""
    source = path or "The config"
    if lookup(document, "train.params") is None:
        params = checked_params(lookup(document, "params"), source)
        config = params["config"]
        arguments = {"env_config": lookup(config, "player.env_config", config.get("env_config")) or {}}
        return RlGamesConfig("rl_games", "rl_games", str(config.get("env_name", "")), arguments, path, params)

    params = checked_params(document["train"]["params"], source)
    task = checked_task(document.get("task"), source)
    if "isaac_eval" in document:
        version = lookup(document, "isaac_eval.version")
        if not isinstance(version, int):
            raise UsageError(f"{source}: isaac_eval.version is {version!r}. Restore the whole number that was there.")
        if version > FORMAT_VERSION:
            raise UsageError(f"{source} was written by a newer isaac-eval. Upgrade to read it.")
        origin, simulator = "isaac_eval", str(document.get("simulator"))
    elif "device_id" in document or "mt_timeout" in document or lookup(task, "sim.add_ground_plane") is not None:
        origin = simulator = "omniisaacgym"
    else:
        origin = simulator = "isaacgym"
        params = with_multiplied_units(params)
    return RlGamesConfig(origin, simulator, task["name"], task, path, params)
