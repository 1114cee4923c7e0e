"""Where one env's actors, bodies, shapes and joints, in Isaac Gym's order, lie in the MuJoCo model."""

from __future__ import annotations

from typing import Callable, NamedTuple, Sequence

import mujoco
import numpy as np

from isaac_eval.gym_api.assets.asset import Asset
from isaac_eval.gym_api.sim.actors import Actor


class Layout(NamedTuple):
    """Indices into the model. Each array goes actor by actor."""

    roots: np.ndarray  # each actor's first body
    bodies: np.ndarray
    geoms: np.ndarray
    joints: np.ndarray
    dof_qpos: np.ndarray
    dof_qvel: np.ndarray
    dof_actors: np.ndarray  # the actor that each degree of freedom belongs to
    resting_poses: np.ndarray  # (2, dofs): the joints as near to zero as their limits allow, and in mid-range


def prefix(actor: int) -> str:
    """What starts the model's names for all that belongs to an actor."""
    return f"{actor}/"


def body_name(actor: int, name: str) -> str:
    """A body's name in the model."""
    return prefix(actor) + name


def make_layout(model: mujoco.MjModel, actors: Sequence[Actor]) -> Layout:
    def ids(find: Callable, names: Callable[[Asset], list[str]]) -> np.ndarray:
        found = [find(prefix(index) + name).id for index, actor in enumerate(actors) for name in names(actor.asset)]
        return np.array(found, int)

    bodies, joints = ids(model.body, lambda asset: asset.body_names), ids(model.joint, lambda asset: asset.dof_names)
    dofs = np.concatenate([actor.properties.dofs for actor in actors])
    lower, upper = (np.where(dofs["hasLimits"], dofs[end], 0.0).clip(-np.pi, np.pi) for end in ("lower", "upper"))
    return Layout(
        roots=ids(model.body, lambda asset: asset.body_names[:1]),
        bodies=bodies,
        geoms=np.array([geom for body in bodies for geom in np.flatnonzero(model.geom_bodyid == body)], int),
        joints=joints,
        dof_qpos=model.jnt_qposadr[joints].astype(int),
        dof_qvel=model.jnt_dofadr[joints].astype(int),
        dof_actors=np.repeat(np.arange(len(actors)), [len(actor.properties.dofs) for actor in actors]),
        resting_poses=np.stack([np.clip(0.0, lower, upper), (lower + upper) / 2]),
    )
