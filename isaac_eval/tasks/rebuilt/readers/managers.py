"""What Isaac Lab's manager-based tasks and mjlab's save alike: observations, actions, commands, resets and ends."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Callable, Iterator, Mapping, Sequence, Tuple

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.registry import last_word
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

# A function of the same name in any other module may compute anything.
_STANDARD_MODULES = re.compile(
    r"(omni\.isaac\.(lab|orbit)|isaaclab|mjlab)\.(envs\.mdp|actuators|terrains)[.:]|mjlab\.tasks\.velocity\.mdp\."
    r"|unitree_rl_lab\."
)
_PLAIN_TERMS: dict[str, tuple[str, Tree]] = {
    **{name: (name, {}) for name in ("base_lin_vel", "base_ang_vel", "projected_gravity", "last_action")},
    "root_lin_vel_w": ("base_lin_vel", {"frame": "world"}),
    "root_ang_vel_w": ("base_ang_vel", {"frame": "world"}),
    "base_pos_z": ("base_height", {}),
}
_JOINT_TERMS = {name: name for name in ("joint_pos", "joint_pos_rel", "joint_vel", "joint_effort")}
_JOINT_TERMS["joint_vel_rel"] = "joint_vel"
_FALLEN = 1.2  # radians of tilt

Term = Tuple[str, Tree]  # a standard term's name, and its parameters
# Takes a standard function's name and its saved parameters, and knows those that need a sensor.
SensorReader = Callable[[str, Tree], "Term | None"]


def standard_name(function: str) -> str:
    """Empty for a function or class of the user's own."""
    return last_word(function) if _STANDARD_MODULES.match(function) else ""


