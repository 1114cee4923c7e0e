"""The robot in an MJCF file, without the scene around it and without its own actuators."""

from __future__ import annotations

import uuid
from pathlib import Path
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from isaac_eval.formats.meshes import MeshTooLarge, check_faces, count_faces
from isaac_eval.formats.mjcf import count_elements, expand, product
from isaac_eval.scene.transforms import from_wxyz, matrix
from isaac_eval.tasks.robots import limits
from isaac_eval.tasks.robots.source import Frame, RobotSource, Servo
from isaac_eval.trees import Tree

_SENSORS = {int(mujoco.mjtSensor.mjSENS_GYRO): "gyro", int(mujoco.mjtSensor.mjSENS_VELOCIMETER): "velocimeter"}
_LEAST_MEMORY = 2**16  # bytes, which MuJoCo needs to compile a quadruped and find its contacts
_USER_SIZES = ("body", "jnt", "geom", "site", "cam", "tendon", "actuator", "sensor")
# Attributes by which a short file makes MuJoCo allocate or compute much, with the limit of their product.
_COSTLY: dict[tuple[str, tuple[str, ...]], int] = {
    ("hfield", ("nrow", "ncol")): 2**25,
    ("mesh", ("params",)): 10**6,
    ("numeric", ("size",)): 10**6,
    ("size", ("nuserdata",)): 10**6,
    ("size", ("nkey",)): 1000,
    **{("size", (f"nuser_{kind}",)): 1000 for kind in _USER_SIZES},
    **{("option", (f"{kind}iterations",)): 10_000 for kind in ("", "ls_", "ccd_", "sdf_")},
}


def read_mjcf(text: str, root: Element, path: Path) -> RobotSource:
    """The robot in this text, which is parsed in `root`. Raises ValueError where MuJoCo cannot load a legged robot."""
    source = RobotSource(mujoco.MjSpec())
    expand(root, path, source.look_for)
    _check_size(root)
    # MuJoCo chooses its parser by the suffix and reads only UTF-8, so it gets the text under a name beside the file.
    name = str(path.with_name(f"{uuid.uuid4().hex}.xml"))
    source.spec = spec = mujoco.MjSpec.from_file(name, include={name: text.encode()})
    if 0 <= spec.memory < _LEAST_MEMORY:
        raise ValueError(f"its <size memory> of {spec.memory} bytes is too little for MuJoCo, which needs none stated")
    spec.modelfiledir = f"{path.parent}/"
    spec.compiler.alignfree = spec.compiler.fusestatic = spec.compiler.discardvisual = False
    # A compile simulates each muscle for this long, and the file's actuators are replaced anyway.
    spec.compiler.LRopt.inttotal, spec.compiler.LRopt.timestep, spec.compiler.LRopt.interval = 10.0, 0.01, 2.0
    for name in {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}:
        if (geom := spec.geom(name)) and not (geom.contype or geom.conaffinity):
            geom.contype = 1  # a model for MJX lists each contact with its floor
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    source.declared_sensors = {sensor.name: _described(sensor) for sensor in spec.sensors if sensor.name}
    unread = [sensor for sensor in spec.sensors if int(sensor.type) not in _SENSORS]  # they may name the floor
    for element in (*unread, *spec.pairs, *spec.textures, *spec.lights, *spec.worldbody.geoms, *spec.hfields):
        spec.delete(element)
    _drop_absent_meshes(source, [path.parent, *(Path(each.attrib["file"]).parent for each in root.iter("model"))])
    _note_what_is_replaced(source, spec.compile())
    for element in (*spec.actuators, *spec.sensors, *spec.keys):
        spec.delete(element)
    _free_the_robot(spec)
    return source


def _described(sensor: mujoco.MjsSensor) -> Tree:
    def word(member: mujoco.mjtSensor | mujoco.mjtObj) -> str:
        return member.name.partition("_")[2].lower()

    return {
        "sensor_type": word(sensor.type),
        "obj": {"type": word(sensor.objtype), "name": sensor.objname},
        "ref": {"type": word(sensor.reftype), "name": sensor.refname},
        "cutoff": sensor.cutoff,
    }


def _check_size(root: Element) -> None:
    """Refuses a model that would take MuJoCo minutes or gigabytes, before MuJoCo sees it."""
    counts = count_elements(root)
    limits.require_at_most(limits.MOST_LINKS, counts["body"], "bodies, with all that is replicated")
    limits.require_at_most(limits.MOST_SHAPES, counts["geom"], "geoms, with all that is replicated")
    limits.require_at_most(limits.MOST_MJCF_ELEMENTS, sum(counts.values()), "elements, with all that is replicated")
    for (tag, keys), most in _COSTLY.items():
        asked = sum(product(element, *keys) for element in root.iter(tag))
        limits.require_at_most(most, asked, f"as the {' by '.join(keys)} of <{tag}>")


