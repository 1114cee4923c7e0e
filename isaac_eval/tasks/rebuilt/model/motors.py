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
from isaac_eval.tasks.rebuilt.motors.kinds import IN_THE_MODEL, NETWORK, REMOTIZED, computed_kind, is_known_motor
from isaac_eval.tasks.rebuilt.registry import last_word
from isaac_eval.tasks.robots.robot import Robot

NO_LIMIT = 1e9
_OVERSPEED = 0.05  # of its speed limit: how much faster a motor's whole torque turns a joint
_USUAL_EFFORT = 100.0  # N m, which stands for that torque where the motor has no limit


class Motors:
    """The kind, gains and limits of each of `Joints.names`. The model's first actuators are theirs, in that order."""

    def __init__(self, joints: Joints, robot: Robot, actions: Sequence[ActionTerm]) -> None:
        self._names = names = joints.names
        self.kinds = [joints.motors[name] for name in names]
        for kind in self.kinds:
            if not is_known_motor(kind):
                raise UsageError(
                    f"The run's motor {kind} is not known here. Write it in a few lines, with "
                    f'isaac_eval.register_term("motor", "{last_word(kind)}", function) and imports=[your_module]. Or '
                    "stand a PD controller in for it: eval.task.motor=ideal, with eval.task.stiffness= and "
                    "eval.task.damping= where the run has none."
                )
        computed = np.array([computed_kind(kind) for kind in self.kinds])
        self.is_function = np.array([kind not in IN_THE_MODEL for kind in self.kinds])  # which gives its torque
        self.is_remotized, self.is_network = computed == REMOTIZED, computed == NETWORK
        self.is_registered = self.is_function & (computed == "")
        self.is_passive = np.array(self.kinds) == PASSIVE
        has_curve = np.isin(names, list(joints.named("saturation_effort")))
        self.is_dc = (np.array(self.kinds) == "dc") | (self.is_network & has_curve)  # whose torque falls with speed
        self._set_gains(joints, actions)
        source = robot.source
        own = np.where(self.is_remotized, NO_LIMIT, [source.effort_limits.get(name, NO_LIMIT) for name in names])
        self.effort_limit = joints.values("effort_limit", own).clip(1e-9, NO_LIMIT)
        unstated = np.where(self.is_dc, math.nan, NO_LIMIT)
        speeds = [source.velocity_limits.get(name, other) for name, other in zip(names, unstated)]
        self.velocity_limit = joints.values("velocity_limit", speeds).clip(1e-3, NO_LIMIT)
        self.saturation_effort = joints.values("saturation_effort", self.effort_limit).clip(1e-9, NO_LIMIT)
        self._speed_limit = joints.values("joint_speed_limit", NO_LIMIT).clip(1e-3, NO_LIMIT)
        self._has_brake = (self._speed_limit < NO_LIMIT) & ~self.is_dc & ~self.is_passive
        self._braked_effort = np.where(self.effort_limit < NO_LIMIT, self.effort_limit, _USUAL_EFFORT) * self._has_brake
        top_speed = np.minimum(self.velocity_limit, self._speed_limit)
        self.slopes = np.where(self.is_dc, self.saturation_effort / top_speed, 0.0)
        # Whether the physics integrates the damping implicitly, for all of them.
        self.is_implicit = "implicit" in self.kinds or bool((self._has_brake | (self.is_network & self.is_dc)).any())

    def _set_gains(self, joints: Joints, actions: Sequence[ActionTerm]) -> None:
        kinds = np.array(joints.kinds_of_action)
        if unfit := np.array(self._names)[self.is_network & (kinds != "position")].tolist():
            raise UsageError(
                f"The motor of {unfit[0]} is an actuator network, which follows positions, and its action is "
                f"{joints.actions[unfit[0]]}. Give it another with eval.task.motor.{unfit[0]}=ideal."
            )
        has_none = self.is_passive | self.is_network
        self.stiffness, self.damping = (
            np.where(
                has_none, 0.0, joints.values(key, np.where(is_needed & ~has_none & ~self.is_registered, math.nan, 0))
            )
            for key, is_needed in (("stiffness", kinds == "position"), ("damping", kinds != "effort"))
        )
        self.gains = self.stiffness.copy()  # as `ActionTerm` explains them
        for term in actions:
            self.gains[term.joints] = term.gain(self.stiffness[term.joints], self.damping[term.joints])
        self.gains[self.is_passive] = 0.0
        if not (self.is_registered | self.is_network | (self.gains > 0))[joints.driven].any():
            key = "damping" if set(joints.actions.values()) == {"velocity"} else "stiffness"
            raise UsageError(f"The task's {key} is 0, so no action moves a joint. Set it with eval.task.{key}=.")

    @property
    def sensor_count(self) -> int:
        """How many numbers `add_sensors` puts at the start of `sensordata`."""
        return len(self._names) * (2 if self.is_dc.any() else 1)

    def inertia_for_brakes(self, step: float) -> np.ndarray:
        """For each joint, the inertia that its whole torque brings to its speed limit in a step. 0 without a brake."""
        return self._braked_effort * step / self._speed_limit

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
            terms = self.gains[index], -self.stiffness[index], slopes[index] - self.damping[index]
            _add_actuator(spec, name, (1, 0, slopes[index]) if self.is_function[index] else terms, limits[index])
            joint = spec.joint(name)
            joint.actfrclimited = mujoco.mjtLimited(int(not self._has_brake[index]))  # a brake has no limit
            joint.actfrcrange = -self.effort_limit[index], self.effort_limit[index]
        for index in np.flatnonzero(self.is_dc).tolist():
            _add_actuator(spec, self._names[index], (0, 0, -slopes[index]), NO_LIMIT)
        for index in np.flatnonzero(self._has_brake).tolist():
            self._add_brake(spec, index)

    def _add_brake(self, spec: mujoco.MjSpec, index: int) -> None:
        """MuJoCo has no limit on a joint's speed. These two dampers cancel below it, and beyond it one is clamped."""
        top = self._speed_limit[index]
        damping = self._braked_effort[index] / (_OVERSPEED * top)
        _add_actuator(spec, self._names[index], (0, 0, damping), damping * top)
        _add_actuator(spec, self._names[index], (0, 0, -damping), NO_LIMIT)

    def make_brakes_one_sided(self, model: mujoco.MjModel) -> None:
        """Turns each brake's pair into a damper for each way, which gives the same torque with no negative damping."""
        tops = self._speed_limit[self._has_brake]
        for first, top in zip(range(model.nu - 2 * len(tops), model.nu, 2), tops):
            damping, pair = model.actuator_biasprm[first, 2], slice(first, first + 2)
            model.actuator_biasprm[pair, :3] = (damping * top, 0, -damping), (-damping * top, 0, -damping)
            model.actuator_forcerange[pair] = (-NO_LIMIT, 0), (0, NO_LIMIT)

    def add_sensors(self, spec: mujoco.MjSpec) -> None:
        """Adds a sensor of each motor's torque, and with DC motors one of each first actuator's force after those."""
        of_joint = {"type": mujoco.mjtSensor.mjSENS_JOINTACTFRC, "objtype": mujoco.mjtObj.mjOBJ_JOINT}
        of_actuator = {"type": mujoco.mjtSensor.mjSENS_ACTUATORFRC, "objtype": mujoco.mjtObj.mjOBJ_ACTUATOR}
        for actuator, name, has_brake in zip(spec.actuators, self._names, self._has_brake):
            actuator.name = name
            spec.add_sensor(objname=name, **(of_actuator if has_brake else of_joint))
        for name in self._names if self.is_dc.any() else ():
            spec.add_sensor(objname=name, **of_actuator)


def _add_actuator(spec: mujoco.MjSpec, joint: str, gains: tuple[float, float, float], limit: float) -> None:
    """Adds one whose `gains` multiply the control, the position and the velocity. It takes no defaults."""
    actuator = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    actuator.dyntype, actuator.gaintype = mujoco.mjtDyn.mjDYN_NONE, mujoco.mjtGain.mjGAIN_FIXED
    actuator.biastype, actuator.gear = mujoco.mjtBias.mjBIAS_AFFINE, np.eye(6)[0]
    # Where the first two cancel exactly, MuJoCo takes a positive third for a damping ratio.
    actuator.gainprm[:3], actuator.biasprm[:3] = (gains[0] + 1e-9 * (gains[2] > 0), 0, 0), (0, *gains[1:])
    actuator.ctrllimited, actuator.inheritrange = mujoco.mjtLimited.mjLIMITED_FALSE, 0
    actuator.forcelimited, actuator.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, (-limit, limit)
