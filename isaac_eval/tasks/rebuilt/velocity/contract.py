"""The keys of a velocity task. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, ClassVar, Dict, Iterator, List

import msgspec

from isaac_eval.tasks.rebuilt.contract import Contract, Range, Settings, Termination
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.mdp.commands import CommandTerm
    from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask


class Commands(Settings):
    """How the velocities are drawn."""

    kind: str = "uniform"
    x: Range = (-1.0, 1.0)  # m/s
    y: Range = (-0.5, 0.5)
    yaw: Range = (-1.0, 1.0)  # rad/s
    seconds: Range = (10.0, 10.0)  # between two commands
    heading_share: float = 0.0  # of commands that turn toward a heading, in place of a fixed yaw rate
    heading: Range = (-math.pi, math.pi)
    heading_gain: float = 0.5
    standing_share: float = 0.0
    forward_share: float = 0.0  # straight ahead, at 0.3 m/s or more
    world_share: float = 0.0  # x and y are in the world's frame
    dead_zone: float = 0.0  # m/s; a slower command becomes zero


def _usual_terminations() -> list[Termination]:
    return [Termination("tilt", "tilt", {"limit": 1.0}), Termination("base_contact", "contact")]


class VelocityContract(Contract, kw_only=True):
    """A task in which a legged robot follows velocity commands."""

    own_test_keys = ("collapse_is_fall",)
    own_later_keys: ClassVar[Tree] = {"collapse_is_fall": True}  # the first release missed collapses in the same task

    commands: Commands = msgspec.field(default_factory=Commands)
    terminations: List[Termination] = msgspec.field(default_factory=_usual_terminations)
    rewards: Dict[str, float] = msgspec.field(default_factory=lambda: {"tracking": 1.0, "yaw_tracking": 0.5})
    collapse_is_fall: bool = True

    def command_term(self, task: RobotTask) -> CommandTerm:
        from isaac_eval.tasks.rebuilt.velocity.command import VelocityCommand

        return VelocityCommand(task)

    @property
    def needs_foot_sensors(self) -> bool:
        return self.collapse_is_fall

    def unknown_parts(self) -> Iterator[tuple[str, str, str]]:
        if self.commands.kind != "uniform":
            yield "commands.kind", self.commands.kind, "uniform"

    def unused_keys(self) -> Iterator[tuple[str, str]]:
        if not self.commands.heading_share:
            yield from ((f"commands.{key}", "commands.heading_share is 0") for key in ("heading", "heading_gain"))
