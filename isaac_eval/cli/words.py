"""The command line of `report` and `export`: paths, and a few key=value settings. It needs no Hydra."""

from __future__ import annotations

import os
from typing import Mapping, Sequence

from isaac_eval.errors import UsageError, suggest


def sort_words(argv: Sequence[str], defaults: Mapping[str, str]) -> tuple[list[str], dict[str, str]]:
    """The absolute paths, each of which exists, and the settings. A path may hold a `=`, as sweeps' folders do."""
    paths, settings = [], dict(defaults)
    for word in argv:
        key, equals, value = word.partition("=")
        if equals and key in settings:
            settings[key] = os.path.expanduser(value)
        elif os.path.exists(os.path.expanduser(word)):
            paths.append(os.path.abspath(os.path.expanduser(word)))
        elif word.startswith("-") or (equals and os.sep not in key):
            raise UsageError(f"{word} is neither a path nor a setting, written key=value. {suggest(key, settings)}")
        else:
            raise UsageError(f"{word} does not exist. Check the path.")
    return paths, settings


def wants_help(argv: Sequence[str]) -> bool:
    return bool({"-h", "--help"} & set(argv))