def _drop_absent_meshes(source: RobotSource, folders: list[Path]) -> None:
    """Takes out the meshes that are not there, or are too large to draw. Refuses those too large to collide.

    `folders` are those of the model, and of each that it may attach.
    """
    spec, collision_faces, drawn_faces = source.spec, 0, 0
    for mesh in list(spec.meshes):
        file = Path(mesh.file.replace("\\", "/"))
        places = [Path(folder, mesh.compiler.meshdir, file.name if spec.strippath else file) for folder in folders]
        path = next(filter(source.look_for, places), None) if mesh.file else None
        geoms = [geom for geom in spec.geoms if geom.meshname == (mesh.name or file.stem)]
        if mesh.file and not path:
            _drop_mesh(source, mesh, geoms, file.name, "not found")
            continue
        collides = any(geom.contype or geom.conaffinity for geom in geoms)
        try:
            faces = count_faces(path) if path else len(mesh.userface) // 3 or len(mesh.uservert) // 3
            check_faces(faces, limits.MOST_FACES if collides else limits.MOST_DRAWN_FACES - drawn_faces)
        except MeshTooLarge as error:
            if collides:
                raise limits.large_mesh(file.name or mesh.name, error) from None
            _drop_mesh(source, mesh, geoms, file.name or mesh.name, str(error))
            continue
        if collides:
            collision_faces += faces
        else:
            drawn_faces += faces
        limits.require_at_most(limits.MOST_FACES_IN_ALL, collision_faces, "faces in its collision meshes")


def _drop_mesh(source: RobotSource, mesh: mujoco.MjsMesh, geoms: list[mujoco.MjsGeom], name: str, cause: str) -> None:
    source.absent_meshes[name] = cause
    for geom in geoms:
        body = geom.parent
        if not body.explicitinertial and geom.mass != 0 and geom.density > 0:
            raise ValueError(f"the mass of {body.name} comes from the mesh {name}, which cannot be read ({cause})")
        source.lose_mesh(name, body.name, bool(geom.contype or geom.conaffinity))
        source.spec.delete(geom)
    source.spec.delete(mesh)


def _note_what_is_replaced(source: RobotSource, model: mujoco.MjModel) -> None:
    for index in range(model.nu):
        actuator = model.actuator(index)
        if actuator.trntype[0] != mujoco.mjtTrn.mjTRN_JOINT:
            continue
        joint = model.joint(actuator.trnid[0]).name
        if actuator.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE:
            low, high = actuator.ctrlrange.tolist() if actuator.ctrllimited[0] else (-np.inf, np.inf)
            stiffness, damping = (0.0 - actuator.biasprm[1:3]).tolist()
            source.servos[joint] = Servo(stiffness, damping, low, high)
        elif actuator.biastype[0] == mujoco.mjtBias.mjBIAS_NONE:
            source.gears[joint] = float(actuator.gainprm[0] * actuator.gear[0])
        bounds = [np.abs(actuator.forcerange).max()] if actuator.forcelimited[0] else []
        if actuator.ctrllimited[0] and actuator.biastype[0] == mujoco.mjtBias.mjBIAS_NONE:
            bounds.append(np.abs(actuator.ctrlrange).max() * abs(actuator.gainprm[0]))
        if bounds:
            source.effort_limits[joint] = float(min(bounds) * abs(actuator.gear[0]))
    for index in range(model.njnt):
        name = model.joint(index).name
        if model.jnt_actfrclimited[index]:
            limit = float(np.abs(model.jnt_actfrcrange[index]).max())
            source.effort_limits[name] = min(limit, source.effort_limits.get(name, limit))
        if model.nkey:
            source.pose[name] = float(model.key_qpos[0, model.jnt_qposadr[index]])
    for index in range(model.nsensor):
        if kind := _SENSORS.get(int(model.sensor_type[index])):
            site = model.site(model.sensor_objid[index])
            frame = Frame(model.body(site.bodyid[0]).name, matrix(site.pos, from_wxyz(site.quat)))
            source.sensors[model.sensor(index).name] = kind, frame


def _free_the_robot(spec: mujoco.MjSpec) -> None:
    trees = sorted(spec.worldbody.bodies, key=lambda body: len(body.find_all(mujoco.mjtObj.mjOBJ_JOINT)))
    if not trees:
        raise ValueError("it holds no body")
    base = trees.pop()
    for other in trees:
        spec.delete(other)
    if any(joint.type != mujoco.mjtJoint.mjJNT_FREE for joint in base.joints):
        raise ValueError(f"{base.name} is jointed to the world. Give it a <freejoint/> in place of its joints")
    for joint in list(base.joints):  # its own may have taken damping or armature from the defaults
        spec.delete(joint)
    base.add_freejoint()
    for equality in list(spec.equalities):
        if equality.type == mujoco.mjtEq.mjEQ_WELD and (
            not equality.name2 or "world" in (equality.name1, equality.name2)
        ):
            spec.delete(equality)
    for index, body in enumerate(spec.bodies):
        body.name = body.name or f"body_{index}"
