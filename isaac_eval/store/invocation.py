"""The command that scores a run again as it was scored, written so that it works when pasted into our shell."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import sysconfig
from pathlib import Path

from isaac_eval.launch import module_command
from isaac_eval.settings import EvalSettings
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import Invocation, Leader, LineSettings
from isaac_eval.store.same_run import recorded_run
from isaac_eval.terminal import short_path
from isaac_eval.trees import flatten

_FROM_THE_WORKING_FOLDER = ("imports=", "run_config=", "task_file=", "robot=")


def play_command(out: OutFolder, invocation: Invocation, *more: str) -> str:
    """The program and the paths are worked out anew, since a run folder may have moved, and is only data."""
    root = out.source.root if out.source else recorded_run(out) or out.root.parent
    folder, arguments = invocation["folder"], [*invocation["arguments"], *more]
    needs_folder = any(word.startswith(_FROM_THE_WORKING_FOLDER) for word in arguments)
    changes_folder = needs_folder and os.path.isdir(folder) and not os.path.samefile(folder, os.curdir)
    spelt = os.path.abspath if changes_folder else shell_path
    first, *rest = program("isaac-eval", "isaac_eval")
    words = [spelt(first) if changes_folder and os.sep in first else first, *rest, "play"]
    words += [f"dir_to_monitor={spelt(root)}", *arguments]
    words += [f"eval.out={spelt(out.root)}"] if out.root != root / "eval" else []
    return (f"cd {shlex.quote(folder)} && " if changes_folder else "") + shlex.join(words)


def diagnose_command(out: OutFolder) -> str:
    """task.yaml holds the robot, and the task with all that the user changed."""
    root = out.source.root if out.source else out.root.parent
    words = [*program("isaac-eval", "isaac_eval"), "diagnose", shell_path(root), f"run_config={shell_path(out.task)}"]
    return shlex.join(words + [f"eval.out={shell_path(out.root)}"] * (out.root != root / "eval"))


def inferred_invocation(best: Leader, settings: LineSettings | None) -> Invocation:
    """For a folder of the first release, which did not record its command: as much as the results tell."""
    given: dict[str, object] = {"eval.rank_by": best["rank_by"]}
    if settings:
        told = dict(settings)
        given.update(
            {f"eval.{key}": told[key] for key in ("num_envs", "episodes", "max_steps", "seed", "deterministic")}
        )
        given.update({"sigma": settings["sigma"], **flatten(settings["task_overrides"], "eval.task.")})
    given.update(flatten(best.get("scenarios", {}), "eval.scenarios."))
    defaults = {"sigma": None, **flatten(vars(EvalSettings()), "eval.")}
    words = [f"{key}={json.dumps(value)}" for key, value in given.items() if (key, value) not in defaults.items()]
    return {"arguments": ["headless=True", *words], "folder": ""}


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
    short = short_path(path)
    return os.path.join(os.curdir, short) if short[0] in "-~'\"" else short
