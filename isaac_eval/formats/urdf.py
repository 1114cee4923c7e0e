"""A URDF's links and joints as plain data, as the file states them."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Iterator, Mapping, NamedTuple, Sequence
from xml.etree.ElementTree import Element

import numpy as np
from scipy.spatial.transform import Rotation

from isaac_eval.scene.transforms import matrix

_LARGEST = 1e12  # of a length, a mass or an angle, so that no product of them overflows


class Inertial(NamedTuple):
    """A mass on a link."""

    origin: np.ndarray  # 4x4, in the link's frame
    kilograms: float
    tensor: np.ndarray  # 3x3, in the origin's axes


class Geometry(NamedTuple):
    """A visual or a collision shape of a link."""

    kind: str  # box, sphere, cylinder, capsule, mesh, or a tag that URDF does not have
    origin: np.ndarray  # 4x4, in the link's frame
    size: np.ndarray  # half sizes, as MuJoCo has them; of a mesh, its scale
    filename: str  # of a mesh
    rgba: tuple[float, ...] | None


class Link(NamedTuple):
    """One rigid part."""

    inertials: list[Inertial]
    collisions: list[Geometry]
    visuals: list[Geometry]


class Mimic(NamedTuple):
    """A joint's position as a function of another's."""

    joint: str
    multiplier: float
    offset: float


@dataclass
class Joint:
    """What joins a link to its parent. A fixed one has no axis, limits or mimic."""

    name: str
    kind: str
    parent: str
    child: str
    origin: np.ndarray  # 4x4: the child's frame in the parent's, with the joint at zero
    dont_collapse: bool
    axis: np.ndarray | None = None
    bounds: tuple[float, float] | None = None  # None where the file states neither
    effort: float = 0.0
    velocity: float = 0.0
    mimic: Mimic | None = None


class Urdf(NamedTuple):
    """A whole file, in its own order. Whether its links form a tree is left to the caller."""

    name: str
    links: dict[str, Link]
    joints: list[Joint]
    mesh_folder: str  # where its <mujoco> element gives one


def parse_urdf(robot: Element) -> Urdf:
    """Reads a <robot> element. An error names the link or the joint."""
    materials = (*robot.iter("material"), *robot.findall("material"))  # the robot's own come last, and so count
    colours = {each.get("name", ""): rgba for each in materials if (rgba := _colour(each))}
    links, joints = {}, []
    for element in robot.findall("link"):
        with _naming(element):
            if (name := _text(element, "name")) in links:
                raise ValueError("another link has the same name")
            links[name] = _link(element, colours)
    for element in robot.findall("joint"):
        with _naming(element):
            joints.append(_joint(element))
    return Urdf(robot.get("name", "robot"), links, joints, _child(robot, "mujoco/compiler").get("meshdir", ""))


def mesh_places(filename: str, folders: Sequence[Path]) -> list[Path]:
    """Where a mesh may lie, the likeliest first: with and without a ROS package's name, and then by its name alone."""
    inside = filename.replace("\\", "/").rpartition("://")[2]
    name = PurePosixPath(inside).name
    names = (inside, inside.partition("/")[2] or inside, f"meshes/{name}", name)
    return [folder / each for each in names for folder in folders]


@contextlib.contextmanager
def _naming(element: Element) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in the {element.tag} {element.get('name') or 'with no name'}, {error}") from None


def _link(link: Element, colours: Mapping[str, tuple[float, ...]]) -> Link:
    def shapes(tag: str) -> list[Geometry]:
        return [_geometry(each, part, colours) for part in link.findall(tag) for each in part.findall("geometry/*")]

    return Link([_inertial(each) for each in link.findall("inertial")], shapes("collision"), shapes("visual"))


def _inertial(inertial: Element) -> Inertial:
    inertia, kilograms = _child(inertial, "inertia"), _number(_child(inertial, "mass"), "value", "0")
    if kilograms < 0:
        raise ValueError(f"the mass {kilograms:g} is negative")
    tensor = [[_number(inertia, f"i{min(row, column)}{max(row, column)}", "0") for column in "xyz"] for row in "xyz"]
    return Inertial(_origin(inertial), kilograms, np.array(tensor))


def _geometry(shape: Element, part: Element, colours: Mapping[str, tuple[float, ...]]) -> Geometry:
    size, filename = np.zeros(3), ""
    if shape.tag == "mesh":
        count = 1 if len(shape.get("scale", "1").split()) == 1 else 3
        size = np.resize(_numbers(shape, "scale", count, "1"), 3)
        if shape.get("filename") != "":  # exporters leave it empty for a link that has no mesh
            filename = _text(shape, "filename")
    elif shape.tag == "box":
        size = _numbers(shape, "size", 3) / 2
    elif shape.tag == "sphere":
        size[:2] = _number(shape, "radius"), _number(shape, "length", "0") / 2
    elif shape.tag in ("cylinder", "capsule"):
        size[:2] = _number(shape, "radius"), _number(shape, "length") / 2
    material = _child(part, "material")
    return Geometry(
        shape.tag, _origin(part), size, filename, _colour(material) or colours.get(material.get("name", ""))
    )


def _colour(material: Element) -> tuple[float, ...] | None:
    """A material's own colour. One that is not sound is no reason to refuse a robot."""
    try:
        return tuple(_numbers(_child(material, "color"), "rgba", 4).tolist())
    except ValueError:
        return None


def _joint(element: Element) -> Joint:
    parent, child = (_text(_child(element, end), "link") for end in ("parent", "child"))
    kind, limit = _text(element, "type"), _child(element, "limit")
    name = element.get("name", child) if kind == "fixed" else _text(element, "name")
    joint = Joint(name, kind, parent, child, _origin(element), element.get("dont_collapse") == "true")
    if kind == "fixed":
        return joint
    joint.axis = _numbers(_child(element, "axis"), "xyz", 3, "1 0 0")
    joint.effort, joint.velocity, lower, upper = (
        _number(limit, key, "0", largest=np.inf) for key in ("effort", "velocity", "lower", "upper")
    )
    if kind != "continuous" and {"lower", "upper"} & limit.attrib.keys():
        joint.bounds = lower, upper
    if (mimic := _child(element, "mimic")).attrib:
        joint.mimic = Mimic(_text(mimic, "joint"), _number(mimic, "multiplier", "1"), _number(mimic, "offset", "0"))
    return joint


def _origin(element: Element) -> np.ndarray:
    position, angles = (_numbers(_child(element, "origin"), key, 3, "0 0 0") for key in ("xyz", "rpy"))
    return matrix(position, Rotation.from_euler("xyz", angles))


def _child(element: Element, tag: str) -> Element:
    """The first child of that tag, or else an empty one."""
    found = element.find(tag)
    return Element(tag) if found is None else found


def _text(element: Element, key: str) -> str:
    if not (text := element.get(key)):
        raise ValueError(f"<{element.tag}> lacks its {key!r}")
    return text


def _number(element: Element, key: str, default: str = "", largest: float = _LARGEST) -> float:
    return float(_numbers(element, key, 1, default, largest)[0])


def _numbers(element: Element, key: str, count: int, default: str = "", largest: float = _LARGEST) -> np.ndarray:
    text = element.get(key, default) if default else _text(element, key)
    with contextlib.suppress(ValueError):
        numbers = np.array(text.split(), dtype=float)
        if len(numbers) == count and (np.abs(numbers) <= largest).all():
            return numbers
    wanted = "a finite number" if count == 1 else f"{count} finite numbers"
    raise ValueError(f'<{element.tag} {key}="{text[:80]}"> should be {wanted}')
