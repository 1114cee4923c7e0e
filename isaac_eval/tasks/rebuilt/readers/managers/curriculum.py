"""The curriculum of an Isaac Lab or mjlab task: what it had changed by the time that training reached."""

from __future__ import annotations

import contextlib
import re
from typing import TYPE_CHECKING

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import checkpoint_names
from isaac_eval.formats.torch_zip import peek_state
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.protocol import RunFiles
from isaac_eval.tasks.rebuilt.readers.saved_terms import is_from_robot_lab, standard_name, terms_in
from isaac_eval.tasks.rebuilt.registry import last_word
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_OF_REWARDS = ("modify_reward_weight", "reward_weight", "reward_curriculum")
_OF_LIMIT_RANGES = ("lin_vel_cmd_levels", "ang_vel_cmd_levels")
_AXES = {"lin_vel_x": "x", "lin_vel_y": "y", "ang_vel_z": "yaw"}
# robot_lab's curricula, with the commands that each widens.
_LEVELS = {"command_levels_vel": ("x", "y"), "command_levels_lin_vel": ("x", "y"), "command_levels_ang_vel": ("yaw",)}


def read_curriculum(draft: Draft, env: Tree, command: str, files: RunFiles | None) -> None:
    """Reads it into a draft that has its commands. `command` is the name of the velocity command."""
    for name, term in terms_in(env.get("curriculum")):
        function, params = last_word(term["func"]), term.get("params") or {}
        if function == "terrain_levels_vel":
            ignore("It moves robots to harder patches of ground, and terrain=saved has all of them.", term)
        elif function in _OF_REWARDS:
            ignore("It changes only training's reward.", term)
        elif function in _OF_LIMIT_RANGES and "limit_ranges" in env["commands"][command]:
            ignore("It widens the commands up to limit_ranges, which are played.", term)
        elif function == "commands_vel" and "velocity_stages" in params and params["command_name"] == command:
            _read_stages(draft, name, term, env["commands"][command]["ranges"], _trained_steps(files))
        elif function in _LEVELS and is_from_robot_lab(term["func"]) and "range_multiplier" in params:
            _read_levels(draft, name, _LEVELS[function], params)
        else:
            draft.leave_out_term(name, term, "commands")


def _read_levels(draft: Draft, name: str, axes: tuple[str, ...], params: Tree) -> None:
    """The curriculum widens the ranges from one multiple of the saved ones to another, as the reward allows."""
    first, last = params["range_multiplier"]
    ignore("It decides how soon the ranges widen.", params, "reward_term_name")
    commands = draft.get("commands")
    draft.put(commands={**commands, **{axis: [last * bound for bound in commands[axis]] for axis in axes}})
    if first != last:
        draft.assume(
            "commands",
            f"Commands have the ranges at which the curriculum {name} ends. It began at {first:g} times the saved "
            f"ranges of {' and '.join(axes)}, and nothing shows how far it got.",
        )


def _read_stages(draft: Draft, name: str, term: Tree, ranges: Tree, steps: int | None) -> None:
    commands, stages = dict(draft.get("commands")), term["params"]["velocity_stages"]
    reached = [stage for stage in stages if steps is None or stage["step"] <= steps]
    latest = dict.fromkeys(_AXES, ranges)
    for stage in reached:
        commands.update({axis: stage[key] for key, axis in _AXES.items() if stage.get(key)})
        for key in (key for key in _AXES if stage.get(key)):
            ignore("A later stage of the curriculum replaces it.", latest[key], key)
            latest[key] = stage
        ignore("Training passed this step.", stage, "step")
    for stage in stages[len(reached) :]:
        ignore("Training did not reach this stage.", stage)
    draft.put(commands=commands)
    doubts = []
    if steps is None:
        doubts.append("nothing shows how far training got")
    elif len(reached) < len(stages):
        doubts.append(f"the newest checkpoint is from step {steps}")
    if not standard_name(term["func"]):
        doubts.append(f"{term['func']} is taken to work as mjlab's does")
    if doubts:
        draft.assume(
            "commands",
            f"Commands are those of stage {len(reached)} of {len(stages)} in the curriculum {name}, with x from "
            f"{commands['x'][0]:g} to {commands['x'][1]:g} m/s: {', and '.join(doubts)}.",
        )


def _trained_steps(files: RunFiles | None) -> int | None:
    """The control steps that each env had taken at the newest checkpoint of an mjlab run."""
    names = checkpoint_names(files.root, ".pt") if files else []
    numbered = {int(match[1]): name for name in names if (match := re.fullmatch(r"model_(\d{1,18})\.pt", name))}
    if not (files and numbered):
        return None
    with contextlib.suppress(InvalidCheckpoint, OSError):  # it may be half written
        state = peek_state(files.root / numbered[max(numbered)], files.limits)
        if isinstance(steps := lookup(state, "infos.env_state.common_step_counter"), int):
            return steps
    with contextlib.suppress(UsageError):
        agent = read_yaml(files.root / "params" / "agent.yaml", files.limits)
        if isinstance(steps := lookup(agent, "num_steps_per_env"), int):
            return steps * max(numbered)
    return None
