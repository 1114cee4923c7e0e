"""The shapes of one env of a USD stage, each in the frame of the rigid body that carries it."""

from __future__ import annotations

import dataclasses
import re
from typing import Any, Mapping, Sequence

import numpy as np
from pxr import Usd, UsdGeom, UsdPhysics, UsdShade

from isaac_eval.scene.shapes import FIXED, Scene, Shape
from isaac_eval.scene.transforms import moved, turn

_TO_AXIS = {"X": turn("y", np.pi / 2), "Y": turn("x", np.pi / 2), "Z": np.eye(4)}
_COLOUR_INPUTS = ("diffuseColor", "diffuse_color_constant")  # UsdPreviewSurface's and OmniPBR's
_MARKER_SIZE = (0.03, 0.0, 0.0)


def read_scene(stage: Usd.Stage, env_path: str, assets: Mapping[str, tuple[str, Sequence[str]]]) -> Scene:
    """The shapes of the first env's bodies.

    `assets` has, in the order of the poses, each one's prim path (a pattern over all envs) and its bodies' names.
    """
    env = stage.GetPrimAtPath(env_path)
    prims = list(Usd.PrimRange(env, Usd.TraverseInstanceProxies()))
    bodies: list[str] = []
    index_of = {}
    for label, (pattern, names) in assets.items():
        inside = re.compile(pattern.replace("{ENV_REGEX_NS}", env_path) + "(/.*)?")
        for prim in prims:
            if _is_body(prim) and prim.GetName() in names and inside.fullmatch(str(prim.GetPath())):
                index_of[prim.GetPath()] = len(bodies) + list(names).index(prim.GetName())
        bodies += [f"{label}/{name}" for name in names]

    cache = UsdGeom.XformCache()
    shown: dict[int, list[Shape]] = {}
    hidden: dict[int, list[Shape]] = {}
    for prim in prims:
        shape = _shape(prim)
        carrier = prim
        while shape and carrier != env and not _is_body(carrier):
            carrier = carrier.GetParent()
        if shape is None or (carrier != env and carrier.GetPath() not in index_of):
            continue
        # A pose has no scale, so that of the body stays with its shapes.
        frame = cache.GetLocalToWorldTransform(carrier).RemoveScaleShear()
        placement = np.array(cache.GetLocalToWorldTransform(prim) * frame.GetInverse()).T
        body = index_of.get(carrier.GetPath(), FIXED)
        shape = dataclasses.replace(moved(shape, placement), body=body, rgba=_colour(prim, shape.rgba))
        (shown if _is_shown(prim) else hidden).setdefault(body, []).append(shape)
    hidden.pop(FIXED, None)
    # Collision shapes stand in where a body shows no other.
    shapes = [shape for own in {**hidden, **shown}.values() for shape in own]
    return Scene(tuple(bodies), tuple(shapes or (Shape("sphere", body, _MARKER_SIZE) for body in range(len(bodies)))))


def _is_body(prim: Usd.Prim) -> bool:
    return prim.HasAPI(UsdPhysics.RigidBodyAPI)


def _is_shown(prim: Usd.Prim) -> bool:
    imageable = UsdGeom.Imageable(prim)
    return imageable.ComputeVisibility() != "invisible" and imageable.ComputePurpose() in ("default", "render")


def _shape(prim: Usd.Prim) -> Shape | None:
    def value(name: str) -> Any:
        return prim.GetAttribute(name).Get()

    kind = prim.GetTypeName().lower()
    if kind == "cube":
        return Shape("box", 0, (value("size") / 2,) * 3)
    if kind == "sphere":
        return Shape("sphere", 0, (value("radius"), 0.0, 0.0))
    if kind in ("capsule", "cylinder"):
        return moved(Shape(kind, 0, (value("radius"), value("height") / 2, 0.0)), _TO_AXIS[value("axis")])
    if kind != "mesh" or not value("points") or not value("faceVertexCounts"):
        return None
    faces = _triangles(np.array(value("faceVertexCounts")), np.array(value("faceVertexIndices"), np.int32))
    faces = faces[:, ::-1].copy() if value("orientation") == "leftHanded" else faces
    return Shape("mesh", 0, vertices=np.array(value("points")), faces=faces)


def _triangles(counts: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Each polygon as a fan around its first corner."""
    fans = np.maximum(counts - 2, 0)
    first = np.repeat(np.cumsum(counts) - counts, fans)
    within = np.arange(fans.sum()) - np.repeat(np.cumsum(fans) - fans, fans)
    return corners[np.stack([first, first + within + 1, first + within + 2], axis=1)]


def _colour(prim: Usd.Prim, default: tuple[float, ...]) -> tuple[float, ...]:
    material = UsdShade.MaterialBindingAPI(prim).ComputeBoundMaterial()[0]
    shaders = Usd.PrimRange(material.GetPrim(), Usd.TraverseInstanceProxies()) if material else ()
    colours = [shader.GetAttribute(f"inputs:{name}").Get() for shader in shaders for name in _COLOUR_INPUTS]
    colours += list(UsdGeom.Gprim(prim).GetDisplayColorAttr().Get() or ())[:1]
    return next(((*map(float, colour), 1.0) for colour in colours if colour is not None), default)
