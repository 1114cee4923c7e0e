"""The command of an Isaac Lab or mjlab task: the velocities that it draws, or its motion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.managers.projects import project_command
from isaac_eval.tasks.rebuilt.readers.managers.reader import Managers
from isaac_eval.tasks.rebuilt.readers.saved_terms import command_ranges, standard_name
from isaac_eval.tasks.rebuilt.readers.tracking.managers import motion_command
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft


def has_known_command(env: Tree) -> bool:
    """Whether the task follows a velocity or a motion."""
    return "lin_vel_x" in str(env.get("commands")) or bool(motion_command(env))


def read_commands(managers: Managers) -> None:
    """Reads the ranges of the velocity command, or else the motion."""
    draft, env = managers.draft, managers.env
    if managers.motion:
        managers.motion.read_command()
        return
    command = env["commands"][managers.command]
    kind, ranges = command.get("class_type", ""), command["ranges"]
    commands = {
        "kind": "uniform" if not kind or standard_name(kind) == "UniformVelocityCommand" else kind,
        **command_ranges(command.get("limit_ranges") or ranges),
        "seconds": command["resampling_time_range"],
        "standing_share": command["rel_standing_envs"],
        "forward_share": command.get("rel_forward_envs", 0.0),
        "world_share": command.get("rel_world_envs", 0.0),
        **project_command(draft, env, kind or ""),
    }
    if commands["kind"] != "uniform" and managers.source.plays_as_uniform(kind):
        commands["kind"] = "uniform"
    if command.get("limit_ranges"):
        _report_limit_ranges(draft, command_ranges(ranges), commands)
        ignore("No curriculum widens the headings.", command["limit_ranges"], "heading")
    if command["heading_command"]:
        commands["heading"], commands["heading_share"] = ranges["heading"], command["rel_heading_envs"]
        commands["heading_gain"] = command["heading_control_stiffness"]
    else:
        ignore("No command turns toward a heading.", command, "rel_heading_envs", "heading_control_stiffness")
        ignore("No command turns toward a heading.", ranges, "heading")
    draft.put(commands=commands)


def _report_limit_ranges(draft: Draft, first: Tree, played: Tree) -> None:
    """unitree_rl_lab gives its robots `limit_ranges`, and saves no sign of how near training came to them."""
    others = [f"{axis} from {low:g} to {high:g}" for axis, (low, high) in first.items() if first[axis] != played[axis]]
    if others:
        draft.assume(
            "commands",
            f"Commands have the run's limit_ranges, which its robot is given. Training began with "
            f"{', '.join(others)}, and nothing shows that a curriculum widened that to the limits.",
        )
