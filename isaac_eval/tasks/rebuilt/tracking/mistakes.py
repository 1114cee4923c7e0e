"""The known mistakes of a tracking task: the anchor, a quaternion's order, the clip's rate and its order of joints."""

from __future__ import annotations

import math
import re
from typing import Iterator

import numpy as np

from isaac_eval.formats.motion import MotionFile
from isaac_eval.tasks.rebuilt.model.build import RobotModel
from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract
from isaac_eval.tasks.rebuilt.tracking.layout import other_layouts
from isaac_eval.tasks.rebuilt.tracking.reference import Reference
from isaac_eval.trees import Tree, flatten

_USUAL_RATES = (25.0, 30.0, 50.0, 60.0, 120.0)
_SAME_RATE = 0.05  # relative
_STILL = 1e-3  # rad for each frame
_TORSO = re.compile("torso|chest|trunk")


def repairs(contract: TrackingContract, reference: Reference, built: RobotModel) -> Iterator[tuple[Tree, str]]:
    """Each change that undoes one, by dotted keys, with what speaks for it besides its episodes."""
    for keys, _ in other_layouts(reference.layout, built):
        fits = reference.misfit and reference.misfit.remedy == keys
        yield flatten(keys, "motion."), "the bodies in the motion's file agree with that" if fits else ""
    played = contract.frames_per_step / contract.control_period
    for rate, evidence in _rates(reference.file).items():
        if not math.isclose(rate, played, rel_tol=_SAME_RATE):
            yield {"motion.fps": rate}, evidence
    for body in (built.robot.base, *filter(_TORSO.search, built.robot.scene.bodies)):
        if body != reference.anchor:
            yield {"motion.anchor": body}, ""


def _rates(motion: MotionFile) -> dict[float, str]:
    """The rates that the file may have. None is guessed where it tells, since a slower clip may only be easier."""
    rates = {motion.fps: "the motion's file has that rate"} if motion.fps else {}
    if motion.joint_velocity is not None:
        moves = np.gradient(motion.joint_position, axis=0)
        is_moving = np.abs(moves) > _STILL
        implied = float(np.median(motion.joint_velocity[is_moving] / moves[is_moving])) if is_moving.any() else 0.0
        if implied >= 1 and not math.isclose(implied, motion.fps or 0, rel_tol=_SAME_RATE):
            rates[float(round(implied))] = "the velocities in the motion's file fit that rate"
    return rates or dict.fromkeys(_USUAL_RATES, "")
