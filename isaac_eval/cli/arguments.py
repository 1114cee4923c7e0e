"""Sorts the words of every command. Paths, names and our own settings are kept from Hydra, which would mangle them."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Sequence

import yaml

from isaac_eval.cli.usage import COMMANDS, SHARED
from isaac_eval.errors import UsageError, suggest
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.run.words import for_hydra
from isaac_eval.settings import SCHEMA, Limits
from isaac_eval.tasks.registry import config_folder
from isaac_eval.trees import Tree, flatten, lookup, nest

_PATHS = ("checkpoint", "dir_to_monitor", "wandb_logcode_dir", *(key for key in SCHEMA if SCHEMA[key].form == "path"))
_OWN_PATHS = ("out", "baseline", "deploy")  # of single commands
_NAMES = (
    *("experiment", "wandb_name", "wandb_group", "wandb_project", "wandb_entity"),
    *(key for key in SCHEMA if SCHEMA[key].form == "name" and key != "task"),  # to play, that is a group of Hydra's
)
# Our groups of settings, and what someone who gives one a value of its own is after.
GROUPS = {
    "eval": "To turn it on: eval_worker=True in train.py, evaluation=True in player.py.",
    "viewer": "headless=True turns it off.",
    "video": "capture_video=True turns it on.",
}
_SHARED = ("eval", *(entry.key for entry in SHARED))
# The settings of the commands that compose no config, besides those. Those of train and play are Hydra's to check.
_OWN = {
    name: [entry.key.partition(".")[0] for entry in each.own] for name, each in COMMANDS.items() if not each.composes
}
_OWN["view"] += ["viewer", "sigma"]
_SETTINGS = {command: (*_SHARED, *own) for command, own in _OWN.items()}
_HYDRA_GROUPS = ("task", "train", "hydra", "pbt")
_ISAACGYMENVS_FLAGS = ("physics_engine", "num_threads", "solver_type", "num_subscenes")
# Hydra's +key, ~key, group/subgroup=choice and group@package=choice.
_HYDRA_FORMS = re.compile(rf"\+|~(?!/)|({'|'.join(_HYDRA_GROUPS)})/[\w/-]+=|[\w/-]+@[\w.]+=")


@dataclass
class Arguments:
    """The words of a command line, sorted by who reads them."""

    paths: list[str] = field(default_factory=list)  # the bare words
    overrides: list[str] = field(default_factory=list)  # for Hydra
    verbatim: Tree = field(default_factory=dict)  # dotted key -> value, set after Hydra
    config_folders: list[Path] = field(default_factory=list)  # --config-dir, if it is given

    def given(self, key: str) -> str | None:
        """The text of the last Hydra override of this key."""
        values = [word.partition("=")[2] for word in self.overrides if word.partition("=")[0].lstrip("+") == key]
        return _unquoted(values[-1]) if values else None

    def is_on(self, switch: str) -> bool:
        return (self.given(switch) or "").lower() == "true"

    def under(self, group: str) -> Tree:
        """What `verbatim` holds under this dotted name, nested."""
        return lookup(nest(self.verbatim), group, {})

    def imports(self) -> list[str]:
        """The modules of `imports=`. They are needed before Hydra runs, since they may register the task."""
        return _module_names(self.given("imports") or "")


def sort_arguments(argv: Sequence[str], command: str = "train") -> Arguments:
    """Sorts the words of a command line. Where it composes no config, every setting ends in `verbatim`."""
    arguments, words, known = Arguments(), iter(_with_files_read(argv, command)), _SETTINGS.get(command)
    # In play, these change the run's saved config, of which Hydra knows nothing.
    ours = (*(f"{group}." for group in GROUPS), *(("task.", "train.params.") if command == "play" else ()))
    for word in words:
        key, equals, text = word.partition("=")
        bare = key.lstrip("+")
        if key in ("--config-dir", "-cd"):
            arguments.config_folders = [Path(os.path.abspath(_path(text or next(words, ""))))]
        elif _is_path(word, command):
            arguments.paths.append(os.path.expanduser(word))
        elif word.startswith("-") or not (equals or word.startswith("~")):
            raise UsageError(f"Cannot make sense of {word}. Settings are written key=value; --help lists them.")
        elif key == "json":
            raise UsageError(f"json must be True or False, not {text!r}.")
        elif known and bare.partition(".")[0] not in known:
            raise UsageError(f"{word} is no path, and isaac-eval {command} has no setting {key}. {suggest(key, known)}")
        elif bare == "source":
            arguments.verbatim[bare] = _paths(_unquoted(text))
        elif bare in _PATHS or (known and bare in _OWN_PATHS):
            arguments.verbatim[bare] = _path(_unquoted(text))
        elif bare in _NAMES or (known and bare == "task"):
            arguments.verbatim[bare] = _unquoted(text)
        elif known or bare in (*GROUPS, "fresh") or bare.startswith(ours):
            arguments.verbatim[bare] = _module_names(text) if bare in ("imports", "axes") else parse_value(bare, text)
            if bare in GROUPS and not isinstance(arguments.verbatim[bare], dict):
                raise UsageError(f"{bare} is a group of settings, set as {bare}.KEY=VALUE. {GROUPS[bare]}")
        else:
            arguments.overrides.append(word)
    return arguments


def _with_files_read(argv: Sequence[str], command: str) -> list[str]:
    """The words that each settings=FILE stands for, and then the others, which so override them.

    One file serves every command: each passes over the settings that only others have.
    """
    named = [word for word in argv if word.startswith("settings=") and not os.path.exists(word)]
    if not named:
        return list(argv)
    own = _SETTINGS.get(command) or (*hydra_keys(), "fresh")
    others = {*hydra_keys(), *(key for keys in _OWN.values() for key in keys)} - set(own)
    words = []
    for path in (Path(_path(_unquoted(word.partition("=")[2]))) for word in named):
        for key, value in _settings_in(path).items():
            if command in _SETTINGS and key.startswith("task."):  # as play takes it
                key = f"eval.{key}"
            if key.lstrip("+").partition(".")[0] not in others:
                words.append(_word_of_file(key, value, path))
    return [*words, *(word for word in argv if word not in named)]


def _settings_in(path: Path) -> Tree:
    if not path.is_file():
        raise UsageError(f"settings={path} is no file. Check the path.")
    settings = read_yaml(path, Limits())
    if not isinstance(settings, dict):
        raise UsageError(f"{path} holds no settings. Write one on each line, as in eval.episodes: 128.")
    return flatten(settings)


def _word_of_file(key: str, value: object, file: Path) -> str:
    """The word for one setting of a file. A relative path starts at the file."""
    if key == "source" and isinstance(value, list):
        folders = (os.path.join(os.path.abspath(file.parent), os.path.expanduser(str(each))) for each in value)
        return f"{key}={for_hydra(list(folders))}"
    if key in (*_PATHS, *_OWN_PATHS) and isinstance(value, str) and value:
        beside = os.path.join(file.parent, os.path.expanduser(value))
        is_a_name = key == "robot" and re.fullmatch(r"\w+", value) and not os.path.exists(beside)
        return f"{key}={value if is_a_name else os.path.abspath(beside)}"
    return f"{key}={value}" if key in (*_NAMES, "task") else f"{key}={for_hydra(value)}"


def _is_path(word: str, command: str) -> bool:
    key, equals, _ = word.partition("=")
    if os.path.exists(os.path.expanduser(word)):
        # A sweep names its folders key=value. A word that is a setting stays one beside a folder of its name.
        return not (equals and _is_under(key, _SETTINGS.get(command) or hydra_keys()))
    if equals and _is_under(key, _SETTINGS.get(command, (*GROUPS, *_HYDRA_GROUPS))):
        return False
    if word.startswith("-") or (command not in _SETTINGS and _HYDRA_FORMS.match(word)):
        return False
    return not equals or os.sep in key


def _is_under(key: str, names: Sequence[str]) -> bool:
    return f"{key.lstrip('+')}.".startswith(tuple(f"{name}." for name in names))


def hydra_keys() -> list[str]:
    return [*default_flags(), *_HYDRA_GROUPS, *_ISAACGYMENVS_FLAGS]


def default_flags() -> Tree:
    return yaml.safe_load((config_folder() / "config.yaml").read_text(encoding="utf-8"))


def _module_names(text: str) -> list[str]:
    return re.findall(r"""[^][,\s'"]+""", text)


def parse_value(key: str, text: str) -> object:
    """A value, read by Hydra's grammar. That is loaded only now, since report and export seldom need it."""
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    with contextlib.suppress(HydraException):
        override = OverridesParser.create().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return override.value()
    raise UsageError(f"Cannot read the value in {key}={text}. Write a list as [a,b], and put text in quotes.")


def _unquoted(text: str) -> str:
    """The text without the quotes that people who know Hydra put around it."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _paths(text: str) -> list[str]:
    """One path, or a list such as [a,b]. In a list, a path with a comma goes in quotes."""
    if os.path.exists(_path(text)) or not (text.startswith("[") and text.endswith("]")):
        return [_path(text)] if text else []
    items = (item.strip() for item in re.findall(r"""\s*(?:"[^"]*"|'[^']*'|[^,]+)""", text[1:-1]))
    return [_path(_unquoted(item)) for item in items if item]


def _path(text: str) -> str:
    """A path with `~` expanded, and without Hydra's escapes if only then it exists."""
    path = os.path.expanduser(text)
    unescaped = re.sub(r"\\([][=,() ])", r"\1", path)
    return unescaped if not os.path.exists(path) and os.path.exists(unescaped) else path
