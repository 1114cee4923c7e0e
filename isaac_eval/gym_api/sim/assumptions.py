"""A sentence for each way in which a simulation differs from what its task asked for, where that can change a score."""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from isaac_eval.errors import first_few
from isaac_eval.gym_api.sim.actors import Actor, Env
from isaac_eval.gym_api.sim.grounds import Plane, Terrain
from isaac_eval.gym_api.sim.properties import Tuning, is_driven
from isaac_eval.gym_api.sim.steadying import USUAL_ARMATURE
from isaac_eval.gym_api.sim.world import World

_FELT_OFFSET = 0.002  # m


def assumptions(world: World, envs: Sequence[Env], grounds: Sequence[Plane | Terrain]) -> tuple[str, ...]:
    """All of them, each once."""
    found = [*_of_steadying(world), *_of_contacts(world, envs, grounds), *world.physics.assumptions]
    for actor in world.actors:
        found += [*actor.asset.robot.assumptions(), *_of_an_actor(actor)]
    return tuple(dict.fromkeys(found))


def _of_steadying(world: World) -> Iterator[str]:
    names = np.array([name for actor in world.actors for name in actor.asset.dof_names])
    armature, is_known = world.armature(Tuning()), ~np.isnan(world.gains)
    if (measured := (armature > 0) & is_known).any():
        yield (
            f"The torques that the task computes would shake {first_few(names[measured])} at its step of "
            f"{1000 * world.params.dt:.3g} ms. They get the armature that keeps them stable, up to "
            f"{armature[measured].max():.2g} kg m^2."
        )
    if (guessed := (armature > 0) & ~is_known).any():
        yield (
            f"The gains of the task's torques on {first_few(names[guessed])} are not known, so an armature of up to "
            f"{USUAL_ARMATURE} kg m^2 is assumed to keep them stable."
        )


def _of_contacts(world: World, envs: Sequence[Env], grounds: Sequence[Plane | Terrain]) -> Iterator[str]:
    shapes = [shape for env in envs for actor in env.actors for shape in actor.properties.shapes]
    if pairs := [" with ".join(name.partition("/")[2] for name in pair) for pair in world.built.overlapping]:
        yield f"Parts whose collision shapes overlap at rest pass through each other: {first_few(pairs)}."
    if any(shape.restitution > 0 for shape in shapes) or any(ground.material.restitution > 0 for ground in grounds):
        yield "The task gives shapes or the ground a restitution, and here contacts do not bounce."
    if max([world.params.physx.rest_offset, *(shape.rest_offset for shape in shapes)]) > _FELT_OFFSET:
        yield "The task has a rest_offset, and here shapes rest on each other with no gap."
    if len({ground.material.friction for ground in grounds}) > 1:
        yield "The task's grounds differ in friction, and here all have that of its first terrain, or else plane."
    if any(world.built.model.geom_contype) and any(envs[0].meets(0, other) for other in range(1, len(world.actors))):
        yield "Two actors touch with the larger of the frictions that they have against the ground."
    if len(envs) > 1 and {actor.group for actor in envs[0].actors} & {-1, *(actor.group for actor in envs[1].actors)}:
        yield "The task lets actors of different envs collide, and here each env is a world of its own."
    for ground in grounds:
        if isinstance(ground, Terrain) and ground.had_walls:
            yield f"The upright faces of the task's terrain are ramps of one cell, {ground.cell.max():.2g} m wide."


def _of_an_actor(actor: Actor) -> Iterator[str]:
    asset, dofs, names = actor.asset, actor.properties.dofs, np.array(actor.asset.dof_names)
    if (rubbing := dofs["friction"] > 0).any():
        joints = first_few(names[rubbing])
        yield f"The friction of {joints} is taken as a torque in N m. In PhysX it grows with the load."
    if (sprung := (dofs["stiffness"] > 0) & ~is_driven(dofs)).any():
        yield f"The stiffness of {first_few(names[sprung])}, which follow no target, is taken as a spring towards zero."
    if balls := asset.ball_joints():
        yield f"The ball joints at {first_few(names[balls])} are three hinges each, with limits on the hinges' angles."
    if any(sensor.properties.enable_forward_dynamics_forces for sensor in actor.sensors):
        yield "A force sensor reads its body's mass times the acceleration that contacts and joint limits give it."
    if asset.robot.model.nmesh and (asset.options.vhacd_enabled or asset.options.convex_decomposition_from_submeshes):
        yield f"Each mesh of {asset.path.name} collides by its convex hull, where the task asks for convex parts."
    if asset.robot.model.tendon_limited.any():
        yield f"The limits of the tendons of {asset.path.name} are MuJoCo's, whatever their limit_stiffness."
    if not asset.options.enable_gyroscopic_forces:
        yield f"{asset.path.name} feels gyroscopic forces, which the task switches off."
