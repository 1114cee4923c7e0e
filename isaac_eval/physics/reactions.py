"""Force sensors that read as Isaac Gym's do, which MuJoCo's do not.

One gives the net force and torque that contacts and joint limits cause on its site's body as a step ends: the
body's mass and inertia, times the part of its acceleration that is due to constraints, in the site's frame. A model
lists the sites in `<custom><tuple name="reaction_sensors">`, each at its body's centre of mass.
"""

from __future__ import annotations

from typing import Callable, NamedTuple

import mujoco
import numpy as np

WINDOW = 0.0083  # seconds over which a reading is averaged: one substep of PhysX
_CYCLES = ((0, 1, 2), (1, 2, 0), (2, 0, 1))


class ReactionSensors(NamedTuple):
    """What a model's reaction sensors need of it, as arrays."""

    sites: np.ndarray  # (sensors,)
    roots: np.ndarray  # (sensors,): the body at whose subtree's centre of mass MuJoCo gives the site's motion
    moved_by: np.ndarray  # (sensors, nv): 1 for each degree of freedom between the site and the world
    inertia: np.ndarray  # (sensors, 2, 3): the mass three times, and the moments about the site's axes


def reaction_sensors(model: mujoco.MjModel) -> ReactionSensors:
    listed = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TUPLE, "reaction_sensors") >= 0
    sites = np.array(model.tuple("reaction_sensors").objid if listed else [], dtype=np.int32)
    bodies = model.site_bodyid[sites]
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    moved_by, inertia = np.zeros((len(sites), model.nv)), np.zeros((len(sites), 2, 3))
    for sensor, (site, body) in enumerate(zip(sites, bodies)):
        turn = data.site_xmat[site].reshape(3, 3).T @ data.ximat[body].reshape(3, 3)
        inertia[sensor] = np.full(3, model.body_mass[body]), turn**2 @ model.body_inertia[body]
        while body:
            moved_by[sensor, model.dof_bodyid == body] = 1
            body = model.body_parentid[body]
    return ReactionSensors(sites, model.body_rootid[bodies], moved_by, inertia)


def window_steps(model: mujoco.MjModel, substeps: int) -> int:
    """How many of a control step's last substeps a reading is taken over."""
    return min(max(round(WINDOW / model.opt.timestep), 1), substeps)


def reader(sensors: ReactionSensors, bind: Callable[[str], np.ndarray]) -> Callable[[], np.ndarray]:
    """A function that fills one (num_envs, 6 * sensors) buffer from the live `mjData` fields that `bind` hands out."""
    qacc, qacc_smooth, cdof = bind("qacc_warmstart"), bind("qacc_smooth"), bind("cdof")
    positions, frames, centres = bind("site_xpos"), bind("site_xmat"), bind("subtree_com")
    rows = (len(qacc), len(sensors.sites))
    constrained, own = np.empty_like(qacc), np.empty((*rows, qacc.shape[1]))
    motion, local, frame, arm, centre = (np.empty((*rows, size)) for size in (6, 6, 9, 3, 3))
    angular, linear, arms = (list(np.moveaxis(part, 2, 0)) for part in (motion[..., :3], motion[..., 3:], arm))
    product = np.empty(rows)
    linear_first = motion.reshape(*rows, 2, 3)[:, :, ::-1]
    readings = local.reshape(len(qacc), -1)

    def read() -> np.ndarray:
        np.subtract(qacc, qacc_smooth, out=constrained)
        np.matmul(np.multiply(sensors.moved_by, constrained[:, None], out=own), cdof, out=motion)
        # "clip" spares `take` a copy.
        np.subtract(positions.take(sensors.sites, 1, arm, "clip"), centres.take(sensors.roots, 1, centre, "clip"), arm)
        for axis, one, other in _CYCLES:  # linear += angular x arm
            linear[axis] += np.multiply(angular[one], arms[other], out=product)
            linear[axis] -= np.multiply(angular[other], arms[one], out=product)
        frames.take(sensors.sites, 1, frame, "clip")
        np.matmul(linear_first, frame.reshape(*rows, 3, 3), out=local.reshape(*rows, 2, 3))
        return np.multiply(readings, sensors.inertia.ravel(), out=readings)

    return read
