"""A contract's motors as MuJoCo actuators, so that the physics needs no Python between its steps."""

from __future__ import annotations

import math
from typing import Sequence

import mujoco
import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import PASSIVE
from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.model.action_terms import ActionTerm
from isaac_eval.tasks.rebuilt.registry import last_word, registered
from isaac_eval.tasks.robots.robot import Robot

STANDARD_MOTORS = ("implicit", "ideal", "dc", PASSIVE)
NO_LIMIT = 1e9
_OVERSPEED = 0.05  # of its speed limit: how much faster a motor's whole torque turns a joint
_USUAL_EFFORT = 100.0  # N m, which stands for that torque where the motor has no limit


class Motors:
    """The kind, gains and limits of each of `Joints.names`. The model's first actuators are theirs, in that order."""

    def __init__(self, joints: Joints, robot: Robot, actions: Sequence[ActionTerm]) -> None:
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
        self.is_dc, self.is_passive = np.array(self.kinds) == "dc", np.array(self.kinds) == PASSIVE
        needed = np.where(self.is_users | self.is_passive, 0.0, math.nan)
        self.stiffness = np.where(self.is_passive, 0.0, joints.values("stiffness", needed))
        self.damping = np.where(self.is_passive, 0.0, joints.values("damping", needed))
        self._gains, self._biases, pose = self.stiffness.copy(), np.zeros(len(names)), joints.values("default_pose", 0)
        for term in actions:
            own = term.joints
            self._gains[own], self._biases[own] = term.gain_and_bias(self.stiffness[own], self.damping[own], pose[own])
        if not (self.is_users | (self._gains > 0))[joints.driven].any():
            raise UsageError("The task's stiffness is 0, so no action moves a joint. Set it with eval.task.stiffness=.")
        source = robot.source
        efforts = joints.values("effort_limit", [source.effort_limits.get(name, NO_LIMIT) for name in names])
        self.effort_limit = efforts.clip(1e-9, NO_LIMIT)
        unstated = np.where(self.is_dc, math.nan, NO_LIMIT)
        speeds = [source.velocity_limits.get(name, other) for name, other in zip(names, unstated)]
        self.velocity_limit = joints.values("velocity_limit", speeds).clip(1e-3, NO_LIMIT)
        self.saturation_effort = joints.values("saturation_effort", self.effort_limit).clip(1e-9, NO_LIMIT)
        self._speed_limit = joints.values("joint_speed_limit", NO_LIMIT).clip(1e-3, NO_LIMIT)
        self._has_brake = (self._speed_limit < NO_LIMIT) & ~self.is_dc & ~self.is_passive
        top_speed = np.minimum(self.velocity_limit, self._speed_limit)
        self.slopes = np.where(self.is_dc, self.saturation_effort / top_speed, 0.0)
        # Whether the physics integrates the damping implicitly, for all of them.
        self.is_implicit = "implicit" in self.kinds or bool(self._has_brake.any())

    @property
    def sensor_count(self) -> int:
        """How many numbers `add_sensors` puts at the start of `sensordata`."""
        return len(self._names) * (2 if self.is_dc.any() else 1)

    def notes(self) -> list[str]:
        """What is only approximated."""
        slowed = np.array(self._names)[self.is_dc & (self._speed_limit < self.velocity_limit)]
        if not slowed.size:
            return []
        return [
            f"The DC motors of {', '.join(slowed)} are faster than joint_speed_limit allows. Their torque is taken to "
            "fall to nothing at that speed, so they are weaker on the way there than in training."
        ]

    def add_to(self, spec: mujoco.MjSpec) -> None:
        """Adds the actuators.

        A DC motor's torque lies within the saturation effort of the line `-slope * velocity`. So one actuator gives the
        PD torque less that line, clamped; a second adds the line; and the joint clamps the sum.
        """
        slopes, limits = self.slopes, np.where(self.is_dc, self.saturation_effort, self.effort_limit)
        for index, name in enumerate(self._names):
            terms = self._gains[index], -self.stiffness[index], slopes[index] - self.damping[index], self._biases[index]
            _add_actuator(spec, name, (1, 0, 0, 0) if self.is_users[index] else terms, limits[index])
            joint = spec.joint(name)
            joint.actfrclimited = mujoco.mjtLimited(int(not self._has_brake[index]))  # a brake has no limit
            joint.actfrcrange = -self.effort_limit[index], self.effort_limit[index]
        for index in np.flatnonzero(self.is_dc).tolist():
            _add_actuator(spec, self._names[index], (0, 0, -slopes[index], 0), NO_LIMIT)
        for index in np.flatnonzero(self._has_brake).tolist():
            self._add_brake(spec, index)

    def _add_brake(self, spec: mujoco.MjSpec, index: int) -> None:
        """MuJoCo has no limit on a joint's speed. These two dampers cancel below it, and beyond it one is clamped."""
        top, effort = self._speed_limit[index], self.effort_limit[index]
        damping = (effort if effort < NO_LIMIT else _USUAL_EFFORT) / (_OVERSPEED * top)
        _add_actuator(spec, self._names[index], (0, 0, damping, 0), damping * top)
        _add_actuator(spec, self._names[index], (0, 0, -damping, 0), NO_LIMIT)

    def add_sensors(self, spec: mujoco.MjSpec) -> None:
        """Adds a sensor of each motor's torque, and with DC motors one of each first actuator's force after those."""
        of_joint = {"type": mujoco.mjtSensor.mjSENS_JOINTACTFRC, "objtype": mujoco.mjtObj.mjOBJ_JOINT}
        of_actuator = {"type": mujoco.mjtSensor.mjSENS_ACTUATORFRC, "objtype": mujoco.mjtObj.mjOBJ_ACTUATOR}
        for actuator, name, has_brake in zip(spec.actuators, self._names, self._has_brake):
            actuator.name = name
            spec.add_sensor(objname=name, **(of_actuator if has_brake else of_joint))
        for name in self._names if self.is_dc.any() else ():
            spec.add_sensor(objname=name, **of_actuator)


def _add_actuator(spec: mujoco.MjSpec, joint: str, gains: tuple[float, ...], limit: float) -> None:
    """Adds one whose `gains` multiply the control, the position, the velocity and 1. It takes no defaults."""
    actuator = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.dyntype, actuator.gaintype = mujoco.mjtDyn.mjDYN_NONE, mujoco.mjtGain.mjGAIN_FIXED
    actuator.biastype, actuator.gear = mujoco.mjtBias.mjBIAS_AFFINE, np.eye(6)[0]
    # Where the first two cancel exactly, MuJoCo takes a positive third for a damping ratio.
    actuator.gainprm[:3], actuator.biasprm[:3] = (gains[0] + 1e-9 * (gains[2] > 0), 0, 0), (gains[3], *gains[1:3])
    actuator.ctrllimited, actuator.inheritrange = mujoco.mjtLimited.mjLIMITED_FALSE, 0
    actuator.forcelimited, actuator.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, (-limit, limit)
