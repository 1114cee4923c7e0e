"""Sorts the command line. Paths, names and our own settings are kept from Hydra, whose grammar would mangle them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Any, Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from isaac_eval.errors import UsageError

_PATHS = ("checkpoint", "dir_to_monitor", "run_config", "eval.out", "wandb_logcode_dir")
_NAMES = ("experiment", "wandb_name", "wandb_group", "wandb_project", "wandb_entity", "viewer.host", "eval.rank_by")
GROUPS = ("eval", "viewer", "video")
_SWITCHES = {
    "eval": "To turn it on: eval_worker=True in train.py, evaluation=True in player.py.",
    "viewer": "headless=True turns it off.",
    "video": "capture_video=True turns it on.",
}


@dataclass
class Arguments:
    overrides: list[str] = field(default_factory=list)  # for Hydra
    verbatim: dict[str, Any] = field(default_factory=dict)  # dotted key -> value, set after Hydra
    config_dir: str = ""

    def given(self, key: str) -> str | None:
        """The text of the last Hydra override of this key."""
        values = [word.partition("=")[2] for word in self.overrides if word.partition("=")[0].lstrip("+") == key]
        return _unquoted(values[-1]) if values else None

    def imports(self) -> list[str]:
        """Needed before Hydra runs, since they may register the task."""
        names = parse_value("imports", self.given("imports") or "[]")
        return [str(name) for name in (names if isinstance(names, list) else [names])]


def sort_arguments(argv: Sequence[str], also_ours: tuple[str, ...] = ()) -> Arguments:
    """Keys that start with one of `also_ours` are set aside too."""
    arguments, words = Arguments(), iter(argv)
    for word in words:
        key, equals, text = word.partition("=")
        bare = key.lstrip("+")
        if key in ("--config-dir", "-cd"):
            arguments.config_dir = os.path.abspath(_path(text or next(words, "")))
        elif bare in _PATHS and equals:
            arguments.verbatim[bare] = _path(_unquoted(text))
        elif bare in _NAMES and equals:
            arguments.verbatim[bare] = _unquoted(text)
        elif word.startswith("-") or not (equals or word.startswith("~")):
            raise UsageError(f"Cannot make sense of {word}. Settings are written key=value; --help lists them.")
        elif bare in GROUPS or bare.startswith((*(f"{group}." for group in GROUPS), *also_ours)):
            arguments.verbatim[bare] = parse_value(bare, text)
            if bare in GROUPS and not isinstance(arguments.verbatim[bare], dict):
                raise UsageError(f"{bare} is a group of settings, set as {bare}.KEY=VALUE. {_SWITCHES[bare]}")
        else:
            arguments.overrides.append(word)
    return arguments


def parse_value(key: str, text: str) -> Any:
    try:
        override = OverridesParser.create().parse_override(f"key={text}")
        if not override.is_sweep_override():
            return override.value()
    except HydraException:
        pass
    raise UsageError(f"Cannot read the value in {key}={text}. Write a list as [a,b], and put text in quotes.")


def _unquoted(text: str) -> str:
    """People who know Hydra quote for it."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def _path(text: str) -> str:
    """They also escape for it."""
    path = os.path.expanduser(text)
    unescaped = re.sub(r"\\([][=,() ])", r"\1", path)
    return unescaped if not os.path.exists(path) and os.path.exists(unescaped) else path
