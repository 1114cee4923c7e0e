"""Commands to suggest, written so that they work when pasted into the shell that started us."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Mapping, Sequence

from isaac_eval.results.invocation import program, shell_path
from isaac_eval.run.memory import settings_to_repeat
from isaac_eval.run.words import as_words
from isaac_eval.settings import SCHEMA, Job
from isaac_eval.store.layout import RunFolder

# Besides the task, these decide what the viewer plays, and which scores it shows.
_VIEWED = (
    *("imports", "source", "trust_code", "sigma", "viewer.", "eval.limits."),
    *(f"eval.{key}" for key in ("out", "device", "episodes", "max_steps", "seed", "deterministic")),
)
_NOT_VIEWED = ("viewer.stay", "params", "eval.stress", "eval.stress_top")


def view_command(job: Job) -> str:
    viewed = {
        key: value
        for key, value in settings_to_repeat(job).items()
        if (SCHEMA[key].role == "task" or key.startswith(_VIEWED)) and key not in _NOT_VIEWED
    }
    return shlex.join([*program("isaac-eval", "isaac_eval"), "view", shell_path(job.target), *as_words(viewed)])


def score_command(job: Job) -> str:
    """The command that does what the job's scorer has left undone."""
    target = f"dir_to_monitor={shell_path(job.target)}"
    return shlex.join([*program("isaac-eval", "isaac_eval"), "play", target, *score_words(settings_to_repeat(job))])


def resume_command(words: Sequence[str], checkpoint: Path, experiment: str) -> str:
    """The command that takes up a training in its own folder. `words` are the settings that started it."""
    replaced = ("checkpoint", "experiment", "sigma")  # the last would undo what the policy has learnt of its noise
    kept = [word for word in words if word.partition("=")[0].lstrip("+") not in replaced]
    own = [f"experiment={experiment}", f"checkpoint={shell_path(checkpoint)}"]
    return shlex.join([*program("isaac-eval", "isaac_eval"), "train", *kept, *own])


def score_words(settings: Mapping[str, object]) -> list[str]:
    """The words after `isaac-eval play RUN` that score with these settings, and start no viewer."""
    return ["headless=True", *as_words({key: each for key, each in settings.items() if not key.startswith("viewer.")})]


def tensorboard_command(run: RunFolder) -> str:
    words = ["--logdir", shell_path(run.root)]
    if run.root not in run.out.summaries.parents:
        words = ["--logdir_spec", f"training:{shell_path(run.root)},eval:{shell_path(run.out.root)}"]
    return shlex.join([*program("tensorboard", "tensorboard.main"), *words])
