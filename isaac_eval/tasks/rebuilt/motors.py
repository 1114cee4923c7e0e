"""A contract's motors as MuJoCo actuators, so that the physics needs no Python between its steps."""

from __future__ import annotations

import math

import mujoco
import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.registry import last_word, registered
from isaac_eval.tasks.robots.robot import Robot

STANDARD_MOTORS = ("implicit", "ideal", "dc")
NO_LIMIT = 1e9


class Motors:
    """Each array has one entry for each of `Joints.names`. The first actuators are theirs, in that order."""

    def __init__(self, joints: Joints, robot: Robot) -> None:
        self._names = names = joints.names
        self.kinds = [joints.motors[name] for name in names]
        for kind in self.kinds:
            if kind not in STANDARD_MOTORS and not registered("motor", kind):
                raise UsageError(
                    f"The run's motor {kind} is not known here. Write it in a few lines, with "
                    f'isaac_eval.register_term("motor", "{last_word(kind)}", function) and imports=[your_module]. Or '
                    "stand a PD controller in for it: eval.task.motor=ideal, with eval.task.stiffness= and "
                    "eval.task.damping= where the run has none."
                )
        self.is_users = np.array([kind not in STANDARD_MOTORS for kind in self.kinds])
        self.is_dc = np.array([kind == "dc" for kind in self.kinds])
        needed = np.where(self.is_users, 0.0, math.nan)
        self.stiffness, self.damping = joints.values("stiffness", needed), joints.values("damping", needed)
        if not (self.is_users | (self.stiffness > 0))[joints.driven].any():
            raise UsageError("The task's stiffness is 0, so no action moves a joint. Set it with eval.task.stiffness=.")
        source = robot.source
        efforts = joints.values("effort_limit", [source.effort_limits.get(name, NO_LIMIT) for name in names])
        self.effort_limit = efforts.clip(1e-9, NO_LIMIT)
        unstated = np.where(self.is_dc, math.nan, NO_LIMIT)
        speeds = [source.velocity_limits.get(name, other) for name, other in zip(names, unstated)]
        self.velocity_limit = joints.values("velocity_limit", speeds).clip(1e-3, NO_LIMIT)
        self.saturation_effort = joints.values("saturation_effort", self.effort_limit).clip(1e-9, NO_LIMIT)
        self.slopes = np.where(self.is_dc, self.saturation_effort / self.velocity_limit, 0.0)

    def add_to(self, spec: mujoco.MjSpec) -> None:
        """A DC motor's torque lies within the saturation effort of the line `-slope * velocity`. So one actuator
        gives the PD torque less that line, clamped; a second adds the line; and the joint clamps the sum.
        """
        slopes, limits = self.slopes, np.where(self.is_dc, self.saturation_effort, self.effort_limit)
        for index, name in enumerate(self._names):
            gain, damping = self.stiffness[index], self.damping[index] - slopes[index]
            _add_actuator(spec, name, (1, 0, 0) if self.is_users[index] else (gain, -gain, -damping), limits[index])
            joint = spec.joint(name)
            joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE
            joint.actfrcrange = -self.effort_limit[index], self.effort_limit[index]
        for index in np.flatnonzero(self.is_dc).tolist():
            _add_actuator(spec, self._names[index], (0, 0, -slopes[index]), NO_LIMIT)

    def add_sensors(self, spec: mujoco.MjSpec) -> None:
        """Adds a sensor of each joint's torque, and with DC motors one of each first actuator's force after those."""
        for name in self._names:
            spec.add_sensor(type=mujoco.mjtSensor.mjSENS_JOINTACTFRC, objtype=mujoco.mjtObj.mjOBJ_JOINT, objname=name)
        for actuator, name in zip(spec.actuators, self._names):
            actuator.name = name
            if self.is_dc.any():
                spec.add_sensor(
                    type=mujoco.mjtSensor.mjSENS_ACTUATORFRC, objtype=mujoco.mjtObj.mjOBJ_ACTUATOR, objname=name
                )


def _add_actuator(spec: mujoco.MjSpec, joint: str, gains: tuple[float, float, float], limit: float) -> None:
    """`gains` multiply the control, the position and the velocity. Nothing is left to the model's defaults."""
    actuator = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.dyntype, actuator.gaintype = mujoco.mjtDyn.mjDYN_NONE, mujoco.mjtGain.mjGAIN_FIXED
    actuator.biastype, actuator.gear = mujoco.mjtBias.mjBIAS_AFFINE, np.eye(6)[0]
    # Where the first two cancel exactly, MuJoCo takes a positive third for a damping ratio.
    actuator.gainprm[:3], actuator.biasprm[:3] = (gains[0] + 1e-9 * (gains[2] > 0), 0, 0), (0, *gains[1:])
    actuator.ctrllimited, actuator.inheritrange = mujoco.mjtLimited.mjLIMITED_FALSE, 0
    actuator.forcelimited, actuator.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, (-limit, limit)
