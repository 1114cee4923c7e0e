"""Works out how a run was scored, for a release that did not record it."""

from __future__ import annotations

import json
import os

from isaac_eval.settings import SCHEMA
from isaac_eval.store.best_record import Invocation, Leader
from isaac_eval.store.records import LineSettings
from isaac_eval.trees import Tree, flatten, nest


def differences_of(best: Leader, settings: LineSettings) -> list[str]:
    """The settings that differ from the run's own files, as KEY=VALUE. Version 0.1 stored only the task's."""
    changed = flatten(settings["task_overrides"], "eval.task.")
    return best.get("differs", [f"{key}={value}" for key, value in changed.items()])


def inferred_invocation(best: Leader, settings: LineSettings | None) -> Invocation:
    """The command that scored a folder of the first release, which did not record it, as far as the results tell."""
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
