"""The motion command of an Isaac Lab or mjlab task, with the terms that read it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import msgspec

from isaac_eval.tasks.rebuilt.readers.ledger import ignore, peek
from isaac_eval.tasks.rebuilt.readers.saved_terms import Term, standard_name, terms_in
from isaac_eval.tasks.rebuilt.readers.tracking.usual import ENDS, OBSERVATIONS
from isaac_eval.tasks.rebuilt.registry import Kind, last_word, registered
from isaac_eval.tasks.rebuilt.tracking.contract import FAMILY, usual_terminations
from isaac_eval.trees import Tree, as_list

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft


_ORIGINALS = re.compile(r"(mjlab\.tasks\.tracking|whole_body_tracking|unitree_rl_lab)\.")
_TERMINATIONS: dict[str, Term] = {
    "bad_anchor_pos": ("anchor_off", {"height_only": False}),
    "bad_anchor_pos_z_only": ("anchor_off", {}),
    "bad_anchor_ori": ("anchor_tilt_off", {}),
    "bad_motion_body_pos": ("bodies_off", {"height_only": False}),
    "bad_motion_body_pos_z_only": ("bodies_off", {}),
}
_OF_SAMPLING = (
    "sampling_mode",
    "disable_adaptive_sampling",
    "adaptive_kernel_size",
    "adaptive_lambda",
    "adaptive_uniform_ratio",
    "adaptive_alpha",
)


def motion_command(env: Tree) -> str:
    """The name of the task's one motion command. Empty if it has none, or several."""
    commands = peek(env, "commands")
    saved = terms_in(commands if isinstance(commands, dict) else {})
    names = [name for name, command in saved if {"motion_file", "anchor_body_name", "body_names"} <= command.keys()]
    return names[0] if len(names) == 1 else ""


class MotionTerms:
    """Reads what is particular to a tracking task into a draft.

    Isaac Lab has no such task of its own, so each project copies BeyondMimic's. A copy's terms go by their names.
    """

    def __init__(self, draft: Draft, env: Tree, name: str) -> None:
        self._draft, self._env, self._name = draft, env, name
        self._command = env["commands"][name]
        self._copied: list[str] = []

    def read_command(self) -> None:
        command = self._command
        motion = {"file": command["motion_file"] or "", "anchor": command["anchor_body_name"]}
        self._draft.put(family=FAMILY, motion={**motion, "bodies": as_list(command["body_names"])})
        self._note_origin(command.get("class_type"))
        ignore("It says where in the clip training starts, and an episode is the whole clip.", command, *_OF_SAMPLING)
        ignore("An episode is the whole clip.", self._env, "episode_length_s")
        if min(peek(command, "resampling_time_range") or (0,)) >= peek(self._env, "episode_length_s"):
            ignore("No episode lasts so long.", command, "resampling_time_range")

    def _note_origin(self, function: str | None) -> None:
        if function and not _ORIGINALS.match(function):
            self._copied.append(last_word(function))

    def _is_standard(self, kind: Kind, function: str, params: Tree, keys: set[str]) -> bool:
        """Whether a function of a known name is about this command, and has no parameter but these."""
        is_standard = peek(params, "command_name") == self._name and params.keys() <= {"command_name", *keys}
        if not is_standard or registered(kind, function):
            return False
        ignore("It is this command's name.", params, "command_name")
        ignore("It gives only the direction of gravity.", params, "asset_cfg")
        self._note_origin(function)
        return True

    def observation(self, function: str, params: Tree) -> Term | None:
        term = OBSERVATIONS.get(last_word(function))
        return (term, {}) if term and self._is_standard("observation", function, params, set()) else None

    def termination(self, function: str, params: Tree) -> Term | None:
        term, fixed = _TERMINATIONS.get(last_word(function), ("", {}))
        if not (term and self._is_standard("termination", function, params, {"threshold", "body_names", "asset_cfg"})):
            return None
        own = {"limit": params["threshold"], **fixed}
        if term == "bodies_off":
            tracked, named = as_list(self._command["body_names"]), params.get("body_names")
            own["bodies"] = [name for name in tracked if named is None or name in named]
        return term, own

    def assumed_terminations(self) -> list[Tree]:
        self._draft.assume("terminations", f"Nothing ends an episode in training. Here, as in BeyondMimic, {ENDS}.")
        return msgspec.to_builtins(usual_terminations())

    def finish(self) -> None:
        """Call it after the events and the terms are read."""
        self._read_starts()
        if self._copied:
            names = ", ".join(dict.fromkeys(self._copied))
            self._draft.notes.append(
                f"These are the project's own, and are taken to work as BeyondMimic's do: {names}."
            )

    def _read_starts(self) -> None:
        """The command places the robot after every event has, so it alone counts."""
        command, scene = self._command, self._env["scene"]
        robot = scene.get("robot") or scene["entities"]["robot"]
        articulation, reason = robot.get("articulation") or robot, "The motion's command places the robot."
        ignore(reason, robot["init_state"], "pos", "rot")
        for _, event in terms_in(self._env.get("events")):
            if standard_name(event["func"]).startswith("reset_"):
                ignore(reason, event)
        reset = {key: dict((command.get(f"{key}_range") or {}).items()) for key in ("pose", "velocity")}
        factor = articulation.get("soft_joint_pos_limit_factor", 1.0)
        self._draft.put(reset={**reset, "joint_offset": command["joint_position_range"], "joint_limit_factor": factor})
