"""How much room MuJoCo Warp gets for contacts and constraints. It drops whatever does not fit, so the room can grow."""

from __future__ import annotations

import math
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco_warp import OverflowType as Overflow

from isaac_eval.errors import UsageError

SPARE_CONTACTS = 8
MOST_ROOM = 65_536  # of any kind, for each env

# A solver that stops at its limit has lost nothing. A geom that touches 50 of a terrain's triangles at once keeps the
# first 50, as it does on the CPU.
LOSSES = Overflow.ALL & ~(Overflow.ITERATIONS | Overflow.LS_ITERATIONS | Overflow.HFIELD)
_CONTACTS = Overflow.BROADPHASE | Overflow.NARROWPHASE
_CONSTRAINTS = Overflow.NEFC | Overflow.NJMAX_NNZ
BEYOND_REPAIR = LOSSES & ~(_CONTACTS | _CONSTRAINTS | Overflow.CCD | Overflow.CONTACT_MATCH)


class Room(NamedTuple):
    """The sizes of Warp's buffers, for each env. All envs pool their contacts and their convex pairs."""

    contacts: int  # `nconmax`
    constraints: int  # `njmax`
    convex_pairs: int  # `nccdmax`: pairs of any one kind that overlap, each with 5 kB of scratch
    sensed_contacts: int  # `contact_sensor_maxmatch`

    def grown(self, overflow: Overflow, contacts: float, constraints: int) -> Room:
        """With at least twice the room where it ran out. The counts are the most that were seen for each env."""

        def enough(room: int, kinds: Overflow, seen: float = 0) -> int:
            # A power of two, since Warp compiles a kernel for each number of constraints.
            return 2 ** math.ceil(math.log2(2 * max(room, seen, 1))) if overflow & kinds else room

        room = Room(
            enough(self.contacts, _CONTACTS, contacts),
            enough(self.constraints, _CONSTRAINTS, constraints),
            enough(self.convex_pairs, Overflow.CCD),
            enough(self.sensed_contacts, Overflow.CONTACT_MATCH),
        )
        if overflow & BEYOND_REPAIR or max(room) > MOST_ROOM:
            kinds = ", ".join(str(kind.name) for kind in Overflow if kind and overflow & kind == kind)
            raise UsageError(
                f"MuJoCo Warp loses contacts of this model ({kinds} overflow), and cannot be given more room. "
                "Use eval.device=cpu, or sim_device=cpu to train, or give the model simpler collision shapes."
            )
        return room


def capacity(model: mujoco.MjModel) -> tuple[int, int]:
    """Contacts and constraint rows to start with: every moving geom flat on the ground, and every joint at a limit.

    A model raises them with `<size nconmax="..." njmax="..."/>`.
    """
    kinds = mujoco.mjtGeom
    on_a_plane = {int(kinds.mjGEOM_SPHERE): 1, int(kinds.mjGEOM_ELLIPSOID): 1, int(kinds.mjGEOM_CAPSULE): 2}
    points = {} if model.nhfield else on_a_plane
    contacts = sum(points.get(int(kind), 4) for kind in _moving_geom_types(model)) + 4 * model.npair + SPARE_CONTACTS
    contacts = max(contacts, model.nconmax)
    dimensions = int(max([3, *model.geom_condim, *model.pair_dim]))
    others = model.jnt_limited.sum() + np.count_nonzero(model.dof_frictionloss) + 2 * model.ntendon + 6 * model.neq
    return contacts, max(int(2 * (dimensions - 1) * contacts + others), model.njmax)


def convex_pairs(model: mujoco.MjModel) -> int:
    """Convex pairs to start with: every geom on a terrain. The types of geom take turns on the same scratch."""
    return int(np.bincount(_moving_geom_types(model), minlength=1).max()) or 1


def _moving_geom_types(model: mujoco.MjModel) -> np.ndarray:
    collides = (model.geom_contype | model.geom_conaffinity) != 0
    return model.geom_type[collides & (model.body_weldid[model.geom_bodyid] != 0)]
