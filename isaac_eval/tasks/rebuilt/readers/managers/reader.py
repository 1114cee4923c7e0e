"""What Isaac Lab's manager-based tasks and mjlab's save alike: timing, actions, and the joints that terms pick."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, Sequence

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import PASSIVE
from isaac_eval.tasks.rebuilt.readers.ledger import ignore
from isaac_eval.tasks.rebuilt.readers.managers.from_source import FromSource
from isaac_eval.tasks.rebuilt.readers.saved_terms import Term, at_indices, names_in, terms_in
from isaac_eval.tasks.rebuilt.readers.tracking.managers import MotionTerms, motion_command
from isaac_eval.tasks.rebuilt.registry import Kind
from isaac_eval.trees import Tree, as_list, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_ON_JOINTS = ("position", "velocity", "effort")  # the kinds of action

# Takes a standard function's name and its saved parameters, and knows those that need a sensor.
SensorReader = Callable[[str, Tree], "Term | None"]


class Managers:
    """A saved `env` that is being read into a draft. The readers of its commands and its terms share this.

    Raises UsageError unless the task follows a velocity or a motion.
    """

    def __init__(self, draft: Draft, env: Tree, read_sensor: SensorReader) -> None:
        self.draft, self.env, self.read_sensor = draft, env, read_sensor
        motion = motion_command(env)
        self.command = motion or _velocity_command(draft, env)
        self.motion = MotionTerms(draft, env, motion) if motion else None
        self.source = FromSource(draft, env, self.command)
        self._patterns: list[str] = []  # by which the policy's terms pick their joints
        self._actions: dict[str, str] = {}  # the kind of each joint's

    def read_timing(self, physics_step: float) -> None:
        """Reads the control period and the length of an episode."""
        period = round(physics_step * self.env["decimation"], 9)
        self.draft.put(control_period=period, physics_step=physics_step)
        if not self.motion:
            self.draft.put(episode_seconds=self.env["episode_length_s"])

    def read_action(self, name: str, action: Tree, patterns: str | Sequence[str], kind: str) -> None:
        """`kind` is what it sets, as a task's `action` names it, or else words by which it is refused."""
        draft, names = self.draft, self.draft.joints(patterns)
        self._patterns += as_list(patterns)
        asset = action.get("asset_name") or action.get("entity_name") or "robot"
        self._put_kind(names, kind if asset == "robot" else f"{name}, which moves the asset {asset}")
        draft.put_for(names, "action_scale", 1.0)
        draft.put_for(names, "action_scale", action.get("scale"))
        if action.get("use_default_offset", kind != "effort"):
            ignore("The joints' default takes its place.", action, "offset")
        else:
            draft.put_for(names, "action_offset", 0.0)
            draft.put_for(names, "action_offset", action["offset"])
        for key, side in (("target_low", 0), ("target_high", 1)):
            clips = draft.by_joint(names, action.get("clip"))
            own, tighter = draft.get(key) or {}, min if side else max  # an actuator may clamp its target too
            draft.put_for(
                names, key, {joint: tighter(clip[side], own.get(joint, clip[side])) for joint, clip in clips.items()}
            )

    def _put_kind(self, names: list[str], kind: str) -> None:
        for joint in names:
            earlier = self._actions.get(joint)
            self._actions[joint] = f"{earlier} and {kind} on one joint" if earlier else kind
        if not names and kind not in _ON_JOINTS:
            self._actions[".*"] = kind
        if others := {joint: each for joint, each in self._actions.items() if each != "position"}:
            self.draft.put(action=self._actions.get(".*") or others)

    def runs_from_source(self, kind: Kind, function: str, params: Tree) -> bool:
        """Whether the term is run as it was saved. It may then read any joint."""
        is_taken = self.source.takes(kind, function, params)
        if is_taken:
            self._patterns.append(".*")
        return is_taken

    def joints_in(self, entity: Tree) -> Tree:
        """The `joints` parameter of a term with this SceneEntityCfg. Empty if it takes all."""
        if patterns := names_in(entity, "joint"):
            self._patterns += patterns
            return {"joints": self.draft.selection(patterns, entity.get("preserve_order", False))}
        names = at_indices(self.draft.in_order(self.draft.get("joint_order")), entity.get("joint_ids"))
        self._patterns += names or [".*"]
        return {"joints": names} if names else {}

    def read_passive_joints(self, named: Sequence[str]) -> None:
        """Keeps the joints without a motor that the policy's terms cover, once those and the motors are read.

        The model may have joints that training's lacked, such as fingers. So a joint must also be shown to be the
        run's: by a pattern in `named` or in a term that is only for joints without a motor, or by a linkage to a motor.
        """
        draft, powered = self.draft, set(self.draft.get("motor") or ())
        covered = {name for pattern in self._patterns for name in draft.matching(pattern)}
        picks = (set(draft.matching(pattern)) for pattern in (*named, *self._patterns))
        shown = {name for picked in picks if not picked & powered for name in picked}
        for equality in draft.robot.source.spec.equalities:
            if powered & {equality.name1, equality.name2}:
                shown |= {equality.name1, equality.name2}
        if powered:
            draft.put_for([name for name in draft.robot.joints if name in covered & shown - powered], "motor", PASSIVE)


def _velocity_command(draft: Draft, env: Tree) -> str:
    """The name of the task's velocity command. Raises UsageError for a task of another kind."""
    commands = dict(terms_in(env.get("commands")))
    velocities = [name for name, command in commands.items() if lookup(command, "ranges.lin_vel_x")]
    if len(velocities) != 1:
        raise UsageError(
            f"{draft.origin} describes no velocity task and no tracking task: its commands are "
            f"{', '.join(commands) or 'none'}. Only those can be rebuilt, so score this run in its own simulator."
        )
    return velocities[0]
