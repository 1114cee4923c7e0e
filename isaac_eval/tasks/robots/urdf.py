"""A URDF as a MuJoCo spec. MuJoCo's own importer stops at an absent mesh, at COLLADA and at an impossible inertia.

Links on fixed joints become part of their parent, as in Isaac Gym and Isaac Lab, unless the joint has `dont_collapse`.
"""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from isaac_eval.formats.meshes import MeshTooLarge, read_mesh
from isaac_eval.formats.urdf import Geometry, Joint, Urdf, mesh_places, parse_urdf
from isaac_eval.scene.shapes import FIRST_HIDDEN_GROUP
from isaac_eval.scene.transforms import to_wxyz
from isaac_eval.tasks.robots import limits
from isaac_eval.tasks.robots.source import Frame, RobotSource

_LEAST_MASS, _LEAST_INERTIA = 1e-3, 1e-7  # of a body that moves: kg, and kg m^2
_JOINTS = {"revolute": "HINGE", "continuous": "HINGE", "prismatic": "SLIDE"}
_SIZES = {"sphere": 1, "cylinder": 2, "capsule": 2, "box": 3}  # how many each solid has
_PLAY = 1e-4  # rad or m each way in a locked joint, since MuJoCo takes no empty range
_PALE = (0.78, 0.8, 0.83, 1.0)


class _Mass(NamedTuple):
    kilograms: float
    centre: np.ndarray
    inertia: np.ndarray  # 3x3 about the centre, in the body's axes


def read_urdf(robot: Element, path: Path) -> RobotSource:
    """The robot in the <robot> element of the file at `path`. Raises ValueError for one that cannot be simulated."""
    limits.require_at_most(limits.MOST_LINKS, len(robot.findall("link")), "links")
    limits.require_at_most(limits.MOST_SHAPES, len(robot.findall("link/*/geometry/*")), "shapes")
    return _Reader(parse_urdf(robot), path).source


def _placed(transform: np.ndarray) -> dict[str, np.ndarray]:
    return {"pos": transform[:3, 3], "quat": to_wxyz(Rotation.from_matrix(transform[:3, :3]))}


def _tree(urdf: Urdf) -> tuple[str, dict[str, list[Joint]]]:
    """The root link, and the joints from each link to its children."""
    names, parents, joints_from = dict.fromkeys(urdf.links), {}, defaultdict(list)
    for joint in urdf.joints:
        if joint.parent == "world" and joint.kind in ("floating", "fixed"):
            names.pop("world", None)
        elif absent := [link for link in (joint.parent, joint.child) if link not in names]:
            raise ValueError(f"the joint {joint.name} names a link that is not there, {absent[0]}")
        elif joint.child in parents:
            raise ValueError(f"its links do not form one tree, since {joint.child} has two parents")
        else:
            parents[joint.child] = joint.parent
            joints_from[joint.parent].append(joint)
    roots = [name for name in names if name not in parents]
    if len(roots) != 1:
        raise ValueError(f"its links do not form one tree (without a parent: {', '.join(roots) or 'none'})")
    level, depth = roots, 0
    while level:
        depth += 1
        for name in level:
            names.pop(name, None)
        level = [joint.child for name in level for joint in joints_from[name]]
    if names:
        raise ValueError(f"its links do not form one tree, since no joints lead from {roots[0]} to {min(names)}")
    limits.require_at_most(limits.MOST_IN_A_CHAIN, depth, "links in one chain")
    return roots[0], joints_from


