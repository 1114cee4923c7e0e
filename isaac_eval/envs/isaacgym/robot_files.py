"""The shapes in a URDF or MJCF file. MuJoCo's own parser rejects many of Isaac Gym's assets."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path
from typing import Mapping, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from isaac_eval.formats.meshes import read_mesh
from isaac_eval.formats.mjcf import expand
from isaac_eval.formats.urdf import Geometry, Urdf, mesh_places, parse_urdf
from isaac_eval.formats.xml_data import read_xml
from isaac_eval.scene.shapes import FIRST_HIDDEN_GROUP, SIZES_USED, Shape
from isaac_eval.scene.transforms import from_wxyz, matrix, moved, turn

log = logging.getLogger(__name__)

_MOST_FACES = 5_000_000  # of one mesh


class Link(NamedTuple):
    """A rigid part, with what is drawn of it."""

    parent: str | None
    offset: np.ndarray  # 4x4: its frame in its parent's, with every joint at zero
    shapes: list[Shape]  # in its own frame; their `body` means nothing yet


def read_links(path: Path, root: Path, y_up_meshes: bool = False) -> dict[str, Link]:
    """The file's links, by name. `root` is a further place to look for meshes."""
    document = read_xml(path)
    if document.tag == "mujoco":
        expand(document, path)
        return _Mjcf(document, path.parent).links
    return _urdf_links(parse_urdf(document), [path.parent, root, *path.parents][:6], y_up_meshes)


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), dtype=float)


def _mesh(paths: list[Path], scale: np.ndarray) -> Shape | None:
    try:
        vertices, faces = read_mesh(next(filter(Path.is_file, paths), paths[0]), scale, _MOST_FACES)
    except (ValueError, OSError) as error:
        log.warning("Cannot read the mesh %s (%s). For .dae files: pip install pycollada.", paths[0].name, error)
        return None
    return Shape("mesh", 0, vertices=vertices, faces=faces.astype(np.int32)) if len(faces) else None


def _coloured(shape: Shape, rgba: str | None) -> Shape:
    return dataclasses.replace(shape, rgba=tuple(_numbers(rgba).tolist())) if rgba else shape


def _urdf_links(urdf: Urdf, folders: list[Path], y_up_meshes: bool) -> dict[str, Link]:
    joints, links = {joint.child: joint for joint in urdf.joints}, {}
    for name, link in urdf.links.items():
        shapes = _urdf_shapes(link.visuals, folders, y_up_meshes) or _urdf_shapes(link.collisions, folders, False)
        joint = joints.get(name)
        links[name] = Link(joint.parent, joint.origin, shapes) if joint else Link(None, np.eye(4), shapes)
    return links


def _urdf_shapes(geometries: list[Geometry], folders: list[Path], y_up_meshes: bool) -> list[Shape]:
    shapes = []
    for kind, origin, size, filename, rgba in geometries:
        if kind == "mesh":
            shape = _mesh(mesh_places(filename, folders), size)
            origin = origin @ turn("x", np.pi / 2) if y_up_meshes else origin
        else:
            shape = Shape(kind, 0, tuple(size.tolist())) if kind in SIZES_USED else None
        if shape:
            shapes.append(dataclasses.replace(moved(shape, origin), rgba=rgba or shape.rgba))
    return shapes