def listed(patterns: str | Sequence[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def has_velocity_command(env: Tree) -> bool:
    return "lin_vel_x" in str(env.get("commands"))


def terms_in(group: Tree | None) -> Iterator[tuple[str, Tree]]:
    """A task switches a term off by setting it to None."""
    return ((name, term) for name, term in (group or {}).items() if isinstance(term, dict))


def velocity_command(draft: Draft, env: Tree) -> str:
    """Its name. Raises UsageError for a task of another kind."""
    commands = dict(terms_in(env.get("commands")))
    velocities = [name for name, command in commands.items() if lookup(command, "ranges.lin_vel_x")]
    if len(velocities) != 1:
        raise UsageError(
            f"{draft.origin} describes no velocity task: its commands are {', '.join(commands) or 'none'}. "
            "Only velocity tasks can be rebuilt, so score this run in its own simulator."
        )
    return velocities[0]


def _is_of_robot(params: Tree) -> bool:
    return (lookup(params, "asset_cfg.name") or "robot") == "robot"


def _is_by_time(group: Tree) -> bool:
    """A history that is not flattened is joined step by step."""
    if group.get("history_length") is not None:
        is_joined = group.get("history_order") == "time" or group.get("flatten_history_dim") is False
        return is_joined and group["history_length"] > 1
    terms = [term for _, term in terms_in(group.get("terms", group))]
    return any(term.get("history_length") and term.get("flatten_history_dim") is False for term in terms)


class Managers:
    """`order` is the contract's `joint_order`."""

    def __init__(self, draft: Draft, env: Tree, order: str | list[str], read_sensor: SensorReader) -> None:
        self._draft, self._env, self._order, self._read_sensor = draft, env, order, read_sensor
        self._command = velocity_command(draft, env)

    def read_timing(self, physics_step: float) -> None:
        period = round(physics_step * self._env["decimation"], 9)
        self._draft.put(control_period=period, physics_step=physics_step, episode_seconds=self._env["episode_length_s"])

    def read_action(self, action: Tree, patterns: str | Sequence[str]) -> None:
        draft, names = self._draft, self._draft.joints(patterns)
        draft.put_for(names, "action_scale", 1.0)
        draft.put_for(names, "action_scale", action["scale"])
        if not action["use_default_offset"]:
            draft.put_for(names, "action_offset", 0.0)
            draft.put_for(names, "action_offset", action["offset"])
        for key, side in (("target_low", 0), ("target_high", 1)):
            draft.put_for(names, key, {pattern: clip[side] for pattern, clip in (action.get("clip") or {}).items()})

    def read_commands(self) -> None:
        command = self._env["commands"][self._command]
        kind = command.get("class_type", "")
        # unitree_rl_lab's curriculum widens the ranges up to these.
        ranges = command.get("limit_ranges") or command["ranges"]
        turns = {"heading_share": command["rel_heading_envs"], "heading_gain": command["heading_control_stiffness"]}
        self._draft.put(
            commands={
                "kind": "uniform" if not kind or standard_name(kind) == "UniformVelocityCommand" else kind,
                **command_ranges(ranges),
                "seconds": command["resampling_time_range"],
                **({**turns, "heading": command["ranges"]["heading"]} if command["heading_command"] else {}),
                "standing_share": command["rel_standing_envs"],
                "forward_share": command.get("rel_forward_envs", 0.0),
                "world_share": command.get("rel_world_envs", 0.0),
            }
        )

    def read_observations(self, trainer_settings: Tree) -> None:
        groups = dict(terms_in(self._env["observations"]))
        usual = [name for name in (trainer_settings.get("preferred_group"), "policy", "actor") if name in groups]
        chosen = trainer_settings.get("observation_groups") or lookup(trainer_settings, "wrapper.obs_groups.obs")
        observations: dict[str, Tree] = {}
        for group_name in chosen or usual[:1] or ["policy"]:
            group = groups[group_name]
            for name, term in terms_in(group.get("terms", group)):
                name = f"{group_name}_{name}" if name in observations else name
                observations[name] = {"name": name, **self._observation(term, group.get("history_length"))}
            if _is_by_time(group):
                if len(chosen or ()) > 1:
                    raise ValueError(f"{group_name} has its history by time, and is joined with other groups")
                self._draft.put(history_order="time")
        self._draft.put(observations=list(observations.values()))
        for key, setting in (("action_clip", "clip_actions"), ("observation_clip", "clip_observations")):
            if clip := lookup(trainer_settings, f"wrapper.{setting}"):  # rl_games leaves these to the env's wrapper
                self._draft.put(**{key: clip})

    def _observation(self, saved: Tree, groups_history: int | None) -> Tree:
        function, params = saved["func"], saved.get("params") or {}
        name = standard_name(function)
        found = _PLAIN_TERMS.get(name) or self._read_sensor(name, params)
        if name in _JOINT_TERMS:
            found = _JOINT_TERMS[name], self._joints_in(params.get("asset_cfg") or {})
        elif name == "generated_commands" and params["command_name"] == self._command:
            found = "command", {}
        elif name == "gait_phase":
            found = name, params
        is_partial = name == "last_action" and params.get("action_name") and len(self._env["actions"]) > 1
        if saved.get("modifiers") or is_partial or not _is_of_robot(params):
            found, function = None, f"{function}_modified"
        term, params = found or (function, params)
        return {
            "term": term,
            "params": params,
            "clip": saved.get("clip"),
            "scale": 1.0 if saved.get("scale") is None else saved["scale"],
            "history": (saved.get("history_length") if groups_history is None else groups_history) or 1,
            "delay": (saved.get("delay_min_lag", 0) + saved.get("delay_max_lag", 0)) // 2,
        }

    def _joints_in(self, entity: Tree) -> Tree:
        patterns, ids = entity.get("joint_names"), entity.get("joint_ids")
        if patterns:
            return {"joints": self._draft.selection(patterns, entity.get("preserve_order", False))}
        names = at_indices(self._draft.in_order(self._order), ids)
        return {"joints": names} if names else {}

    def read_reset(self, pose: Mapping[str, float], height: float, rotation: Sequence[float]) -> None:
        """`rotation` is wxyz."""
        draft = self._draft
        draft.put(default_pose={})
        draft.put_for(draft.robot.joints, "default_pose", pose)
        reset: Tree = {"height": height, "rotation": rotation}
        for name, event in terms_in(self._env.get("events")):
            function, params = standard_name(event["func"]), event.get("params") or {}
            if not _is_of_robot(params):
                continue
            if function.startswith("reset_joints_by") and self._is_of_some_joints(params.get("asset_cfg") or {}):
                neutral = [1, 1] if function.endswith("scale") else [0, 0]
                if params["position_range"] != neutral or any(params["velocity_range"]):
                    draft.notes.append(f"The event {name} is for only some joints, so episodes start without it.")
            elif function == "reset_root_state_uniform":
                reset.update(pose=params.get("pose_range") or {}, velocity=params.get("velocity_range") or {})
            elif function == "reset_joints_by_scale":  # which scales a default velocity of zero
                reset["joint_scale"] = params["position_range"]
            elif function == "reset_joints_by_offset":
                reset.update(joint_offset=params["position_range"], joint_velocity=params["velocity_range"])
            elif event.get("mode") == "reset" and "reset" in f"{name} {last_word(event['func'])}":
                draft.notes.append(
                    f"The event {name} ({event['func']}) is not known here, so episodes start without it."
                )
        draft.put(reset=reset)

    def _is_of_some_joints(self, entity: Tree) -> bool:
        patterns = entity.get("joint_names")
        return bool(patterns) and self._draft.selection(patterns or (), keeps_order=False) != [".*"]

    def read_terminations(self) -> None:
        terminations = []
        for name, saved in terms_in(self._env.get("terminations")):
            function, params = standard_name(saved["func"]), saved.get("params") or {}
            if saved.get("time_out") or function == "nan_detection":
                continue
            if not _is_of_robot(params):
                term = f"{saved['func']}_modified"
            elif function == "bad_orientation":
                term, params = "tilt", {"limit": params["limit_angle"]}
            elif function == "root_height_below_minimum":
                term, params = "low_base", {"height": params["minimum_height"]}
            else:
                term, params = self._read_sensor(function, params) or (saved["func"], params)
            if term != "contact" or params["bodies"]:
                terminations.append({"name": name, "term": term, "params": params})
        self._draft.put(terminations=terminations)
        if not terminations:
            self._draft.notes.append(
                f"Nothing ends an episode in training, so a tilt of {_FALLEN} rad counts as a fall."
            )
            self._draft.put("assumed", terminations=[{"name": "tilt", "term": "tilt", "params": {"limit": _FALLEN}}])

    def event_params(self, is_wanted: Callable[[str, Tree], bool]) -> Tree | None:
        """Of the first standard event for whose name and parameters this holds."""
        events = (
            (standard_name(term["func"]), term.get("params") or {}) for _, term in terms_in(self._env.get("events"))
        )
        return next((params for name, params in events if name and is_wanted(name, params)), None)


def at_indices(names: list[str], ids: object) -> list[str]:
    """`ids` is a list, or a slice as it is saved. Empty where it stands for all."""
    if not isinstance(ids, list) or ids == [None] * 3:
        return []
    return names[slice(*ids)] if None in ids else [names[index] for index in ids]


def looks_down(grid: Tree) -> bool:
    return list(grid.get("direction", (0, 0, -1))) == [0, 0, -1]


def command_ranges(ranges: Mapping[str, object]) -> Tree:
    return {"x": ranges["lin_vel_x"], "y": ranges["lin_vel_y"], "yaw": ranges["ang_vel_z"]}
