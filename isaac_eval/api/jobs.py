"""From the arguments that the API's functions share to a Job."""

from __future__ import annotations

import os
from typing import Any, Mapping, Sequence, Union

from isaac_eval.errors import UsageError
from isaac_eval.settings import Job, from_plain
from isaac_eval.trees import flatten, lookup, plain

PathLike = Union[str, "os.PathLike[str]"]
# A file, or its content: a whole Hydra config, {"params": ...}, or rl_games' params alone.
Config = Union[PathLike, Mapping[str, Any], None]


def absolute(path: PathLike) -> str:
    return os.path.abspath(os.path.expanduser(path))


def check_env_config(run_config: Config) -> None:
    """A Job holds only data, and an env built without one of its arguments would be another env."""
    for place in ("config", "params.config", "train.params.config"):
        for key in ("env_config", "player.env_config"):
            for name, value in flatten(lookup(run_config, f"{place}.{key}") or {}).items():
                if not _is_carried(value):
                    raise UsageError(
                        f"{key}.{name} holds {value!r:.60}, and only numbers, text, lists and dicts reach the second "
                        "env. Convert it, or make it in the env_creator that you register."
                    )


def _is_carried(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_carried, value.values()))
    if isinstance(value, Sequence) and not isinstance(value, (str, bytes)):
        return all(map(_is_carried, value))
    return bool(plain([value]))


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
        more["inline_config"] = {"params": document} if "algo" in document else document
    elif run_config:
        more["run_config"] = absolute(run_config)
    chosen = {key: str(value) if key == "device" else value for key, value in settings.items()}
    if chosen.get("out"):
        chosen["out"] = absolute(chosen["out"])
    return from_plain(
        Job, {"target": absolute(target), "simulator": simulator, "imports": imports, "eval": chosen, **more}
    )
