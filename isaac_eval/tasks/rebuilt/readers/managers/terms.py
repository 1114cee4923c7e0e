"""What Isaac Lab's manager-based tasks and mjlab's save alike: timing, actions, commands, observations and ends."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Callable, Sequence, Tuple

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import PASSIVE
from isaac_eval.tasks.rebuilt.readers.ledger import ignore, peek, whole
from isaac_eval.tasks.rebuilt.readers.managers.from_source import FromSource
from isaac_eval.tasks.rebuilt.readers.managers.projects import project_command, project_observation
from isaac_eval.tasks.rebuilt.readers.managers.randomisation import is_unbiased
from isaac_eval.tasks.rebuilt.readers.managers.saved_noise import saved_noise
from isaac_eval.tasks.rebuilt.readers.saved_terms import (
    at_indices,
    command_ranges,
    is_of_robot,
    listed,
    names_in,
    quaternion_order,
    standard_name,
    terms_in,
)
from isaac_eval.tasks.rebuilt.readers.tracking.managers import MotionTerms, motion_command
from isaac_eval.tasks.rebuilt.registry import Kind, registered
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_PLAIN_TERMS: dict[str, tuple[str, Tree]] = {
    **{name: (name, {}) for name in ("base_lin_vel", "base_ang_vel", "projected_gravity", "last_action")},
    "root_lin_vel_w": ("base_lin_vel", {"frame": "world"}),
    "root_ang_vel_w": ("base_ang_vel", {"frame": "world"}),
    "base_pos_z": ("base_height", {}),
}
_JOINT_TERMS = {name: name for name in ("joint_pos", "joint_pos_rel", "joint_vel", "joint_effort")}
_JOINT_TERMS["joint_vel_rel"] = "joint_vel"
_ON_JOINTS = ("position", "velocity", "effort")  # the kinds of action
_FALLEN = 1.2  # radians of tilt

Term = Tuple[str, Tree]  # a standard term's name, and its parameters
# Takes a standard function's name and its saved parameters, and knows those that need a sensor.
SensorReader = Callable[[str, Tree], "Term | None"]


def has_known_command(env: Tree) -> bool:
    """Whether the task follows a velocity or a motion."""
    return "lin_vel_x" in str(env.get("commands")) or bool(motion_command(env))


def velocity_command(draft: Draft, env: Tree) -> str:
    """The name of the task's velocity command. Raises UsageError for a task of another kind."""
    commands = dict(terms_in(env.get("commands")))
    velocities = [name for name, command in commands.items() if lookup(command, "ranges.lin_vel_x")]
    if len(velocities) != 1:
        raise UsageError(
            f"{draft.origin} describes no velocity task and no tracking task: its commands are "
            f"{', '.join(commands) or 'none'}. Only those can be rebuilt, so score this run in its own simulator."
        )
    return velocities[0]


def felt_substeps(env: Tree, sensor: Tree) -> Tree:
    """The parameter of a termination by contact whose sensor does not remember a whole control step."""
    if "history_length" not in sensor:
        return {}
    steps = max(sensor["history_length"], 1)
    return {"substeps": steps} if steps < env["decimation"] else {}


def _is_by_time(group: Tree) -> bool:
    """Whether the group's history is joined step by step, as one that is not flattened is."""
    terms = [term for _, term in terms_in(group.get("terms", group))]
    is_shared = group.get("history_length") is not None
    for unused in terms if is_shared else [group]:
        ignore("A group's history overrules that of its terms.", unused, "flatten_history_dim")
    keeping = []
    for each in [group] if is_shared else terms:
        if (each.get("history_length") or 0) > is_shared:
            keeping.append(each)
        else:
            ignore("There is no history to lay out.", each, "flatten_history_dim", "history_order")
    layouts = [(each.get("flatten_history_dim"), each.get("history_order")) for each in keeping]
    return any(is_flat is False or order == "time" for is_flat, order in layouts)


def _starts_tilted(reset: Tree) -> bool:
    """Whether a robot can be tilted as far as a fallen one when its episode starts."""
    pose = reset.get("pose") or {}
    roll, pitch = (min(max(map(abs, pose.get(axis, (0,)))), math.pi / 2) for axis in ("roll", "pitch"))
    return math.cos(roll) * math.cos(pitch) < math.cos(_FALLEN)


