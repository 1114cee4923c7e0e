"""From the arguments that the API's functions share to a Job and a Checkpoint."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Mapping, Sequence, Union

from isaac_eval.errors import UsageError
from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.run import request
from isaac_eval.settings import SCHEMA, Job, Limits
from isaac_eval.trainers.protocol import Trainer
from isaac_eval.trainers.rl_games import TRAINER as RL_GAMES
from isaac_eval.trainers.rl_games.config_files import ARGUMENT_GROUPS, as_yaml
from isaac_eval.trees import Tree, is_plain, lookup

PathLike = Union[str, "os.PathLike[str]"]
# A file, or its content: a whole Hydra config, or the trainer's own.
Config = Union[PathLike, Mapping[str, object], None]
# A file, what its trainer saves in one, or a model's state dict.
Weights = Union[PathLike, Mapping[str, object]]


def as_checkpoint(weights: Weights, limits: Limits, trainer: Trainer = RL_GAMES) -> Checkpoint:
    if not isinstance(weights, Mapping):
        return trainer.checkpoints.read(Path(request.absolute_path(weights)), limits)
    if not trainer.from_memory:
        raise UsageError("This trainer's weights cannot be given as a dict. Save them, and pass the file's path.")
    return trainer.from_memory(weights, limits)


def check_plain(run_config: Config, settings: Mapping[str, object]) -> None:
    """Raises UsageError for an argument that is not plain data.

    A Job holds only data, and an env or a network built without one of its arguments would be another one.
    """
    groups = [(place, lookup(run_config, place)) for place in ARGUMENT_GROUPS]
    for place, group in groups + [(key, settings.get(key)) for key in ("task", "scenarios", "env_state")]:
        for name, value in group.items() if isinstance(group, Mapping) else ():
            if not is_plain({name: value}):
                raise UsageError(
                    f"{place}.{name} holds {value!r:.60}, and only numbers, text, lists, tuples and dicts can be "
                    "passed on. Convert it, or make it in the env_creator or the builder that you register."
                )


def make_job(
    target: PathLike, run_config: Config, simulator: str, imports: Sequence[str], settings: Tree, **more: object
) -> Job:
    """The Job for a call of the API.

    `settings` are those under `eval.`, and those of the top level that have no argument of their own.
    """
    if isinstance(run_config, Mapping):
        more["inline_config"] = as_yaml(run_config)
    elif run_config:
        more["run_config"] = os.fspath(run_config)
    chosen = {key: _as_text(key, value) for key, value in settings.items()}
    for key, value in list(chosen.items()):
        # A text is the env's name, where a dict would change its settings.
        if key in ("robot", "actuator_network", "task_file", "motion", "source", "fresh") or (
            key == "task" and isinstance(value, str)
        ):
            more[key] = chosen.pop(key)
    return request.make_job(target, {"simulator": simulator, "imports": imports, "eval": chosen, **more})


def _as_text(key: str, value: object) -> object:
    """A caller may give a torch.device, or a Path."""
    setting = SCHEMA.get(f"eval.{key}") or SCHEMA.get(key)
    if key == "source" and isinstance(value, (list, tuple)):
        return [os.fspath(folder) for folder in value]
    if setting and setting.form == "path":
        return os.fspath(value or "")  # type: ignore[call-overload]
    return str(value) if key == "device" else value
