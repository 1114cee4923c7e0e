"""The robot in an MJCF file, without the scene around it and without its own actuators."""

from __future__ import annotations

import contextlib
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from isaac_eval.scene.transforms import from_wxyz, matrix
from isaac_eval.tasks.robots.source import Frame, RobotSource

_SENSORS = {int(mujoco.mjtSensor.mjSENS_GYRO): "gyro", int(mujoco.mjtSensor.mjSENS_VELOCIMETER): "velocimeter"}


def read_mjcf(path: Path) -> RobotSource:
    """Raises ValueError for a file that MuJoCo cannot load, or that holds no legged robot."""
    spec = mujoco.MjSpec.from_string(path.read_text(encoding="utf-8-sig")) if _has_odd_suffix(path) else None
    source = RobotSource(spec or mujoco.MjSpec.from_file(str(path)))
    _note_included(source, path, path.parent)
    spec = source.spec
    spec.modelfiledir = f"{path.parent}/"
    spec.compiler.alignfree = spec.compiler.fusestatic = spec.compiler.discardvisual = False
    for name in {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}:
        if (geom := spec.geom(name)) and not (geom.contype or geom.conaffinity):
            geom.contype = 1  # a model for MJX lists each contact with its floor
    for material in spec.materials:
        material.textures = [""] * len(material.textures)
    unread = [sensor for sensor in spec.sensors if int(sensor.type) not in _SENSORS]  # they may name the floor
    for element in (*unread, *spec.pairs, *spec.textures, *spec.lights, *spec.worldbody.geoms, *spec.hfields):
        spec.delete(element)
    _drop_absent_meshes(source)
    _note_what_is_replaced(source, spec.compile())
    for element in (*spec.actuators, *spec.sensors, *spec.keys):
        spec.delete(element)
    _free_the_robot(spec)
    return source


def _note_included(source: RobotSource, path: Path, folder: Path) -> None:
    with contextlib.suppress(ElementTree.ParseError):
        root = ElementTree.parse(path).getroot()
        for element in (*root.iter("include"), *root.iter("model")):
            for file in (place / element.get("file", "") for place in (folder, path.parent)):
                if file not in source.files and source.look_for(file):
                    _note_included(source, file, folder)


def _has_odd_suffix(path: Path) -> bool:
    """MuJoCo chooses its parser by the suffix."""
    return path.suffix != ".xml"


def _drop_absent_meshes(source: RobotSource) -> None:
    spec = source.spec
    for mesh in list(spec.meshes):
        file = Path(mesh.file).name if spec.strippath else mesh.file
        if not file or source.look_for(Path(spec.modelfiledir, mesh.compiler.meshdir, file)):
            continue
        source.absent_meshes[Path(file).name] = "not found"
        for geom in [geom for geom in spec.geoms if geom.meshname == (mesh.name or Path(file).stem)]:
            body = geom.parent
            if not body.explicitinertial and geom.mass != 0 and geom.density > 0:
                raise ValueError(f"the mass of {body.name} comes from the mesh {file}, which is not there")
            source.lose_mesh(Path(file).name, body.name, bool(geom.contype or geom.conaffinity))
            spec.delete(geom)
        spec.delete(mesh)


def _note_what_is_replaced(source: RobotSource, model: mujoco.MjModel) -> None:
    for index in range(model.nu):
        actuator = model.actuator(index)
        if actuator.trntype[0] != mujoco.mjtTrn.mjTRN_JOINT:
            continue
        bounds = [np.abs(actuator.forcerange).max()] if actuator.forcelimited[0] else []
        if actuator.ctrllimited[0] and actuator.biastype[0] == mujoco.mjtBias.mjBIAS_NONE:
            bounds.append(np.abs(actuator.ctrlrange).max() * abs(actuator.gainprm[0]))
        if bounds:
            source.effort_limits[model.joint(actuator.trnid[0]).name] = float(min(bounds) * abs(actuator.gear[0]))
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
