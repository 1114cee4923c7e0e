"""A robot as its file describes it, before any run has its say."""

from __future__ import annotations

import dataclasses
import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Callable
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from isaac_eval.errors import UsageError, first_few
from isaac_eval.formats.xml_data import parse_xml, read_text
from isaac_eval.physics.model import scene_of
from isaac_eval.progress import doing
from isaac_eval.scene.shapes import Scene
from isaac_eval.scene.thinning import thinned
from isaac_eval.store.seen import signature_of
from isaac_eval.tasks.robots.digests import full_digest, short_digest
from isaac_eval.tasks.robots.mjcf import read_mjcf
from isaac_eval.tasks.robots.names import robot_file
from isaac_eval.tasks.robots.patterns import is_match
from isaac_eval.tasks.robots.proportions import check_numbers, check_units
from isaac_eval.tasks.robots.simple_shapes import SIMPLE_SHAPE, add_simple_shapes
from isaac_eval.tasks.robots.source import Frame, RobotSource
from isaac_eval.tasks.robots.urdf import read_urdf

_SUFFIX = "_joint"  # which one model of a robot has, and another lacks
_DRIVABLE = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_DRAWN_DETAIL = 1 / 250  # of the robot's size
_CACHED = 4  # robots
_FIXED, _REVOLUTE, _PRISMATIC = range(3)  # PhysX's order among siblings


@dataclass(frozen=True, eq=False)
class Robot:
    """A loaded robot. It is shared, so change only a copy of `source.spec`, which holds only what has physics."""

    path: Path
    source: RobotSource
    model: mujoco.MjModel
    scene: Scene
    digest: str  # frozen; it misses some edits, such as to a mesh's vertices or a velocity limit
    full_digest: str  # of all that decides its physics

    @functools.cached_property
    def joints(self) -> list[str]:
        """The joints that a motor can drive, in the file's order."""
        model = self.model
        names = (model.joint(index).name for index in range(model.njnt) if model.jnt_type[index] in _DRIVABLE)
        return [name for name in names if name]

    @property
    def base(self) -> str:
        return self.model.body(1).name

    def own_name(self, joint: str) -> str:
        """What the model calls a joint that a run names. Empty if it has none such."""
        return next(iter(matching(re.escape(joint), self.joints)), "") if joint else ""

    def ordered(self, convention: str, merge_fixed_joints: bool = True) -> list[str]:
        """All joints, in the order of the `file`, of `isaacgym` or of `isaaclab` on PhysX.

        Isaac Gym goes depth first, with siblings by name. Isaac Lab goes breadth first, with siblings by type and then
        by name, and a fixed joint that its importer did not merge counts as a level.
        """
        if convention == "file":
            return self.joints
        bodies = {name: self.model.body(self.model.joint(name).bodyid[0]).name for name in self.joints}
        chains = {name: self.chain_to(body, merge_fixed_joints) for name, body in bodies.items()}
        if convention == "isaaclab":
            return sorted(chains, key=lambda joint: (len(chains[joint]), chains[joint]))
        return sorted(chains, key=lambda joint: [name for kind, name in chains[joint] if kind != _FIXED])

    def chain_to(self, link: str, merge_fixed_joints: bool) -> list[tuple[int, str]]:
        """The type and name of each joint from the base to this body, or to this link that is fused into one."""
        model, source, chain = self.model, self.source, []
        if link in source.fused_links:
            return [*self.chain_to(source.fused_links[link].body, merge_fixed_joints), (_FIXED, link)]
        body = model.body(link)
        while body.id > 1:
            if body.jntnum[0]:
                own = model.joint(body.jntadr[0])
                chain.append((_PRISMATIC if own.type[0] == mujoco.mjtJoint.mjJNT_SLIDE else _REVOLUTE, own.name))
            elif body.name in source.kept_joints or not merge_fixed_joints:
                chain.append((_FIXED, source.kept_joints.get(body.name, body.name)))
            if not merge_fixed_joints:
                chain += [(_FIXED, name) for name in reversed(source.merged_joints.get(body.name, []))]
            body = model.body(body.parentid[0])
        return chain[::-1]

    def frames(self, pattern: str) -> list[Frame]:
        """The bodies of that name, or else the links that have become part of one."""
        bodies = [Frame(name, np.eye(4)) for name in self.scene.bodies if is_match(pattern, name)]
        return bodies or [frame for name, frame in self.source.fused_links.items() if is_match(pattern, name)]

    def assumptions(self) -> list[str]:
        """A sentence for each thing that the file lacks and that can change a score."""
        source, found = self.source, list(self.source.repairs)
        if source.absent_solids:
            shapes = {self.model.geom(index).name for index in range(self.model.ngeom)}
            replaced = {body for body in source.intangible if SIMPLE_SHAPE + body in shapes}
            effects = [f"a capsule stands in for {first_few(sorted(replaced))}"] if replaced else []
            if reduced := source.intangible - replaced:
                effects.append(f"only the remaining shapes of {first_few(sorted(reduced))} collide")
            found.append(f"{self._absent(source.absent_solids, 'collision')}, so {', and '.join(effects)}.")
        return found

    def warnings(self) -> list[str]:
        """The assumptions, and then what changes only the robot's looks."""
        found = self.assumptions()
        if drawn := self.source.absent_meshes.keys() - self.source.absent_solids:
            found.append(f"{self._absent(drawn, 'visual')}, so simple shapes are drawn; no score changes.")
        return found

    def _absent(self, meshes: set[str], kind: str) -> str:
        example = f"{min(meshes)} ({self.source.absent_meshes[min(meshes)]})"
        if len(meshes) == 1:
            return f"The {kind} mesh {example} of {self.path.name} cannot be read"
        return f"{len(meshes)} {kind} meshes of {self.path.name} cannot be read, such as {example}"


