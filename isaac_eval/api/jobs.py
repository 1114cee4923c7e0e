"""From the arguments that the API's functions share to a Job."""

from __future__ import annotations

import os
from typing import Any, Mapping, Sequence, Union

import yaml

from isaac_eval.errors import UsageError
from isaac_eval.settings import Job, from_plain
from isaac_eval.trees import is_plain, lookup, plain

PathLike = Union[str, "os.PathLike[str]"]
# A file, or its content: a whole Hydra config, {"params": ...}, or rl_games' params alone.
Config = Union[PathLike, Mapping[str, Any], None]

_PARAMS = ("", "params.", "train.params.")
_DECIDE_A_SCORE = ("config.env_config", "config.player.env_config", "network")


def absolute(path: PathLike) -> str:
    return os.path.abspath(os.path.expanduser(path))


def check_plain(run_config: Config, settings: Mapping[str, Any]) -> None:
    """A Job holds only data, and an env or a network built without one of its arguments would be another one."""
    places = ["task", *(params + key for params in _PARAMS for key in _DECIDE_A_SCORE)]
    groups = [(place, lookup(run_config, place)) for place in places]
    for place, group in groups + [(key, settings.get(key)) for key in ("task", "scenarios")]:
        for name, value in group.items() if isinstance(group, Mapping) else ():
            if not is_plain({name: value}):
                raise UsageError(
                    f"{place}.{name} holds {value!r:.60}, and only numbers, text, lists, tuples and dicts can be "
                    "passed on. Convert it, or make it in the env_creator or the builder that you register."
                )


def make_job(
    target: PathLike,
    run_config: Config,
    simulator: str,
    imports: Sequence[str],
    settings: Mapping[str, Any],
    **more: Any,
) -> Job:
    if isinstance(run_config, Mapping):
        document = plain(run_config)
        more["inline_config"] = yaml.dump({"params": document} if "algo" in document else document, sort_keys=False)
    elif run_config:
        more["run_config"] = absolute(run_config)
    chosen = {key: str(value) if key == "device" else value for key, value in settings.items()}
    if chosen.get("out"):
        chosen["out"] = absolute(chosen["out"])
    return from_plain(
        Job, {"target": absolute(target), "simulator": simulator, "imports": imports, "eval": chosen, **more}
    )
