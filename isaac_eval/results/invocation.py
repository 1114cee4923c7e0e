"""The command that scores a run again as it was scored, written so that it works when pasted into our shell."""

from __future__ import annotations

import os
import shlex
import shutil
import sysconfig
from pathlib import Path

from isaac_eval.launch import module_command
from isaac_eval.settings import SCHEMA, TRAINERS
from isaac_eval.store.best_record import Invocation
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.same_run import recorded_run
from isaac_eval.terminal import short_path


def play_command(out: OutFolder, invocation: Invocation, *more: str) -> str:
    """The command that scores the run again. The run remembers its task, so this only says how to score it.

    A run folder may have moved, and is only data. So the program and the paths are worked out anew, and no stored word
    is passed on that runs code or opens a port.
    """
    root = out.source.root if out.source else recorded_run(out) or out.root.parent
    words = [*program("isaac-eval", "isaac_eval"), "play", f"dir_to_monitor={shell_path(root)}", "headless=True"]
    words += [*filter(_may_be_repeated, invocation["arguments"]), *more]
    return shlex.join([*words, *_out_word(out, root)])


def _may_be_repeated(word: str) -> bool:
    key, _, value = word.partition("=")
    if key == "trainer":
        return value in TRAINERS
    return key in SCHEMA and SCHEMA[key].role in ("scoring", "output") and "$" not in value


def _out_word(out: OutFolder, root: Path) -> list[str]:
    return [f"eval.out={shell_path(out.root)}"] if out.root != root / "eval" else []


def diagnose_command(out: OutFolder) -> str:
    root = out.source.root if out.source else out.root.parent
    return shlex.join([*program("isaac-eval", "isaac_eval"), "diagnose", shell_path(root), *_out_word(out, root)])


def program(script: str, module: str) -> list[str]:
    """The words that start a program of our own environment, which need not be active."""
    path = Path(sysconfig.get_path("scripts"), script)
    if not path.is_file():
        python, launcher, _ = module_command(module)  # `python -m` would import from the folder that it is pasted in
        return [_executable(Path(python)), launcher, module]
    return [_executable(path)]


def _executable(path: Path) -> str:
    found = shutil.which(path.name)
    if found and Path(found).parent.resolve() == path.parent.resolve():
        return path.name
    short = short_path(path)
    return short if os.sep in short else os.path.join(os.curdir, short)


def shell_path(path: str | Path) -> str:
    """A path that, as a word of a command, is taken for neither an option nor a setting."""
    short = short_path(path)
    is_ambiguous = short[0] in "-~'\"" or "=" in short.partition(os.sep)[0]
    return os.path.join(os.curdir, short) if is_ambiguous else short
