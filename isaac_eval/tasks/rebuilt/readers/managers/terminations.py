"""The terminations of an Isaac Lab or mjlab task: what ends an episode as a fall."""

from __future__ import annotations

import math

from isaac_eval.tasks.rebuilt.readers.ledger import ignore, whole
from isaac_eval.tasks.rebuilt.readers.managers.reader import Managers
from isaac_eval.tasks.rebuilt.readers.saved_terms import is_of_robot, standard_name, terms_in, tilt_termination
from isaac_eval.trees import Tree

_FALLEN = 1.2  # radians of tilt


def read_terminations(managers: Managers) -> None:
    """Reads them, or assumes some if the run has none. Call it last, since it completes the motion and the source."""
    draft, motion = managers.draft, managers.motion
    terminations = []
    for name, saved in terms_in(managers.env.get("terminations")):
        function, params = standard_name(saved["func"]), saved.get("params") or {}
        if saved.get("time_out") or function == "nan_detection":
            ignore("It ends an episode without a fall.", saved)
            continue
        if managers.source.has("termination", saved["func"]):
            function = ""
        if not is_of_robot(params):
            is_taken = managers.runs_from_source("termination", saved["func"], params)
            term, params = saved["func"] if is_taken else f"{saved['func']}_modified", whole(params)
        elif motion and (found := motion.termination(saved["func"], params)):
            term, params = found
        elif function == "bad_orientation":
            term, params = "tilt", {"limit": params["limit_angle"]}
        elif function == "root_height_below_minimum":
            term, params = "low_base", {"height": params["minimum_height"]}
        elif found := managers.read_sensor(function, params):
            term, params = found
        else:
            managers.runs_from_source("termination", saved["func"], params)
            term, params = saved["func"], whole(params)
        if term not in ("contact", "bodies_off") or params["bodies"]:
            terminations.append({"name": name, "term": term, "params": params})
    if motion:
        terminations = terminations or motion.assumed_terminations()
        motion.finish()
    elif not terminations and _starts_tilted(draft.get("reset") or {}):
        draft.assume(
            "terminations",
            "Nothing ends an episode in training, and robots may start lying down. So only a robot that does not "
            "get up, or that collapses later, counts as fallen.",
        )
    elif not terminations:
        terminations = [tilt_termination(_FALLEN)]
        draft.assume(
            "terminations", f"Nothing ends an episode in training, so a tilt of {_FALLEN} rad counts as a fall."
        )
    draft.put(terminations=terminations)
    managers.source.finish()


def _starts_tilted(reset: Tree) -> bool:
    """Whether a robot can be tilted as far as a fallen one when its episode starts."""
    pose = reset.get("pose") or {}
    roll, pitch = (min(max(map(abs, pose.get(axis, (0,)))), math.pi / 2) for axis in ("roll", "pitch"))
    return math.cos(roll) * math.cos(pitch) < math.cos(_FALLEN)


def contact_substeps(env: Tree, sensor: Tree) -> Tree:
    """The parameter of a termination by contact whose sensor does not remember a whole control step."""
    if "history_length" not in sensor:
        return {}
    steps = max(sensor["history_length"], 1)
    return {"substeps": steps} if steps < env["decimation"] else {}
