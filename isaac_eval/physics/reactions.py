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
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


class ReactionSensors(NamedTuple):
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
    return min(max(round(WINDOW / model.opt.timestep), 1), substeps)


def reader(sensors: ReactionSensors, bind: Callable[[str], np.ndarray]) -> Callable[[], np.ndarray]:
    """A function that gives (num_envs, 6 * sensors), from the live batched `mjData` fields that `bind` hands out."""
    qacc, qacc_smooth, cdof = bind("qacc_warmstart"), bind("qacc_smooth"), bind("cdof")
    positions, frames, centres = bind("site_xpos"), bind("site_xmat"), bind("subtree_com")

    def read() -> np.ndarray:
        motion = (sensors.moved_by * (qacc - qacc_smooth)[:, None]) @ cdof
        angular, arm = motion[..., :3], positions.take(sensors.sites, 1) - centres.take(sensors.roots, 1)
        motion[..., 3:] += angular[..., _NEXT] * arm[..., _LAST] - angular[..., _LAST] * arm[..., _NEXT]
        linear_first = motion.reshape(len(motion), -1, 2, 3)[:, :, ::-1].copy()
        local = linear_first @ frames.take(sensors.sites, 1).reshape(len(motion), -1, 3, 3)
        return (local * sensors.inertia).reshape(len(motion), -1)

    return read
