"""The envs of a simulation and their actors, as the task describes them."""

from __future__ import annotations

import copy
from dataclasses import dataclass, field
from typing import Any, Callable, Sequence

import numpy as np

from isaac_eval.gym_api.assets.asset import Asset
from isaac_eval.gym_api.values.enums import IndexDomain
from isaac_eval.gym_api.values.properties import RigidShapeProperties, TendonProperties
from isaac_eval.gym_api.values.vectors import DofState, Transform


@dataclass(frozen=True, eq=False)
class Properties:
    """All that can be set for one actor. A change makes a new one, so that actors and snapshots can share the parts."""

    dofs: np.ndarray
    bodies: np.ndarray
    shapes: Sequence[RigidShapeProperties]
    tendons: Sequence[TendonProperties]
    scale: float = 1.0

    def key(self) -> tuple[object, ...]:
        """Equal for two that give the same model."""
        tendons = tuple((tendon.stiffness, tendon.damping) for tendon in self.tendons)
        frictions = tuple(shape.friction for shape in self.shapes)
        return self.dofs.tobytes(), self.bodies.tobytes(), frictions, tendons, self.scale


class Actor:
    """An asset in an env."""

    def __init__(self, asset: Asset, pose: Transform, name: str, group: int, filter: int) -> None:
        self.asset, self.pose, self.name, self.group = asset, copy.deepcopy(pose), name, group
        self.sensors = tuple(asset.sensors)
        shapes = [copy.copy(shape) for shape in asset.shapes]
        for shape in shapes if filter != -1 else ():
            shape.filter = filter
        self.properties = Properties(asset.dofs, asset.bodies, shapes, asset.tendons)
        # What the task sets before the simulation is prepared:
        self.start = np.zeros(len(asset.dofs), DofState.dtype)
        self.targets = np.zeros(len(asset.dofs), DofState.dtype)

    def structure(self) -> dict[str, object]:
        """What has to be the same in every env, and for good, since all share one MuJoCo model."""
        options = self.asset.options
        return {
            "assets": self.asset.robot.full_digest,
            "asset options": (
                options.fix_base_link,
                (options.linear_damping, options.angular_damping),
                (options.max_linear_velocity, options.max_angular_velocity),
            ),
            "force sensors": self.sensors,
            "collision filters": [shape.filter for shape in self.properties.shapes],
            "velocity limits": self.properties.dofs["velocity"].tolist(),
            "flags of rigid bodies": self.properties.bodies["flags"].tolist(),
        }


Count = Callable[[Actor], int]


def count_actors(actor: Actor) -> int:
    return 1


def count_bodies(actor: Actor) -> int:
    return len(actor.asset.body_names)


def count_dofs(actor: Actor) -> int:
    return len(actor.asset.dof_names)


def count_sensors(actor: Actor) -> int:
    return len(actor.sensors)


@dataclass(eq=False)
class Env:
    """What `create_env` gives. The tensors hold positions from its origin."""

    sim: Any  # its Sim, since most calls take only the env
    index: int
    origin: np.ndarray
    actors: list[Actor] = field(default_factory=list)

    def total(self, count: Count) -> int:
        return sum(map(count, self.actors))

    def first_index(self, actor: int, count: Count, domain: int = IndexDomain.DOMAIN_ENV) -> int:
        """The index of an actor's first body, say: within the actor, the env or the simulation."""
        if domain == IndexDomain.DOMAIN_ACTOR:
            return 0
        before = self.index * self.sim.envs[0].total(count) if domain == IndexDomain.DOMAIN_SIM else 0
        return before + sum(map(count, self.actors[:actor]))

    def owner(self, handle: int, count: Count) -> tuple[int, int]:
        """The actor that has a body's or a joint's handle, and its index there."""
        for actor, size in enumerate(map(count, self.actors)):
            if 0 <= handle < size:
                return actor, handle
            handle -= size
        raise IndexError("The env has nothing with this handle.")

    def meets(self, one: int, other: int) -> bool:
        """Whether the groups of two actors let them collide."""
        groups = self.actors[one].group, self.actors[other].group
        return groups[0] == groups[1] or -1 in groups
