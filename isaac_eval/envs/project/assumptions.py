"""A sentence for each way in which a project's task is played otherwise than it was trained, or cannot be measured."""

from __future__ import annotations

from typing import Any

from isaac_eval.envs.project.entries import Entry
from isaac_eval.envs.project.play_settings import Options, is_flattened
from isaac_eval.envs.project.simulated import SimulatedEnv
from isaac_eval.envs.protocol import Env
from isaac_eval.trees import Tree


def of_settings(entry: Entry, built: Tree, played: Tree, keeps_switches: bool) -> list[str]:
    """`played` are the changes that its config was given, and `built` the settings that the task then had."""
    if not entry.settings:
        return [f"The task is as {entry.name} builds it, with any noise, randomisation or curriculum left on."]
    notes = []
    kept = [key for key, value in played.items() if key in built and value != built[key] == entry.settings.get(key)]
    if kept:
        notes.append(f"The project's code does not let {', '.join(kept)} be changed, so training's values play.")
    if keeps_switches:
        notes.append("The task fails without its randomisation, so that stays on, with each range at its middle.")
    elif not kept and any(value is False for value in played.values()):
        notes.append("Training's noise, pushes, randomisation and curricula are off.")
    return notes


def of_ground(settings: Tree, options: Options, is_flat: bool) -> list[str]:
    if options.replaces_ground:
        is_blind = settings.get("terrain.measure_heights")
        return ["The task measures its ground as flat, since this ground is not its own."] if is_blind else []
    if options.terrain == "flat" and not is_flat:
        return ["The ground is the project's own terrain, which its code or your settings do not do without."]
    if is_flattened(settings, options):
        return ["The ground is flat, unlike training's. eval.task.terrain=saved lays out the project's own."]
    return []


def of_measures(env: Env, task: Any, options: Options) -> list[str]:
    notes = []
    if hasattr(task, "get_amp_observations"):
        notes.append("The return leaves out AMP's reward for style, which the runner's discriminator adds in training.")
    if not isinstance(env, SimulatedEnv):
        return notes
    if hasattr(task, "commands") and not env.command_ranges:
        notes.append("The task's commands are not velocities along x and y and about z, so their errors are unknown.")
    elif env.command_ranges and options.collapse_is_fall and not env.detects_collapse:
        notes.append("The task has no default_dof_pos to stand in, so a collapse is a fall only if the task says so.")
    return notes
