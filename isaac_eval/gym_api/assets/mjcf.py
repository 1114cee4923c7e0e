"""An MJCF as Isaac Gym reads it under an asset's options."""

from __future__ import annotations

from pathlib import Path
from xml.etree.ElementTree import Element, tostring

import mujoco
import numpy as np

from isaac_eval.formats.mjcf import expand
from isaac_eval.gym_api.assets.description import Actuator, Description, ImportOptions, StatedJoint
from isaac_eval.gym_api.values.enums import DofDriveMode
from isaac_eval.gym_api.values.properties import ActuatorProperties
from isaac_eval.store.seen import signature_of
from isaac_eval.tasks.robots.mjcf import read_mjcf
from isaac_eval.tasks.robots.robot import state_inertias
from isaac_eval.tasks.robots.source import RobotSource

# Isaac Gym skips these, so files in use have in them what today's MuJoCo refuses.
_SKIPPED = ("option", "size", "visual", "statistic", "sensor", "keyframe", "custom", "camera", "light")
_TOP_SPEED = 100.0  # PhysX's own limit for a joint, since an MJCF states none


def import_mjcf(root: Element, path: Path, options: ImportOptions, description: Description) -> RobotSource:
    """Edits the <mujoco> element, reads it, and fills the description."""
    included: list[Path] = []

    def is_file(file: Path) -> bool:
        included.append(file)
        return file.is_file()

    expand(root, path, is_file)
    description.is_pyramidal = any(option.get("cone") == "pyramidal" for option in root.iter("option"))
    _drop_what_is_skipped(root)
    text = tostring(root, encoding="unicode")
    source = read_mjcf(text, root, path)
    source.files.update({file: signature_of(file) for file in included})
    for index, joint in enumerate(source.spec.joints):
        if joint.type == mujoco.mjtJoint.mjJNT_BALL:
            raise ValueError(f"its joint {joint.name} is a ball, which Isaac Gym takes only as three hinges")
        if joint.type != mujoco.mjtJoint.mjJNT_FREE:
            joint.name = joint.name or f"joint_{index}"
            stiffness, damping = float(joint.stiffness[0]), float(joint.damping[0])
            description.joints[joint.name] = StatedJoint(
                velocity=_TOP_SPEED,
                stiffness=stiffness,
                damping=damping,
                friction=joint.frictionloss,
                armature=joint.armature,
            )
    for actuator in mujoco.MjSpec.from_string(text).actuators:
        _import_actuator(actuator, description)
    if options.collapse:
        _collapse(source.spec)
    return source


def _drop_what_is_skipped(root: Element) -> None:
    materials = {material.get("name") for material in root.iter("material")}
    for element in root.iter():
        element[:] = [child for child in element if child.tag not in _SKIPPED]
        element.attrib.pop("user", None)
        if element.get("material") not in materials:
            element.attrib.pop("material", None)


def _import_actuator(actuator: mujoco.MjsActuator, description: Description) -> None:
    if actuator.trntype != mujoco.mjtTrn.mjTRN_JOINT:
        raise ValueError(f"its actuator {actuator.name} drives no joint, and only those that do are simulated")
    is_servo = actuator.biastype == mujoco.mjtBias.mjBIAS_AFFINE
    kp, kv = (0.0 - np.asarray(actuator.biasprm[1:3])).clip(0) * is_servo
    control, force = actuator.ctrlrange, actuator.forcerange
    is_controlled, is_forced = (
        flag != mujoco.mjtLimited.mjLIMITED_FALSE and bounds[0] < bounds[1]
        for flag, bounds in ((actuator.ctrllimited, control), (actuator.forcelimited, force))
    )
    properties = ActuatorProperties(
        actuator.gear[0], kp, kv, is_controlled, control[0], control[1], is_forced, force[0], force[1]
    )
    description.actuators.append(Actuator(actuator.name, actuator.target, properties))
    joint = description.joints[actuator.target]
    if is_forced:
        joint.effort = float(np.abs(force).max() * abs(actuator.gear[0]))
    if kp:
        joint.driveMode, joint.stiffness, joint.damping = DofDriveMode.DOF_MODE_POS, kp, joint.damping + kv
    elif kv:
        joint.driveMode, joint.damping = DofDriveMode.DOF_MODE_VEL, kv
    else:
        joint.driveMode = DofDriveMode.DOF_MODE_EFFORT


def _collapse(spec: mujoco.MjSpec) -> None:
    """Makes each body that has no joint a part of its parent."""
    state_inertias(spec, spec.compile())
    for body in reversed([body for body in spec.bodies[2:] if not body.joints]):
        for exclude in [each for each in spec.excludes if body.name in (each.bodyname1, each.bodyname2)]:
            spec.delete(exclude)
        parent = body.parent
        body.to_frame()
        if not np.isnan(parent.fullinertia[0]):  # the merged inertia, beside which MuJoCo leaves the old one
            parent.inertia, parent.iquat = np.zeros(3), (1, 0, 0, 0)