class _Mjcf:
    def __init__(self, model: Element, folder: Path) -> None:
        compiler = {key: value for element in model.iter("compiler") for key, value in element.attrib.items()}
        self._degrees = compiler.get("angle", "degree") == "degree"
        self._euler = compiler.get("eulerseq", "xyz")
        self._mesh_folder = folder / compiler.get("meshdir", compiler.get("assetdir", ""))
        self._defaults: dict[str, dict[str, dict[str, str]]] = {"main": {"geom": {}, "mesh": {}}}
        for element in model.findall("default"):
            self._read_defaults(element, self._defaults["main"])
        self._colours = {element.get("name"): element.get("rgba") for element in model.findall("asset/material")}
        self._meshes = {
            element.get("name") or Path(element.get("file", "")).stem: self._values(element, "main")
            for element in model.findall("asset/mesh")
        }
        self.links: dict[str, Link] = {}
        for body in model.findall("worldbody/body"):
            self._read_body(body, None, "main")

    def _read_defaults(self, element: Element, inherited: Mapping[str, dict[str, str]]) -> None:
        own = {tag: dict(values) for tag, values in inherited.items()}
        for child in element:
            if child.tag in own:
                own[child.tag].update(child.attrib)
        self._defaults[element.get("class", "main")] = own
        for child in element.findall("default"):
            self._read_defaults(child, own)

    def _values(self, element: Element, inherited_class: str) -> dict[str, str]:
        return {**self._defaults[element.get("class", inherited_class)][element.tag], **element.attrib}

    def _read_body(self, body: Element, parent: str | None, inherited_class: str) -> None:
        name, own_class = body.get("name", f"body_{len(self.links)}"), body.get("childclass", inherited_class)
        geoms = [self._values(geom, own_class) for geom in body.findall("geom")]
        shown = [geom for geom in geoms if int(geom.get("group", 0)) < FIRST_HIDDEN_GROUP]
        self.links[name] = Link(parent, self._frame(body.attrib), self._shapes(shown) or self._shapes(geoms))
        for child in body.findall("body"):
            self._read_body(child, name, own_class)

    def _shapes(self, geoms: list[dict[str, str]]) -> list[Shape]:
        return [shape for shape in map(self._shape, geoms) if shape and shape.rgba[3] > 0]

    def _shape(self, geom: dict[str, str]) -> Shape | None:
        kind, frame = geom.get("type", "mesh" if "mesh" in geom else "sphere"), self._frame(geom)
        if kind == "mesh":
            mesh = self._meshes[geom["mesh"]]
            shape = _mesh([self._mesh_folder / mesh["file"]], np.resize(_numbers(mesh.get("scale", "1")), 3))
        elif kind in SIZES_USED:
            size = np.append(_numbers(geom["size"]), np.zeros(3))[:3]
            if "fromto" in geom:
                start, end = _numbers(geom["fromto"]).reshape(2, 3)
                frame = matrix((start + end) / 2, _z_along(end - start))
                size[1:] = size[0]
                size[SIZES_USED[kind] - 1] = np.linalg.norm(end - start) / 2
            size[SIZES_USED[kind] :] = 0
            shape = Shape(kind, 0, tuple(size))
        else:
            return None
        return shape and _coloured(moved(shape, frame), geom.get("rgba") or self._colours.get(geom.get("material")))

    def _frame(self, values: Mapping[str, str]) -> np.ndarray:
        rotation = None
        if "quat" in values:
            rotation = from_wxyz(_numbers(values["quat"]))
        elif "euler" in values:
            rotation = Rotation.identity()
            for letter, angle in zip(self._euler, _numbers(values["euler"])):
                step = Rotation.from_euler(letter.lower(), angle, self._degrees)
                rotation = rotation * step if letter.islower() else step * rotation  # lower case turns with the frame
        elif "axisangle" in values:
            *axis, angle = _numbers(values["axisangle"])
            rotation = Rotation.from_rotvec(_unit(np.array(axis)) * angle, self._degrees)
        elif "xyaxes" in values:
            x, y = _numbers(values["xyaxes"]).reshape(2, 3)
            z = _unit(np.cross(x, y))
            rotation = Rotation.from_matrix(np.column_stack([_unit(x), np.cross(z, _unit(x)), z]))
        elif "zaxis" in values:
            rotation = _z_along(_numbers(values["zaxis"]))
        return matrix(_numbers(values.get("pos", "0 0 0")), rotation)


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / np.linalg.norm(vector)


def _z_along(direction: np.ndarray) -> Rotation:
    """The shortest turn that takes the z axis to this direction."""
    x, y, z = _unit(direction)
    return Rotation.from_quat([-y, x, 0, 1 + z] if z > -1 + 1e-9 else [1, 0, 0, 0])
