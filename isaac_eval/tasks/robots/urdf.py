"""A URDF as a MuJoCo spec. MuJoCo's own importer stops at an absent mesh, at COLLADA and at an impossible inertia.

Links on fixed joints become part of their parent, as in Isaac Gym and Isaac Lab, unless the joint has `dont_collapse`.
"""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple, cast
from xml.etree.ElementTree import Element, parse

import mujoco
import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

from isaac_eval.scene.shapes import FIRST_HIDDEN_GROUP
from isaac_eval.scene.transforms import matrix
from isaac_eval.tasks.robots.source import Frame, RobotSource

_LEAST_MASS, _LEAST_INERTIA = 1e-3, 1e-7  # of a body that moves: kg, and kg m^2
_JOINTS = {"revolute": "HINGE", "continuous": "HINGE", "prismatic": "SLIDE"}
_PALE = (0.78, 0.8, 0.83, 1.0)


class _Mass(NamedTuple):
    kilograms: float
    centre: np.ndarray
    inertia: np.ndarray  # 3x3 about the centre, in the body's axes


def read_urdf(robot: Element, path: Path) -> RobotSource:
    """Raises ValueError or LookupError for a file that is no sound URDF."""
    return _Reader(robot, path).source


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), dtype=float)


def _attributes(element: Element, tag: str) -> dict[str, str]:
    return next((child.attrib for child in element.findall(tag)), {})


def _origin(element: Element) -> np.ndarray:
    origin = _attributes(element, "origin")
    return matrix(
        _numbers(origin.get("xyz", "0 0 0")), Rotation.from_euler("xyz", _numbers(origin.get("rpy", "0 0 0")))
    )


def _placed(transform: np.ndarray) -> dict[str, np.ndarray]:
    return {"pos": transform[:3, 3], "quat": np.roll(Rotation.from_matrix(transform[:3, :3]).as_quat(), 1)}


def _collada_unit(path: Path) -> float:
    """In metres."""
    unit = parse(path).find("{*}asset/{*}unit")
    return 1.0 if unit is None else float(unit.get("meter", 1))


