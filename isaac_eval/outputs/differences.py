"""How the settings of a score differ from others, in the words that a user would type."""

from __future__ import annotations

from typing import Collection, Mapping

from isaac_eval.store.records import ScoreSettings
from isaac_eval.trees import flatten

_SETTINGS = ("simulator", "task", "sigma", "eval.seed", "eval.deterministic", "eval.episodes", "eval.max_steps")


def assignments(settings: Mapping[str, object]) -> str:
    return ", ".join(f"{key}={value}" for key, value in flatten(settings).items())


def settings_apart(settings: ScoreSettings, other: ScoreSettings, ignoring: Collection[str] = ()) -> list[str]:
    """What `settings` have that `other` lack. Each entry can follow the word "with"."""
    found = []
    if settings["task_digest"] != other["task_digest"]:
        own, theirs = settings["task_overrides"], other["task_overrides"]
        changed = [key for key in {**own, **theirs} if own.get(key) != theirs.get(key)]
        found = [f"eval.task.{key}={own[key]}" if key in own else f"the run's own task.{key}" for key in changed]
        found = found or ["other task settings"]
    for name in _SETTINGS:
        key = name.rpartition(".")[2]
        if key not in ignoring and settings.get(key) != other.get(key):
            found.append(f"no {name}" if settings.get(key) is None else f"{name}={settings.get(key)}")
    if settings.get("code_digest") != other.get("code_digest"):
        found.append("other code or another robot model")
    if settings.get("robot_digest") != other.get("robot_digest"):
        found.append("another version of the robot's model")
    if settings.get("env_state") != other.get("env_state"):
        chosen = settings.get("env_state", {})
        found += [f"eval.env_state.{key}={value}" for key, value in chosen.items()] or ["the env's own level"]
    if settings["policy_digest"] != other["policy_digest"]:
        found.append("other network settings")
    if "device_kind" not in ignoring and settings.get("device_kind") != other.get("device_kind"):
        found.append("a GPU" if "device_kind" in settings else "the CPU")
    return found


def scenario_apart(name: str, changes: Mapping[str, object]) -> str:
    """A scenario in words, for one that has since been defined otherwise."""
    return f"the scenario {name} as {assignments(changes) or 'no change'}"
