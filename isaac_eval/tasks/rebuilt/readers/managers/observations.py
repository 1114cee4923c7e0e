"""The observations of an Isaac Lab or mjlab task: the terms of each group that the actor gets."""

from __future__ import annotations

from typing import TYPE_CHECKING

from isaac_eval.tasks.rebuilt.contract import JOINT_TERMS
from isaac_eval.tasks.rebuilt.readers.ledger import ignore, peek, whole
from isaac_eval.tasks.rebuilt.readers.managers.projects import project_observation
from isaac_eval.tasks.rebuilt.readers.managers.randomisation import is_unbiased
from isaac_eval.tasks.rebuilt.readers.managers.reader import Managers
from isaac_eval.tasks.rebuilt.readers.managers.saved_noise import saved_noise
from isaac_eval.tasks.rebuilt.readers.saved_terms import Term, is_of_robot, quaternion_order, standard_name, terms_in
from isaac_eval.tasks.rebuilt.registry import registered
from isaac_eval.trees import Tree, lookup

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft

_PLAIN_TERMS: dict[str, Term] = {
    **{name: (name, {}) for name in ("base_lin_vel", "base_ang_vel", "projected_gravity", "last_action")},
    "root_lin_vel_w": ("base_lin_vel", {"frame": "world"}),
    "root_ang_vel_w": ("base_ang_vel", {"frame": "world"}),
    "base_pos_z": ("base_height", {}),
}
_SAVED_JOINT_TERMS = {**{name: name for name in JOINT_TERMS}, "joint_vel_rel": "joint_vel"}


def read_observations(managers: Managers, trainer_settings: Tree) -> None:
    """Reads the groups that the trainer gives its actor, with their history and their clips."""
    draft, env = managers.draft, managers.env
    groups = dict(terms_in(env["observations"]))
    usual = [name for name in (trainer_settings.get("preferred_group"), "policy", "actor") if name in groups]
    named = trainer_settings.get("observation_groups") or lookup(trainer_settings, "wrapper.obs_groups.obs")
    chosen = named or usual[:1] or ["policy"]
    observations: dict[str, Tree] = {}
    for group_name in chosen:
        group = env["observations"][group_name]
        for name, term in terms_in(group.get("terms", group)):
            name = f"{group_name}_{name}" if name in observations else name
            observations[name] = {
                "name": name,
                **_observation(managers, term, group),
                "delay": _delay(draft, name, term),
            }
            _keep_noise(draft, name, term, group)
        ignore("Noise is left to scenarios. One with a bias is reported.", group, "enable_corruption")
        if _is_by_time(group):
            if len(chosen) > 1:
                raise ValueError(f"{group_name} has its history by time, and is joined with other groups")
            draft.put(history_order="time")
    for name in groups.keys() - set(chosen):
        ignore("The actor does not get this group.", groups[name])
    draft.put(observations=list(observations.values()))
    for key, setting in (("action_clip", "clip_actions"), ("observation_clip", "clip_observations")):
        if clip := lookup(trainer_settings, f"wrapper.{setting}"):  # rl_games leaves these to the env's wrapper
            draft.put(**{key: clip})


def _is_by_time(group: Tree) -> bool:
    """Whether the group's history is joined step by step, as one that is not flattened is."""
    terms = [term for _, term in terms_in(group.get("terms", group))]
    is_shared = group.get("history_length") is not None
    for unused in terms if is_shared else [group]:
        ignore("A group's history overrules that of its terms.", unused, "flatten_history_dim")
    keeping, least = [], 2 if is_shared else 1
    for each in [group] if is_shared else terms:
        if (each.get("history_length") or 0) >= least:
            keeping.append(each)
        else:
            ignore("There is no history to lay out.", each, "flatten_history_dim", "history_order")
    layouts = [(each.get("flatten_history_dim"), each.get("history_order")) for each in keeping]
    return any(is_flat is False or order == "time" for is_flat, order in layouts)


def _observation(managers: Managers, saved: Tree, group: Tree) -> Tree:
    function, params = saved["func"], saved.get("params") or {}
    is_in_source = managers.source.has("observation", function)
    name = "" if is_in_source else standard_name(function)
    found = _PLAIN_TERMS.get(name) or managers.read_sensor(name, params)
    if name in _SAVED_JOINT_TERMS:
        found = _SAVED_JOINT_TERMS[name], managers.joints_in(params.get("asset_cfg") or {})
    elif name == "generated_commands" and params["command_name"] == managers.command:
        found = "command", {}
    elif name == "gait_phase":
        found = name, whole(params)
    elif not found and not registered("observation", function):
        found = _less_common(managers, function, params, is_in_source)
    is_partial = (
        name == "last_action" and params.get("action_name") and len(list(terms_in(managers.env["actions"]))) > 1
    )
    has_modifiers, is_unusual = whole(saved.get("modifiers")), is_partial or not is_of_robot(params)
    if (is_unusual or not found) and not has_modifiers and managers.runs_from_source("observation", function, params):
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


def _less_common(managers: Managers, function: str, params: Tree, is_in_source: bool) -> Term | None:
    """The standard term for a quaternion, for a term of a motion, or for a stock term of a known project."""
    if standard_name(function) == "root_quat_w":
        is_positive = params.get("make_quat_unique", False)
        return "base_quaternion", {"order": quaternion_order(managers.env), "positive": is_positive}
    if managers.motion and (found := managers.motion.observation(function, params)):
        return found
    if is_in_source:
        return None
    return project_observation(managers.draft, function, params, managers.command, managers.joints_in)


def _keep_noise(draft: Draft, name: str, saved: Tree, group: Tree) -> None:
    """Keeps training's noise on an observation, which a preflight plays."""
    if peek(group, "enable_corruption") is not False and peek(saved, "noise") is not None:
        kept = draft.get("saved_noise") or {}
        draft.put(saved_noise={**kept, name: saved_noise(peek(saved, "noise"))})


def _delay(draft: Draft, name: str, saved: Tree) -> int:
    """An observation's delay in control steps: the middle of its range, rounded down."""
    least, most = saved.get("delay_min_lag", 0), saved.get("delay_max_lag", 0)
    steps = (least + most) // 2
    if least != most:
        draft.assume(
            "observations",
            f"Training delays the observation {name} by {least} to {most} control steps, and {steps} is played. "
            f"eval.task.observations.{name}.delay= sets another.",
        )
    return steps
