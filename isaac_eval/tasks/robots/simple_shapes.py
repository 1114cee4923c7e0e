"""Shapes in place of meshes that are absent, from each body's inertia and from where its joints are."""

from __future__ import annotations

import mujoco
import numpy as np

from isaac_eval.scene.shapes import FIRST_HIDDEN_GROUP
from isaac_eval.tasks.robots.source import RobotSource

SIMPLE_SHAPE = "simple shape of "  # starts the name of each that collides
_LIGHT, _DARK = (0.82, 0.84, 0.87, 1.0), (0.25, 0.28, 0.33, 1.0)
_LEAST_SIZE = 0.005  # m
_FEW_LINKS = 10  # a body with more on fixed joints has limbs among them, which widen its inertia
_LEAST_DENSITY = 300  # kg/m^3: a small link often has a placeholder for an inertia, which would make it huge


def add_simple_shapes(source: RobotSource, model: mujoco.MjModel) -> None:
    """Gives each body that lost a mesh something to be drawn as, and a capsule if nothing else of it collides.

    `model` is the source's spec, compiled.
    """
    for body in source.spec.bodies[1:]:
        own = model.body(body.name)
        solids = [geom for geom in body.geoms if geom.contype or geom.conaffinity]
        is_seen = any(geom.group < FIRST_HIDDEN_GROUP for geom in body.geoms)
        lost_its_looks = body.name in source.unseen or (body.name in source.intangible and not is_seen)
        if own.mass[0] <= 0:
            continue
        # Half the sides of the box that has this inertia.
        sides = np.sqrt(np.maximum(1.5 * (own.inertia.sum() - 2 * own.inertia) / own.mass[0], _LEAST_SIZE**2))
        sides *= min(1.0, np.cbrt(own.mass[0] / (8 * sides.prod() * _LEAST_DENSITY)))
        if lost_its_looks or not is_seen:
            for geom in solids:
                geom.group, geom.rgba, geom.material = 0, _DARK if own.id > 1 else _LIGHT, ""
        if lost_its_looks:
            _add_looks(source, body, model, sides, solids)
        if body.name in source.intangible and not solids:
            axis = np.zeros(3)
            mujoco.mju_rotVecQuat(axis, np.eye(3)[sides.argmax()], own.iquat)
            half = max(sides.max() - sides.min(), _LEAST_SIZE) * axis
            shape = _capsule(body, own.ipos - half, own.ipos + half, sides.min(), collides=True)
            shape.name = SIMPLE_SHAPE + body.name


def _add_looks(
    source: RobotSource, body: mujoco.MjsBody, model: mujoco.MjModel, sides: np.ndarray, solids: list[mujoco.MjsGeom]
) -> None:
    own, radius = model.body(body.name), float(np.clip(0.7 * sides.min(), 0.012, 0.04))
    studs = np.array([geom.pos for geom in solids if geom.size.max() <= 2 * _LEAST_SIZE])
    is_incomplete = body.name in source.intangible  # its solids, if it has any, are only a part of it
    links = [frame.offset[:3, 3] for frame in source.fused_links.values() if is_incomplete and frame.body == body.name]
    if len(studs) == len(solids) > 2:  # the corners of a sole
        half = np.maximum(np.ptp(studs, axis=0) / 2 + _LEAST_SIZE, 3 * _LEAST_SIZE)
        middle = (studs.min(axis=0) + studs.max(axis=0)) / 2
        middle[2] = studs[:, 2].min() - _LEAST_SIZE + half[2]
        body.add_geom(type=mujoco.mjtGeom.mjGEOM_BOX, size=half, pos=middle, rgba=_DARK, **_UNFELT)
    elif len(studs) == len(solids) or is_incomplete:
        kind, size = mujoco.mjtGeom.mjGEOM_ELLIPSOID, 1.1 * sides
        if len(links) > _FEW_LINKS:
            size[size < size.max()] *= 0.65
        body.add_geom(type=kind, size=size, pos=own.ipos, quat=own.iquat, rgba=_LIGHT, **_UNFELT)
    for child in body.bodies:
        end = model.body(child.name).pos
        if (child.joints or own.id == 1) and np.linalg.norm(end) > 2 * _LEAST_SIZE:
            _capsule(body, np.zeros(3), end, radius, collides=False)
    _join(links, body, radius)
    top = max(links, key=lambda link: link[2], default=own.ipos)
    if top[2] > own.ipos[2] + sides.max():  # a camera or a lidar high above the rest is in a head
        size = 1.7 * radius * np.array((1, 0.9, 1.15))
        body.add_geom(
            type=mujoco.mjtGeom.mjGEOM_ELLIPSOID, size=size, pos=top - (0, 0, radius / 2), rgba=_DARK, **_UNFELT
        )


def _join(links: list[np.ndarray], body: mujoco.MjsBody, radius: float) -> None:
    """Draws a rod from each link on a fixed joint to the nearest before it, as for a humanoid's rigid arms."""
    joined = [np.zeros(3)]
    for link in links:
        gaps = np.linalg.norm(np.subtract(joined, link), axis=1)
        if gaps.min() > 2 * _LEAST_SIZE:
            _capsule(body, joined[gaps.argmin()], link, 0.8 * radius, collides=False)
            joined.append(link)


_UNFELT = {"contype": 0, "conaffinity": 0, "group": 0, "density": 0, "material": ""}


def _capsule(body: mujoco.MjsBody, start: np.ndarray, end: np.ndarray, radius: float, collides: bool) -> mujoco.MjsGeom:
    settings = {**_UNFELT, "contype": 1, "group": FIRST_HIDDEN_GROUP} if collides else _UNFELT
    kind = mujoco.mjtGeom.mjGEOM_CAPSULE
    return body.add_geom(type=kind, fromto=[*start, *end], size=[radius, 0, 0], rgba=_LIGHT, **settings)