def matching(pattern: str, joints: list[str]) -> list[str]:
    """The joints that a pattern names. If none matches as it is, each is tried with `_joint` added or taken off."""
    others = {name: name[: -len(_SUFFIX)] if name.endswith(_SUFFIX) else name + _SUFFIX for name in joints}
    exact = [name for name in joints if is_match(pattern, name)]
    return exact or [name for name in joints if is_match(pattern, others[name])]


_loaded: dict[Path, Robot] = {}  # the last used comes last


def load_robot(robot: str) -> Robot:
    """The robot in a file or in MuJoCo Menagerie. It is read again once any of its files has changed."""
    path = robot_file(robot)
    known = _loaded.pop(path, None)
    _loaded[path] = found = known if known and known.source.is_current() else build_robot(path, _read)
    for oldest in list(_loaded)[:-_CACHED]:
        _loaded.pop(oldest, None)
    return found


@doing("Building the robot")
def build_robot(path: Path, read: Callable[[Path], RobotSource], must_stand: bool = True) -> Robot:
    """The robot that `read` finds in a file. Raises UsageError for one that cannot be simulated."""
    signature = signature_of(path)
    mujoco.mj_clearCache(mujoco.mj_getCache())  # which misses an edit of a mesh within the same second
    try:
        source = read(path)
        source.files[path] = signature
        add_simple_shapes(source, source.spec.compile())
        drawn = source.spec.compile()
        _keep_only_physics(source.spec, drawn)
        model = source.spec.compile()
        if must_stand and not model.ngeom:
            raise ValueError("it has no collision shape, so it cannot stand")
        check_numbers(model)
        if model.ngeom:  # a mere marker has no size
            check_units(model)
        digests = short_digest(source, model), full_digest(source, model)
    except UnicodeDecodeError:  # from MuJoCo, which reads included files itself
        raise UsageError(
            f"Cannot use the robot {path}: a name is not UTF-8. Save its files in that encoding."
        ) from None
    except (ValueError, OSError, mujoco.FatalError) as error:
        raise UsageError(f"Cannot use the robot {path}: {' '.join(str(error).split())}. Mend the file.") from None
    # The file's memory was for its own scene, and with too little MuJoCo drops contacts.
    source.spec.memory = source.spec.nstack = -1
    scene = scene_of(drawn)
    shapes = tuple(thinned(shape, _DRAWN_DETAIL * drawn.stat.extent) for shape in scene.shapes)
    return Robot(path, source, model, dataclasses.replace(scene, shapes=shapes), *digests)


def _read(path: Path) -> RobotSource:
    text, root = parse_robot(path)
    return read_mjcf(text, root, path) if root.tag == "mujoco" else read_urdf(root, path)


def parse_robot(path: Path) -> tuple[str, Element]:
    """The text and the root element of a URDF or an MJCF. Any other file is refused."""
    if path.suffix.lower().startswith(".usd"):
        raise UsageError(f"robot={path} is USD, which MuJoCo cannot read. Give the URDF that it was made from.")
    text = read_text(path)
    root = parse_xml(text)
    if root.tag == "mujoco":
        return text, root
    if any("xacro" in element.tag for element in root.iter()):
        raise UsageError(f"robot={path} holds xacro macros. Expand them first: xacro {path.name} > robot.urdf")
    if root.tag != "robot":
        raise UsageError(f"robot={path} starts with <{root.tag}>. Give a URDF (<robot>) or an MJCF (<mujoco>).")
    return text, root


def state_inertias(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Writes into the spec the inertias that it compiled to, so that they no longer depend on its geoms."""
    spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_FALSE
    for body in spec.bodies[1:]:
        own = model.body(body.name)
        body.fullinertia[0], body.ialt.type = np.nan, mujoco.mjtOrientation.mjORIENTATION_QUAT
        body.explicitinertial, body.mass, body.inertia = True, own.mass[0], own.inertia
        body.ipos, body.iquat = own.ipos, own.iquat


def _keep_only_physics(spec: mujoco.MjSpec, model: mujoco.MjModel) -> None:
    """Takes out what is only drawn, since every geom costs time in each step. The inertia that one gave stays."""
    state_inertias(spec, model)
    wraps = bool(model.nwrap)  # a tendon may run around a geom that touches nothing
    for geom in [geom for geom in spec.geoms if not (geom.contype or geom.conaffinity or (wraps and geom.name))]:
        spec.delete(geom)
    for geom in spec.geoms:  # so that how a robot looks is no part of its digest
        geom.rgba, geom.group, geom.material = (0.5, 0.5, 0.5, 1), 0, ""
    used = {geom.meshname for geom in spec.geoms}
    for mesh in [mesh for mesh in spec.meshes if mesh.name not in used]:
        spec.delete(mesh)
