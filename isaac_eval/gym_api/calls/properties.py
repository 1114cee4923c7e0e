"""The calls that read and set an actor's properties. Each reads or takes a copy."""

from __future__ import annotations

import copy
import math
from typing import Sequence, Sized

import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.gym_api.assets.asset import Asset
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.sim.actors import Env
from isaac_eval.gym_api.values.properties import (
    BODY_PROPERTIES,
    DOF_PROPERTIES,
    RigidBodyProperties,
    RigidShapeProperties,
    TendonProperties,
)
from isaac_eval.gym_api.values.struct import number
from isaac_eval.gym_api.values.vectors import Mat33, Vec3

_NEVER_NEGATIVE = ("velocity", "effort", "stiffness", "damping", "friction", "armature")


def _check_count(given: Sized, own: Sized, what: str, asset: Asset) -> None:
    if len(given) != len(own):
        raise UsageError(f"The task sets the properties of {len(given)} {what}, and {asset.path.name} has {len(own)}.")


def _check_values(is_sound: np.ndarray | np.bool_, what: str, names: Sequence[str]) -> None:
    if not is_sound.all():
        raise UsageError(
            f"The task gives {names[int(is_sound.argmin())]} a {what} that is negative or no number. "
            "Correct that value, or the range that it is drawn from, in the task's config."
        )


def checked_shapes(shapes: Sequence[RigidShapeProperties], asset: Asset) -> list[RigidShapeProperties]:
    """A copy of these properties, if they suit the asset's shapes."""
    _check_count(shapes, asset.shapes, "shapes", asset)
    if any(not math.isfinite(shape.friction) for shape in shapes):
        raise UsageError(f"The task gives a shape of {asset.path.name} a friction that is no finite number.")
    return [copy.copy(shape) for shape in shapes]


def _matrix(columns: np.ndarray) -> Mat33:
    return Mat33(*(Vec3(*column) for column in columns.tolist()))


class PropertyCalls:
    """Part of the `Gym`."""

    def get_actor_dof_properties(self, env: Env, actor: int) -> np.ndarray:
        return env.actors[actor].properties.dofs.copy()

    def set_actor_dof_properties(self, env: Env, actor: int, props: np.ndarray) -> bool:
        asset = env.actors[actor].asset
        _check_count(props, asset.dofs, "DOFs", asset)
        for key in _NEVER_NEGATIVE:
            _check_values(props[key] >= 0, key, asset.dof_names)
        env.sim.set_properties(env, actor, dofs=np.array(props, DOF_PROPERTIES))
        return True

    def get_actor_rigid_shape_properties(self, env: Env, actor: int) -> list[RigidShapeProperties]:
        return [copy.copy(shape) for shape in env.actors[actor].properties.shapes]

    def set_actor_rigid_shape_properties(self, env: Env, actor: int, props: Sequence[RigidShapeProperties]) -> bool:
        env.sim.set_properties(env, actor, shapes=checked_shapes(props, env.actors[actor].asset))
        return True

    def get_actor_rigid_body_properties(self, env: Env, actor: int) -> list[RigidBodyProperties]:
        bodies = env.actors[actor].properties.bodies
        return [
            RigidBodyProperties(mass, Vec3(*com), _matrix(inertia), 1 / mass if mass else 0.0, _matrix(inverse), flags)
            for (mass, com, inertia, flags), inverse in zip(bodies.tolist(), np.linalg.pinv(bodies["inertia"]))
        ]

    def set_actor_rigid_body_properties(
        self, env: Env, actorHandle: int, props: Sequence[RigidBodyProperties], recomputeInertia: bool = False
    ) -> bool:
        """With `recomputeInertia`, the inertia of a body whose mass changes grows with that."""
        asset, before = env.actors[actorHandle].asset, env.actors[actorHandle].properties.bodies
        _check_count(props, before, "bodies", asset)
        rows = [
            (body.mass, list(body.com), [list(body.inertia.x), list(body.inertia.y), list(body.inertia.z)], body.flags)
            for body in props
        ]
        bodies = np.array(rows, BODY_PROPERTIES)
        _check_values(np.isfinite(bodies["mass"]) & (bodies["mass"] >= 0), "mass", asset.body_names)
        _check_values(np.isfinite(bodies["com"]).all(1), "centre of mass", asset.body_names)
        _check_values((bodies["inertia"].diagonal(0, 1, 2) >= 0).all(1), "moment of inertia", asset.body_names)
        if recomputeInertia:
            # From the asset's, so that not even its last digit depends on the masses that came before.
            changed = (bodies["mass"] != before["mass"]) & (asset.bodies["mass"] > 0)
            growth = (
                bodies["mass"][changed] / asset.bodies["mass"][changed] * self.get_actor_scale(env, actorHandle) ** 2
            )
            bodies["inertia"][changed] = asset.bodies["inertia"][changed] * growth[:, None, None]
        env.sim.set_properties(env, actorHandle, bodies=bodies)
        return True

    def get_actor_tendon_properties(self, env: Env, actor: int) -> list[TendonProperties]:
        return [copy.copy(tendon) for tendon in env.actors[actor].properties.tendons]

    def set_actor_tendon_properties(self, env: Env, actor: int, props: Sequence[TendonProperties]) -> bool:
        _check_count(props, env.actors[actor].asset.tendons, "tendons", env.actors[actor].asset)
        env.sim.set_properties(env, actor, tendons=[copy.copy(tendon) for tendon in props])
        return True

    def get_actor_scale(self, env: Env, actor: int) -> float:
        return env.actors[actor].properties.scale

    def set_actor_scale(self, env: Env, actor: int, scale: float) -> bool:
        """Changes the actor's size at the same density."""
        asset, properties, scale = env.actors[actor].asset, env.actors[actor].properties, number(scale)
        _check_values(np.array([0 < scale < math.inf]), "scale", [env.actors[actor].name])
        if scale != 1 and asset.robot.model.nmesh:
            raise unsupported(f"set_actor_scale on {asset.path.name}, an asset with collision meshes")
        bodies, growth = properties.bodies.copy(), scale / properties.scale
        for key, power in (("com", 1), ("mass", 3), ("inertia", 5)):
            bodies[key] *= growth**power
        env.sim.set_properties(env, actor, bodies=bodies, scale=scale)
        return True
