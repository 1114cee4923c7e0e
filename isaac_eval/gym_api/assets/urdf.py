"""A URDF as Isaac Gym reads it under an asset's options."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from scipy.spatial import ConvexHull, QhullError

from isaac_eval.formats.urdf import parse_urdf
from isaac_eval.gym_api.assets.description import Description, ImportOptions, StatedJoint
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.values.properties import UNLIMITED
from isaac_eval.scene.transforms import from_wxyz
from isaac_eval.tasks.robots.source import RobotSource
from isaac_eval.tasks.robots.urdf import read_urdf


def import_urdf(robot: Element, path: Path, options: ImportOptions, description: Description) -> RobotSource:
    """Edits the <robot> element, reads it, and fills the description."""
    if robot.find("link/collision/sdf") is not None:  # a thread or a hole, which a convex hull would fill
        raise unsupported(f"collisions by signed distance fields (<sdf> in {path.name})")
    for parsed in parse_urdf(robot).joints:  # which also refuses what is not sound, before anything is changed
        description.joint_above[parsed.child] = parsed.name
    for joint in robot.findall("joint"):
        _import_joint(joint, options, description)
    for link in robot.findall("link"):
        for visual in [] if options.with_looks else link.findall("visual"):
            link.remove(visual)
        for cylinder in link.findall("collision/geometry/cylinder") if options.capsules else []:
            cylinder.tag = "capsule"
        _complete_inertial(link, robot, path, options)
    source = read_urdf(robot, path)
    if not options.with_looks:
        for mesh in source.spec.meshes:
            _keep_the_hull(mesh)
    return source


def _import_joint(joint: Element, options: ImportOptions, description: Description) -> None:
    if not options.collapse:
        joint.set("dont_collapse", "true")
    for mimic in joint.findall("mimic"):  # Isaac Gym ignores it, and the task drives both joints
        joint.remove(mimic)
    stated = {
        key: value for part in (*joint.findall("limit"), *joint.findall("dynamics")) for key, value in part.items()
    }
    if joint.get("type") != "fixed":
        description.joints[joint.attrib["name"]] = StatedJoint(
            effort=float(stated.get("effort", UNLIMITED)),
            velocity=float(stated.get("velocity", 0)) or UNLIMITED,
            damping=float(stated.get("damping", 0)),
            friction=float(stated.get("friction", 0)),
        )


def _complete_inertial(link: Element, robot: Element, path: Path, options: ImportOptions) -> None:
    """Takes what the link does not state, or what the options override, from its collision shapes."""
    mass, inertia = link.find("inertial/mass"), link.find("inertial/inertia")
    has_mass = mass is not None and float(mass.get("value", 0)) > 0
    keeps_inertia = has_mass and inertia is not None and not options.override_inertia
    keeps_centre = has_mass and not options.override_com
    if (keeps_inertia and keeps_centre) or not (solid := _as_a_solid(link, robot, path)):
        return
    volume, centre, per_kilogram = solid
    kilograms = float(link.findall("inertial/mass")[0].attrib["value"]) if has_mass else volume * options.density
    inertial = _child(link, "inertial")
    _child(inertial, "mass").set("value", repr(kilograms))
    if not keeps_centre:
        _child(inertial, "origin").set("xyz", " ".join(map(repr, centre.tolist())))
    if not keeps_inertia:
        _child(inertial, "origin").set("rpy", "0 0 0")
        for row, column in zip(*np.triu_indices(3)):
            moment = float(kilograms * per_kilogram[row, column])
            _child(inertial, "inertia").set(f"i{'xyz'[row]}{'xyz'[column]}", repr(moment))


def _child(element: Element, tag: str) -> Element:
    found = element.find(tag)
    return SubElement(element, tag) if found is None else found


def _as_a_solid(link: Element, robot: Element, path: Path) -> tuple[float, np.ndarray, np.ndarray] | None:
    """The volume of a link's collision shapes, their centre, and their inertia for each kilogram."""
    if link.find("collision") is None:
        return None
    alone = Element("robot")
    SubElement(alone, "link", name="solid").extend(link.findall("collision"))
    alone.extend(robot.findall("mujoco"))
    spec = read_urdf(alone, path).spec
    if not spec.geoms:
        return None
    spec.delete(spec.joints[0])  # a body that can move would need some mass, and a placeholder has next to none
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    for mesh in spec.meshes:
        _keep_the_hull(mesh)
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_CONVEX
    density = spec.geoms[0].density
    body = spec.compile().body(1)
    axes, mass = from_wxyz(body.iquat).as_matrix(), float(body.mass[0])
    return (mass / density, body.ipos.copy(), axes * body.inertia / mass @ axes.T) if mass else None


def _keep_the_hull(mesh: mujoco.MjsMesh) -> None:
    """Only its convex hull collides, and the rest would slow each compile."""
    vertices = np.reshape(mesh.uservert, (-1, 3))
    try:
        corners = ConvexHull(vertices).vertices
    except QhullError:
        return  # MuJoCo names what is wrong with it
    mesh.uservert, mesh.userface = vertices[corners].ravel(), []