class _Reader:
    def __init__(self, urdf: Urdf, path: Path) -> None:
        self.source = RobotSource(mujoco.MjSpec())
        self.source.spec.compiler.degree = False
        self.source.spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
        self.source.spec.modelname = urdf.name
        self._folders = [*list(path.parents)[:5], path.parent / urdf.mesh_folder]
        self._links = urdf.links
        self._masses: dict[str, list[_Mass]] = defaultdict(list)
        self._moving: list[Joint] = []
        self._repaired: list[str] = []
        self._colliding = {_mesh_name(shape) for link in urdf.links.values() for shape in link.collisions}
        self._collision_faces = self._drawn_faces = 0
        root, self._joints_from = _tree(urdf)
        base = self.source.spec.worldbody.add_body(name=root)
        base.add_freejoint()
        self._add_body(base)
        self._add_mimics()
        if self._repaired:
            self.source.repairs.append(
                f"The inertia of {', '.join(self._repaired)} is absent or impossible, so the nearest possible is used."
            )
        if locked := [joint.name for joint in self._moving if joint.bounds and joint.bounds[0] == joint.bounds[1]]:
            self.source.repairs.append(f"Locked, since the lower and upper limits are the same: {', '.join(locked)}.")

    def _add_body(self, body: mujoco.MjsBody) -> None:
        self._add_link(body.name, body, np.eye(4), [])
        parts = self._masses[body.name]
        mass = sum(part.kilograms for part in parts)
        centre = sum((part.kilograms / mass * part.centre for part in parts), np.zeros(3))
        inertia = np.zeros((3, 3))
        for part in parts:
            arm = part.centre - centre
            inertia += part.inertia + part.kilograms * (arm @ arm * np.eye(3) - np.outer(arm, arm))
        stated, axes = np.linalg.eigh(inertia)
        moments = np.maximum(stated, _LEAST_INERTIA)
        moments[:2] += max(0.0, moments[2] * (1 + 1e-9) - moments[:2].sum()) / 2  # no moment exceeds the other two
        if body.joints and (mass == 0 or not np.allclose(moments, stated, rtol=1e-3, atol=_LEAST_INERTIA)):
            self._repaired.append(body.name)
        axes[:, 0] *= np.sign(np.linalg.det(axes))
        body.explicitinertial, body.mass, body.ipos, body.inertia = True, max(mass, _LEAST_MASS), centre, moments
        body.iquat = to_wxyz(Rotation.from_matrix(axes))

    def _add_link(self, name: str, body: mujoco.MjsBody, place: np.ndarray, merged: list[str]) -> None:
        """Adds a link and all below it. `merged` are the fixed joints that lead from the body to this link."""
        link = self._links[name]
        self.source.link_masses[name] = sum(inertial.kilograms for inertial in link.inertials)
        for origin, kilograms, tensor in link.inertials:
            frame = place @ origin
            if kilograms > 0:
                self._masses[body.name].append(_Mass(kilograms, frame[:3, 3], frame[:3, :3] @ tensor @ frame[:3, :3].T))
        for collides, shapes in ((True, link.collisions), (False, link.visuals)):
            for shape in shapes:
                self._add_geom(shape, collides, body, place @ shape.origin)
        owners = self.source.solid_links.setdefault(body.name, [])
        owners += [name] * (sum(geom.contype > 0 for geom in body.geoms) - len(owners))
        for joint in self._joints_from[name]:
            frame = place @ joint.origin
            if joint.kind == "fixed" and not joint.dont_collapse:
                self.source.fused_links[joint.child] = Frame(body.name, frame)
                self._add_link(joint.child, body, frame, [*merged, joint.name])
                continue
            own = body.add_body(name=joint.child, **_placed(frame))
            self.source.merged_joints[joint.child] = merged
            if joint.kind == "fixed":
                self.source.kept_joints[joint.child] = joint.name
            else:
                self._add_joint(joint, own)
            self._add_body(own)

    def _add_joint(self, joint: Joint, body: mujoco.MjsBody) -> None:
        name, kind = joint.name, joint.kind
        if kind not in _JOINTS:
            raise ValueError(f"the joint {name} is {kind}, and only fixed, {', '.join(_JOINTS)} ones can be simulated")
        added = body.add_joint(name=name, type=getattr(mujoco.mjtJoint, f"mjJNT_{_JOINTS[kind]}"), axis=joint.axis)
        if joint.bounds:
            lower, upper = joint.bounds
            if lower > upper:
                raise ValueError(f"the joint {name} has a lower limit of {lower:g}, above its upper of {upper:g}")
            added.range = (lower, upper) if lower < upper else (lower - _PLAY, upper + _PLAY)
        if joint.effort > 0:
            self.source.effort_limits[name] = joint.effort
        if joint.velocity > 0:
            self.source.velocity_limits[name] = joint.velocity
        self._moving.append(joint)

    def _add_mimics(self) -> None:
        for joint in self._moving:
            if not (mimic := joint.mimic):
                continue
            if not any(other.name == mimic.joint and other is not joint for other in self._moving):
                raise ValueError(f"the joint {joint.name} mimics {mimic.joint}, which is no other joint that moves")
            equality = self.source.spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=joint.name, name2=mimic.joint)
            equality.data[:5] = mimic.offset, mimic.multiplier, 0, 0, 0

    def _add_geom(self, shape: Geometry, collides: bool, body: mujoco.MjsBody, place: np.ndarray) -> None:
        is_mesh = shape.kind == "mesh"
        if is_mesh:
            if not self.source.spec.mesh(_mesh_name(shape)) and (problem := self._add_mesh(shape)):
                name = mesh_places(shape.filename, self._folders)[0].name if shape.filename else '""'
                self.source.absent_meshes[name] = problem
                self.source.lose_mesh(name, body.name, collides)
                return
        elif shape.kind not in _SIZES:
            raise ValueError(f"{body.name} has a {shape.kind}, which is no shape of a URDF")
        elif (least := shape.size[: _SIZES[shape.kind]].min()) <= 0:
            if least < 0 and collides:
                raise ValueError(f"{body.name} has a {shape.kind} of a negative size")
            return  # a placeholder
        body.add_geom(
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{shape.kind.upper()}"),
            size=np.zeros(3) if is_mesh else shape.size,
            meshname=_mesh_name(shape) if is_mesh else "",
            contype=int(collides),
            conaffinity=int(collides),
            group=FIRST_HIDDEN_GROUP if collides else 0,
            rgba=shape.rgba or _PALE,
            **_placed(place),
        )

    def _add_mesh(self, shape: Geometry) -> str:
        """Adds the shape's mesh to the spec, or else returns why it cannot be read."""
        if not shape.filename:
            return "its filename is empty"
        found = next(filter(self.source.look_for, mesh_places(shape.filename, self._folders)), None)
        if not found:
            return "not found"
        collides = _mesh_name(shape) in self._colliding
        most_faces = limits.MOST_FACES if collides else limits.MOST_DRAWN_FACES - self._drawn_faces
        try:
            vertices, faces = read_mesh(found, shape.size, most_faces)
        except (ValueError, OSError) as error:
            if collides and isinstance(error, MeshTooLarge):
                raise limits.large_mesh(found.name, error) from None
            return str(error)
        if len(vertices) < 4:
            return "it holds no solid"
        if collides:
            self._collision_faces += len(faces)
            limits.require_at_most(limits.MOST_FACES_IN_ALL, self._collision_faces, "faces in its collision meshes")
        else:
            self._drawn_faces += len(faces)
        added = self.source.spec.add_mesh(name=_mesh_name(shape), uservert=vertices.ravel(), userface=faces.ravel())
        added.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # which needs no closed surface
        return ""


def _mesh_name(shape: Geometry) -> str:
    return f"{shape.filename} {shape.size.tolist()}"