class Managers:
    """Reads the managers of `env` into a draft. Raises UsageError unless it follows a velocity or a motion."""

    def __init__(self, draft: Draft, env: Tree, read_sensor: SensorReader) -> None:
        self._draft, self._env, self._read_sensor = draft, env, read_sensor
        motion = motion_command(env)
        self.command = motion or velocity_command(draft, env)
        self._motion = MotionTerms(draft, env, motion) if motion else None
        self._source = FromSource(draft, env, self.command)
        self._patterns: list[str] = []  # by which the policy's terms pick their joints
        self._actions: dict[str, str] = {}  # the kind of each joint's

    def read_timing(self, physics_step: float) -> None:
        period = round(physics_step * self._env["decimation"], 9)
        self._draft.put(control_period=period, physics_step=physics_step)
        if not self._motion:
            self._draft.put(episode_seconds=self._env["episode_length_s"])

    def read_action(self, name: str, action: Tree, patterns: str | Sequence[str], kind: str) -> None:
        """`kind` is what it sets, as a task's `action` names it, or else words by which it is refused."""
        draft, names = self._draft, self._draft.joints(patterns)
        self._patterns += listed(patterns)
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
            self._draft.put(action=self._actions.get(".*") or others)

    def read_commands(self) -> None:
        if self._motion:
            self._motion.read_command()
            return
        command = self._env["commands"][self.command]
        kind, ranges = command.get("class_type", ""), command["ranges"]
        commands = {
            "kind": "uniform" if not kind or standard_name(kind) == "UniformVelocityCommand" else kind,
            **command_ranges(command.get("limit_ranges") or ranges),
            "seconds": command["resampling_time_range"],
            "standing_share": command["rel_standing_envs"],
            "forward_share": command.get("rel_forward_envs", 0.0),
            "world_share": command.get("rel_world_envs", 0.0),
            **project_command(self._draft, self._env, kind or ""),
        }
        if commands["kind"] != "uniform" and self._source.plays_as_uniform(kind):
            commands["kind"] = "uniform"
        if command.get("limit_ranges"):
            self._report_limit_ranges(command_ranges(ranges), commands)
            ignore("No curriculum widens the headings.", command["limit_ranges"], "heading")
        if command["heading_command"]:
            commands["heading"], commands["heading_share"] = ranges["heading"], command["rel_heading_envs"]
            commands["heading_gain"] = command["heading_control_stiffness"]
        else:
            ignore("No command turns toward a heading.", command, "rel_heading_envs", "heading_control_stiffness")
            ignore("No command turns toward a heading.", ranges, "heading")
        self._draft.put(commands=commands)

    def _report_limit_ranges(self, first: Tree, played: Tree) -> None:
        """unitree_rl_lab gives its robots `limit_ranges`, and saves no sign of how near training came to them."""
        others = [
            f"{axis} from {low:g} to {high:g}" for axis, (low, high) in first.items() if first[axis] != played[axis]
        ]
        if others:
            self._draft.assume(
                "commands",
                f"Commands have the run's limit_ranges, which its robot is given. Training began with "
                f"{', '.join(others)}, and nothing shows that a curriculum widened that to the limits.",
            )

    def read_observations(self, trainer_settings: Tree) -> None:
        groups = dict(terms_in(self._env["observations"]))
        usual = [name for name in (trainer_settings.get("preferred_group"), "policy", "actor") if name in groups]
        named = trainer_settings.get("observation_groups") or lookup(trainer_settings, "wrapper.obs_groups.obs")
        chosen = named or usual[:1] or ["policy"]
        observations: dict[str, Tree] = {}
        for group_name in chosen:
            group = self._env["observations"][group_name]
            for name, term in terms_in(group.get("terms", group)):
                name = f"{group_name}_{name}" if name in observations else name
                observations[name] = {"name": name, **self._observation(term, group), "delay": self._delay(name, term)}
                self._keep_noise(name, term, group)
            ignore("Noise is left to scenarios. One with a bias is reported.", group, "enable_corruption")
            if _is_by_time(group):
                if len(chosen) > 1:
                    raise ValueError(f"{group_name} has its history by time, and is joined with other groups")
                self._draft.put(history_order="time")
        for name in groups.keys() - set(chosen):
            ignore("The actor does not get this group.", groups[name])
        self._draft.put(observations=list(observations.values()))
        for key, setting in (("action_clip", "clip_actions"), ("observation_clip", "clip_observations")):
            if clip := lookup(trainer_settings, f"wrapper.{setting}"):  # rl_games leaves these to the env's wrapper
                self._draft.put(**{key: clip})

    def _observation(self, saved: Tree, group: Tree) -> Tree:
        function, params = saved["func"], saved.get("params") or {}
        is_projects = self._source.has("observation", function)
        name = "" if is_projects else standard_name(function)
        found = _PLAIN_TERMS.get(name) or self._read_sensor(name, params)
        if name in _JOINT_TERMS:
            found = _JOINT_TERMS[name], self._joints_in(params.get("asset_cfg") or {})
        elif name == "generated_commands" and params["command_name"] == self.command:
            found = "command", {}
        elif name == "gait_phase":
            found = name, whole(params)
        elif not found and not registered("observation", function):
            found = self._less_common(function, params, is_projects)
        is_partial = (
            name == "last_action" and params.get("action_name") and len(list(terms_in(self._env["actions"]))) > 1
        )
        has_modifiers, is_unusual = whole(saved.get("modifiers")), is_partial or not is_of_robot(params)
        if (is_unusual or not found) and not has_modifiers and self._takes("observation", function, params):
            found = None
        elif has_modifiers or is_unusual:
            found, function = None, f"{function}_modified"
        if not group.get("enable_corruption", True) or is_unbiased(peek(saved, "noise")):
            ignore("Noise is left to scenarios.", saved, "noise")
        history = group.get("history_length")
        if history is not None:
            ignore("A group's history overrules that of its terms.", saved, "history_length")
        term, params = found or (function, whole(params))
        return {
            "term": term,
            "params": params,
            "clip": saved.get("clip"),
            "scale": 1.0 if saved.get("scale") is None else saved["scale"],
            "history": (saved.get("history_length") if history is None else history) or 1,
        }

    def _takes(self, kind: Kind, function: str, params: Tree) -> bool:
        """Whether the term is run as it was saved. It may then read any joint."""
        is_taken = self._source.takes(kind, function, params)
        self._patterns += [".*"] * is_taken
        return is_taken

    def _less_common(self, function: str, params: Tree, is_projects: bool) -> Term | None:
        if standard_name(function) == "root_quat_w":
            is_positive = params.get("make_quat_unique", False)
            return "base_quaternion", {"order": quaternion_order(self._env), "positive": is_positive}
        if self._motion and (found := self._motion.observation(function, params)):
            return found
        return (
            None if is_projects else project_observation(self._draft, function, params, self.command, self._joints_in)
        )

    def _keep_noise(self, name: str, saved: Tree, group: Tree) -> None:
        """Keeps training's noise on an observation, which a preflight plays."""
        if peek(group, "enable_corruption") is not False and peek(saved, "noise") is not None:
            kept = self._draft.get("saved_noise") or {}
            self._draft.put(saved_noise={**kept, name: saved_noise(peek(saved, "noise"))})

    def _delay(self, name: str, saved: Tree) -> int:
        """An observation's delay in control steps: the middle of its range, rounded down."""
        least, most = saved.get("delay_min_lag", 0), saved.get("delay_max_lag", 0)
        steps = (least + most) // 2
        if least != most:
            self._draft.assume(
                "observations",
                f"Training delays the observation {name} by {least} to {most} control steps, and {steps} is played. "
                f"eval.task.observations.{name}.delay= sets another.",
            )
        return steps

    def _joints_in(self, entity: Tree) -> Tree:
        if patterns := names_in(entity, "joint"):
            self._patterns += patterns
            return {"joints": self._draft.selection(patterns, entity.get("preserve_order", False))}
        names = at_indices(self._draft.in_order(self._draft.get("joint_order")), entity.get("joint_ids"))
        self._patterns += names or [".*"]
        return {"joints": names} if names else {}

    def read_passive_joints(self, named: Sequence[str]) -> None:
        """Keeps the joints without a motor that the policy's terms cover, once those and the motors are read.

        The model may have joints that training's lacked, such as fingers. So a joint must also be shown to be the
        run's: by a pattern in `named` or in a term that is only for joints without a motor, or by a linkage to a motor.
        """
        draft, powered = self._draft, set(self._draft.get("motor") or ())
        covered = {name for pattern in self._patterns for name in draft.matching(pattern)}
        picks = (set(draft.matching(pattern)) for pattern in (*named, *self._patterns))
        shown = {name for picked in picks if not picked & powered for name in picked}
        for equality in draft.robot.source.spec.equalities:
            if powered & {equality.name1, equality.name2}:
                shown |= {equality.name1, equality.name2}
        if powered:
            draft.put_for([name for name in draft.robot.joints if name in covered & shown - powered], "motor", PASSIVE)

    def read_terminations(self) -> None:
        terminations = []
        for name, saved in terms_in(self._env.get("terminations")):
            function, params = standard_name(saved["func"]), saved.get("params") or {}
            if saved.get("time_out") or function == "nan_detection":
                ignore("It ends an episode without a fall.", saved)
                continue
            if self._source.has("termination", saved["func"]):
                function = ""
            if not is_of_robot(params):
                is_taken = self._takes("termination", saved["func"], params)
                term, params = saved["func"] if is_taken else f"{saved['func']}_modified", whole(params)
            elif self._motion and (found := self._motion.termination(saved["func"], params)):
                term, params = found
            elif function == "bad_orientation":
                term, params = "tilt", {"limit": params["limit_angle"]}
            elif function == "root_height_below_minimum":
                term, params = "low_base", {"height": params["minimum_height"]}
            elif found := self._read_sensor(function, params):
                term, params = found
            else:
                self._takes("termination", saved["func"], params)
                term, params = saved["func"], whole(params)
            if term not in ("contact", "bodies_off") or params["bodies"]:
                terminations.append({"name": name, "term": term, "params": params})
        if self._motion:
            terminations = terminations or self._motion.assumed_terminations()
            self._motion.finish()
        elif not terminations and _starts_tilted(self._draft.get("reset") or {}):
            self._draft.assume(
                "terminations",
                "Nothing ends an episode in training, and robots may start lying down. So only a robot that does not "
                "get up, or that collapses later, counts as fallen.",
            )
        elif not terminations:
            terminations = [{"name": "tilt", "term": "tilt", "params": {"limit": _FALLEN}}]
            self._draft.assume(
                "terminations", f"Nothing ends an episode in training, so a tilt of {_FALLEN} rad counts as a fall."
            )
        self._draft.put(terminations=terminations)
        self._source.finish()
