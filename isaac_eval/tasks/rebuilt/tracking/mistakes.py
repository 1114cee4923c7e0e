"""The known mistakes of a tracking task: the anchor, a quaternion's order, the clip's rate and its order of joints."""

from __future__ import annotations

import math
import re
from typing import Iterator

from isaac_eval.tasks.rebuilt.model.build import RobotModel
from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract
from isaac_eval.tasks.rebuilt.tracking.layout import other_layouts
from isaac_eval.tasks.rebuilt.tracking.reference import Reference
from isaac_eval.trees import Tree, flatten

_USUAL_RATES = (30.0, 50.0, 60.0, 120.0)
_TORSO = re.compile("torso|chest|trunk")


def repairs(contract: TrackingContract, reference: Reference, built: RobotModel) -> Iterator[tuple[Tree, str]]:
    """Each change that undoes one, by dotted keys, with what speaks for it besides its episodes."""
    for keys, _ in other_layouts(reference.layout, built):
        fits = reference.misfit and reference.misfit.remedy == keys
        yield flatten(keys, "motion."), "the bodies in the motion's file agree with that" if fits else ""
    played, stated = contract.frames_per_step / contract.control_period, reference.file.fps
    for rate in dict.fromkeys(filter(None, (stated, *_USUAL_RATES))):
        if not math.isclose(rate, played, rel_tol=0.01):
            yield {"motion.fps": rate}, "the motion's file has that rate" if rate == stated else ""
    for body in (built.robot.base, *filter(_TORSO.search, built.robot.scene.bodies)):
        if body != reference.anchor:
            yield {"motion.anchor": body}, ""
