"""Composes the config with Hydra, and turns it into plain data and a Job."""

from __future__ import annotations

import logging
import re
from pathlib import Path
from typing import Mapping, Sequence, cast

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from isaac_eval.cli.arguments import GROUPS, Arguments, hydra_keys, parse_value
from isaac_eval.errors import UsageError, suggest
from isaac_eval.formats.interpolation import RESOLVERS
from isaac_eval.settings import SCHEMA
from isaac_eval.tasks.registry import config_folder, default_settings, task_names
from isaac_eval.trainers.rl_games.train_config import fitting_minibatch
from isaac_eval.trees import Tree, flatten, merge

log = logging.getLogger(__name__)

CONFIG_FOLDER = config_folder()
_OUR_RESOLVERS = {"by_device": lambda device, gpu, cpu: cpu if device == "cpu" else gpu, "minibatch": fitting_minibatch}
_NUM_ENVS = "${resolve_default:${by_device:${sim_device},4096,512},${num_envs}}"
_COUNTS = ("num_envs", "max_iterations", "capture_video_freq", "capture_video_len")
_SWITCHES = (
    *("eval_worker", "evaluation", "test", "headless", "multi_gpu", "wandb_activate", "torch_deterministic"),
    "trust_code",
)


def choices_in(folders: Sequence[Path], group: str) -> set[str]:
    """The names that a group of Hydra's offers in these folders."""
    return {path.stem for folder in folders for path in (folder / group).glob("*.yaml")}


def compose_config(arguments: Arguments, fixed: Mapping[str, object]) -> Tree:
    """The config that Hydra composes from our own YAMLs.

    The tasks that the user's modules registered are on offer too, with the generic PPO.
    """
    folders = [CONFIG_FOLDER, *arguments.config_folders]
    task_files, train_files = choices_in(folders, "task"), choices_in(folders, "train")
    legged = choices_in([CONFIG_FOLDER], "legged") - {*task_files, *task_names()}  # a user's own task goes first
    tasks = {*task_files, *task_names(), *legged}
    trainers = {*train_files, *(f"{task}PPO" for task in tasks)}
    for name in tasks - task_files:
        settings = (
            OmegaConf.load(CONFIG_FOLDER / "legged" / f"{name}.yaml") if name in legged else default_settings(name)
        )
        ConfigStore.instance().store(name, OmegaConf.merge(settings, {"env": {"numEnvs": _NUM_ENVS}}), "task")
    for name in trainers - train_files:
        base = "Legged" if name[: -len("PPO")] in legged else "PPO"
        ConfigStore.instance().store(name, {"defaults": [base, "_self_"]}, "train")
    for group, known in (("task", tasks), ("train", trainers)):
        chosen = arguments.given(group)
        if chosen is not None and chosen not in known:
            hint = " For a task of your own, add imports=[the_module_that_registers_it]." if group == "task" else ""
            raise UsageError(f"There is no {group}={chosen}. {suggest(chosen, known)}{hint}")
    return compose_from(folders, "config", arguments, fixed)


def compose_from(folders: Sequence[Path], primary: str, arguments: Arguments, fixed: Mapping[str, object]) -> Tree:
    """The resolved config. `fixed` holds top-level values that the caller has worked out, such as the devices."""
    for name, resolver in (*RESOLVERS.items(), *_OUR_RESOLVERS.items()):
        OmegaConf.register_new_resolver(name, resolver, replace=True)
    for word in arguments.overrides:
        parse_value(*word.partition("=")[::2])
    others = [QuotedString(f"file://{folder}", Quote.single).with_quotes() for folder in folders[1:]]
    overrides = [*arguments.overrides, *([f"hydra.searchpath=[{','.join(others)}]"] if others else [])]
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(folders[0]), version_base="1.2"):
            try:
                config = compose(primary, overrides)
            except HydraException as error:
                choices = [word for word in overrides if word.startswith(("task=", "train=", "hydra.searchpath="))]
                raise _explained(error, compose(primary, choices)) from None
        top_level = {key: value for key, value in arguments.verbatim.items() if key in config and key not in GROUPS}
        for key, value in {**top_level, **fixed}.items():
            config[key] = value.replace("${", r"\${") if isinstance(value, str) else value
        _check_flags(config)
        _check_additions(arguments, config)
        resolved = cast(Tree, OmegaConf.to_container(config, resolve=True))
    except (HydraException, OmegaConfBaseException) as error:
        raise UsageError(f"The config does not hold together: {' '.join(str(error).split())}") from None
    return merge(resolved, {group: arguments.under(group) for group in GROUPS})


def _our_defaults() -> Tree:
    return {key: each.default for key, each in SCHEMA.items() if "." in key and each.default != {}}


def _ours_named(key: str) -> str:
    """The settings of ours that this key would be, had its group not been left out."""
    return " or ".join(name for name in _our_defaults() if name.endswith(f".{key}"))


def _check_additions(arguments: Arguments, config: DictConfig) -> None:
    """Hydra adds any +key at the top level, where nothing reads it unless a YAML refers to it."""
    for key in (word.partition("=")[0].lstrip("+") for word in arguments.overrides if word.startswith("+")):
        root = key.partition(".")[0]
        is_new = root in config and root not in hydra_keys()
        if not is_new or re.search(rf"\$\{{\.*{re.escape(root)}\b", str(OmegaConf.to_container(config))):
            continue
        if ours := _ours_named(key):
            raise UsageError(f"+{key} would have no effect. Did you mean {ours}?")
        log.warning("+%s has no effect, since nothing reads that key.", key)


def _explained(error: HydraException, config: DictConfig) -> UsageError:
    match = re.search(r"Could not override '([^']+)'", str(error))
    if not match:
        return UsageError(" ".join(str(error).split()))
    if ours := _ours_named(match[1]):
        return UsageError(f"There is no setting {match[1]}. Did you mean {ours}?")
    hint = suggest(match[1], [*flatten(cast(Tree, OmegaConf.to_container(config))), *_our_defaults()])
    hint = hint if hint.startswith("Did") else "--help lists them."
    return UsageError(f"There is no setting {match[1]}. {hint} To add a new key, write +{match[1]}=...")


def _check_flags(config: DictConfig) -> None:
    for key in _SWITCHES:
        if not isinstance(config[key], bool):
            raise UsageError(f"{key} must be True or False, not {config[key]!r}.")
    for key, lowest in (*((count, 1) for count in _COUNTS), ("seed", -1)):
        value = config[key]
        if (value != "" or key == "seed") and (type(value) is not int or value < lowest):
            raise UsageError(f"{key} must be a whole number, {lowest} or more, not {value!r}.")


def settings_from(config: Tree, arguments: Arguments) -> Tree:
    """The fields of a Job that the composed flags give. In them, `task` is Hydra's group."""
    names = {key.partition(".")[0] for key in SCHEMA} - {"task"}
    settings = {name: each[name] for each in (arguments.verbatim, config) for name in names if name in each}
    pace = {"every_steps": config["capture_video_freq"], "steps": config["capture_video_len"]}
    return {**settings, "video": {**pace, **settings["video"]}}
