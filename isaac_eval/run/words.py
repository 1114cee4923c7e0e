"""Settings as the KEY=VALUE words of a command line."""

from __future__ import annotations

import os
import re
from typing import Mapping

from isaac_eval.results.invocation import shell_path
from isaac_eval.settings import setting_of
from isaac_eval.trees import flatten, lookup

_KEYWORDS = ("true", "false", "null", "inf", "nan")


def as_words(settings: Mapping[str, object]) -> list[str]:
    """The words of a command that gives these settings, which go by the keys of the schema."""
    typed = {"train.params" if key == "params" else key: value for key, value in settings.items()}
    if composed := lookup(typed.pop("fallback_config", None), "task.name"):
        typed.setdefault("task", composed)
    return [as_word(key, value) for key, value in flatten(typed).items()]


def as_word(key: str, value: object) -> str:
    setting = setting_of(key)
    if key == "source" and isinstance(value, list):
        folders = [shell_path(folder) for folder in value]
        return f"{key}={folders[0] if len(folders) == 1 else for_hydra(folders)}"
    if setting and setting.form != "value" and isinstance(value, str):
        return f"{key}={shell_path(value) if setting.form == 'path' and os.path.isabs(value) else value}"
    return f"{key}={for_hydra(value)}"


def for_hydra(value: object) -> str:
    """A value in Hydra's grammar."""
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(for_hydra, value))}]"
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{for_hydra(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str) and (
        not re.fullmatch(r"[A-Za-z][\w.:/-]*", value, re.ASCII) or value.lower() in _KEYWORDS
    ):
        from hydra.core.override_parser.types import Quote, QuotedString  # which start_worker does not otherwise load

        return QuotedString(value, Quote.double).with_quotes()
    return "null" if value is None else str(value)
