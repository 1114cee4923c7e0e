"""Puts a MuJoCo model on Warp's device, with the least change that makes Warp accept it."""

from __future__ import annotations

import copy
import warnings

import mujoco
import mujoco_warp as mjw
import warp as wp

from isaac_eval.errors import UsageError
from isaac_eval.physics.model import SCALED_FIELDS
from isaac_eval.physics.warp_buffers import BEYOND_REPAIR

_ONE_POINT = (
    "MuJoCo Warp cannot give the model's collision margins together with several contacts for a pair of shapes, so a "
    "mesh or a cylinder touches another shape at one point. Contacts with flat ground and terrain are not affected."
)


def put_model(model: mujoco.MjModel, copies: int) -> tuple[mjw.Model, tuple[str, ...]]:
    """Warp's model, with so many copies of what `model.scaled` changes, and a sentence for each change we made."""
    assumptions: tuple[str, ...] = ()
    try:
        try:
            on_device = _put(model, copies)
        except NotImplementedError as error:
            if "non-zero margin" not in str(error):
                raise
            # The margins stay, as they set the height at which feet stand. Two boxes still touch at several points.
            model, assumptions = copy.copy(model), (_ONE_POINT,)
            model.opt.disableflags |= int(mjw.DisableBit.MULTICCD | mjw.DisableBit.NATIVECCD)
            on_device = _put(model, copies)
    except (NotImplementedError, ValueError) as error:
        raise UsageError(
            f"MuJoCo Warp cannot run this model: {error} Change that, or use eval.device=cpu (sim_device=cpu to train)."
        ) from None
    # `batch_sizes` does not reach this one, though the solver reads it for each world.
    on_device.stat.meaninertia = wp.full(copies, float(model.stat.meaninertia), dtype=float)
    # We report the other overflows once. Warp would print a line for each env and substep.
    on_device.opt.warn_overflow = int(BEYOND_REPAIR)
    return on_device, assumptions


def _put(model: mujoco.MjModel, copies: int) -> mjw.Model:
    with warnings.catch_warnings():
        # That a capsule touches a mesh or a cylinder at one point is no more than a difference between the engines.
        warnings.filterwarnings("ignore", "MULTICCD is enabled")
        return mjw.put_model(model, batch_sizes=dict.fromkeys(SCALED_FIELDS, copies))
