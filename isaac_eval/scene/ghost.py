"""A see-through copy of a robot, which shows what it is asked to do."""

from __future__ import annotations

import dataclasses

from isaac_eval.scene.shapes import FIXED, Scene

GHOST_COLOUR = (0.1, 0.75, 0.38, 0.28)


def with_ghost(scene: Scene) -> Scene:
    """The scene with a ghost of each body. The ghost's poses follow the robot's."""
    count = len(scene.bodies)
    moving = (shape for shape in scene.shapes if shape.body != FIXED)
    shapes = (dataclasses.replace(shape, body=shape.body + count, rgba=GHOST_COLOUR) for shape in moving)
    bodies = (*scene.bodies, *(f"ghost_{name}" for name in scene.bodies))
    return dataclasses.replace(scene, bodies=bodies, shapes=(*scene.shapes, *shapes), ghost_bodies=count)