class _Reader:
    def __init__(self, robot: Element, path: Path) -> None:
        self.source = RobotSource(mujoco.MjSpec())
        self.source.spec.compiler.degree = False
        self.source.spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
        self.source.spec.modelname = robot.get("name", "robot")
        self._folders = [
            *list(path.parents)[:5],
            path.parent / _attributes(robot, "mujoco/compiler").get("meshdir", ""),
        ]
        self._links = {link.attrib["name"]: link for link in robot.findall("link")}
        self._colours = {each.get("name"): _attributes(each, "color").get("rgba") for each in robot.findall("material")}
        self._joints_from: dict[str, list[Element]] = defaultdict(list)
        self._masses: dict[str, list[_Mass]] = defaultdict(list)
        self._mimics: dict[str, dict[str, str]] = {}
        self._repaired: list[str] = []
        root = self._root(robot)
        base = self.source.spec.worldbody.add_body(name=root)
        base.add_freejoint()
        self._add_body(base)
        self._add_mimics()
        if self._repaired:
            self.source.repairs.append(
                f"The inertia of {', '.join(self._repaired)} is absent or impossible, so the nearest possible is used."
            )

    def _root(self, robot: Element) -> str:
        children = []
        for joint in robot.findall("joint"):
            parent, child = (_attributes(joint, end)["link"] for end in ("parent", "child"))
            if parent == "world" and joint.get("type") in ("floating", "fixed"):
                self._links.pop("world", None)
            elif parent not in self._links or child not in self._links:
                raise ValueError(f"the joint {joint.get('name')} names a link that is not there")
            else:
                self._joints_from[parent].append(joint)
                children.append(child)
        roots = [name for name in self._links if name not in children]
        if len(roots) != 1 or len(set(children)) < len(children):
            raise ValueError(f"its links do not form one tree (without a parent: {', '.join(roots) or 'none'})")
        return roots[0]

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
        body.iquat = np.roll(Rotation.from_matrix(axes).as_quat(), 1)

    def _add_link(self, name: str, body: mujoco.MjsBody, place: np.ndarray, merged: list[str]) -> None:
        """`merged` are the fixed joints that lead from the body to this link."""
        link = self._links[name]
        for inertial in link.findall("inertial"):
            frame, values = place @ _origin(inertial), _attributes(inertial, "inertia")
            tensor = np.array([[float(values.get(f"i{min(a, b)}{max(a, b)}", 0)) for b in "xyz"] for a in "xyz"])
            if (mass := float(_attributes(inertial, "mass").get("value", 0))) > 0:
                self._masses[body.name].append(_Mass(mass, frame[:3, 3], frame[:3, :3] @ tensor @ frame[:3, :3].T))
        for part in (*link.findall("collision"), *link.findall("visual")):
            for geometry in part.findall("geometry/*"):
                self._add_geom(geometry, part, body, place @ _origin(part))
        for joint in self._joints_from[name]:
            child, frame = _attributes(joint, "child")["link"], place @ _origin(joint)
            if joint.get("type") == "fixed" and joint.get("dont_collapse") != "true":
                self.source.fused_links[child] = Frame(body.name, frame)
                self._add_link(child, body, frame, [*merged, joint.get("name", child)])
                continue
            own = body.add_body(name=child, **_placed(frame))
            self.source.merged_joints[child] = merged
            if joint.get("type") == "fixed":
                self.source.kept_joints[child] = joint.get("name", child)
            else:
                self._add_joint(joint, own)
            self._add_body(own)

    def _add_joint(self, joint: Element, body: mujoco.MjsBody) -> None:
        name, kind, limit = joint.attrib["name"], joint.attrib["type"], _attributes(joint, "limit")
        if kind not in _JOINTS:
            raise ValueError(f"the joint {name} is {kind}, and only fixed, {', '.join(_JOINTS)} ones can be simulated")
        axis = _numbers(_attributes(joint, "axis").get("xyz", "1 0 0"))
        added = body.add_joint(name=name, type=getattr(mujoco.mjtJoint, f"mjJNT_{_JOINTS[kind]}"), axis=axis)
        bounds = [float(limit.get(end, 0)) for end in ("lower", "upper")]
        if kind != "continuous" and bounds[0] < bounds[1]:
            added.range = bounds
        for key, limits in (("effort", self.source.effort_limits), ("velocity", self.source.velocity_limits)):
            if float(limit.get(key, 0)) > 0:
                limits[name] = float(limit[key])
        if mimic := _attributes(joint, "mimic"):
            self._mimics[name] = mimic

    def _add_mimics(self) -> None:
        for name, mimic in self._mimics.items():
            equality = self.source.spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=mimic["joint"])
            equality.data[:5] = float(mimic.get("offset", 0)), float(mimic.get("multiplier", 1)), 0, 0, 0

    def _add_geom(self, geometry: Element, part: Element, body: mujoco.MjsBody, place: np.ndarray) -> None:
        values, collides, size, mesh = geometry.attrib, part.tag == "collision", np.zeros(3), ""
        if geometry.tag == "mesh":
            mesh = self._add_mesh(values["filename"], np.resize(_numbers(values.get("scale", "1")), 3))
            if not mesh:
                self.source.lose_mesh(Path(values["filename"]).name, body.name, collides)
                return
        elif geometry.tag == "box":
            size = _numbers(values["size"]) / 2
        elif geometry.tag in ("sphere", "cylinder", "capsule"):
            size[:2] = float(values["radius"]), float(values.get("length", 0)) / 2
        else:
            raise ValueError(f"{body.name} has a {geometry.tag}, which is no shape of a URDF")
        if not mesh and size[: {"sphere": 1, "box": 3}.get(geometry.tag, 2)].min() <= 0:
            return  # a placeholder
        colour = _attributes(part, "material/color").get("rgba")
        colour = colour or self._colours.get(_attributes(part, "material").get("name"))
        body.add_geom(
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{geometry.tag.upper()}"),
            size=size,
            meshname=mesh,
            contype=int(collides),
            conaffinity=int(collides),
            group=FIRST_HIDDEN_GROUP if collides else 0,
            rgba=_numbers(colour) if colour else _PALE,
            **_placed(place),
        )

    def _add_mesh(self, filename: str, scale: np.ndarray) -> str:
        """Its name in the spec, or empty if it cannot be read."""
        spec, name = self.source.spec, f"{filename} {scale.tolist()}"
        if spec.mesh(name):
            return name
        inside = filename.rpartition("://")[2]
        names = (inside, inside.partition("/")[2] or inside, f"meshes/{Path(inside).name}", Path(inside).name)
        found = next(filter(self.source.look_for, (folder / own for own in names for folder in self._folders)), None)
        try:
            if not found:
                raise ValueError("not found")
            mesh = cast(trimesh.Trimesh, trimesh.load(found, force="mesh"))
            if found.suffix.lower() == ".dae":  # the only format whose unit ROS obeys
                scale = scale * _collada_unit(found)
            if len(mesh.vertices) < 4:
                raise ValueError("it holds no solid")
        except Exception as error:  # trimesh passes on whatever its readers raise
            self.source.absent_meshes[Path(inside).name] = str(error)
            return ""
        faces = mesh.faces[:, ::-1] if scale.prod() < 0 else mesh.faces
        added = spec.add_mesh(name=name, uservert=(mesh.vertices * scale).ravel(), userface=faces.ravel())
        added.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL  # which needs no closed surface
        return name
