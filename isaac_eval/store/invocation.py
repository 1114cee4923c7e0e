"""The command that scores a run again as it was scored, written so that it works when pasted into our shell."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sysconfig
from pathlib import Path

from isaac_eval.launch import module_command
from isaac_eval.settings import SCHEMA, TRAINERS
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import Invocation, Leader, LineSettings
from isaac_eval.store.same_run import recorded_run
from isaac_eval.terminal import short_path
from isaac_eval.trees import Tree, nest


def play_command(out: OutFolder, invocation: Invocation, *more: str) -> str:
    """The run remembers its task, so this only says how to score it.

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


def inferred_invocation(best: Leader, settings: LineSettings | None) -> Invocation:
    """For a folder of the first release, which did not record its command: as much as the results tell."""
    given = settings_of_best(best, settings) if settings else {}
    scoring = (key for key in given if SCHEMA[key].role == "scoring")
    return {"arguments": [f"{key}={json.dumps(given[key])}" for key in scoring], "folder": ""}


def settings_of_best(best: Leader, settings: LineSettings) -> Tree:
    """What a folder of version 0.1 would remember, from its best and the settings of that one's score."""
    told = dict(settings)
    found: Tree = {f"eval.{key}": told[key] for key in ("num_envs", "episodes", "max_steps", "seed", "deterministic")}
    found["eval.rank_by"] = "return" if "constant_reward" in best else best["rank_by"]
    found["eval.task"] = nest({key: _as_given(value) for key, value in settings["task_overrides"].items()})
    found["eval.env_state"] = nest(settings.get("env_state", {}))
    found["eval.scenarios"] = best.get("scenarios", {})
    found["sigma"] = settings["sigma"]
    invocation = best.get("scored_with")
    if not invocation and settings["simulator"] == "mujoco":
        found["task"] = settings["task"]
    for key, _, value in (word.partition("=") for word in invocation["arguments"]) if invocation else ():
        if key in ("run_config", "task_file") and invocation:
            found[key] = os.path.join(invocation["folder"], value)
        elif key in ("task", "activation", "simulator", "trainer"):
            found[key] = value.strip('"')
        elif key in ("eval.retest_episodes", "eval.confirm_episodes", "eval.stress_top") and value.isdecimal():
            found[key] = int(value)
        elif key == "imports" and "code_digest" in settings:
            found[key] = value.strip("[]").split(",")
    return {key: value for key, value in found.items() if value != SCHEMA[key].default}


def _as_given(recorded: object) -> object:
    """Results are strict JSON, so they hold an infinite clip as text."""
    return float(recorded) if recorded in ("inf", "-inf") else recorded


def program(script: str, module: str) -> list[str]:
    """That of our own environment, which need not be active."""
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
