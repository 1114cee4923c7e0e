"""A PD motor that drives its joint through a linkage, as Spot's knee does. Isaac Lab calls it RemotizedPDActuator."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.mdp.motors.state import MotorState
from isaac_eval.tasks.rebuilt.motors.kinds import RemotizedParams


class RemotizedMotor:
    """Its greatest torque depends on the joint's angle: linearly between a table's rows, and level beyond its ends."""

    def __init__(self, params: RemotizedParams, motor: MotorState) -> None:
        angles, torques = np.array(params.limits).T
        widths = np.diff(angles)
        slopes = np.divide(np.diff(torques), widths, out=np.zeros_like(widths), where=widths > 0)
        self._range = float(angles[0]), float(angles[-1])
        self._inner_angles = motor.constant(angles[1:-1])
        self._segments = motor.constant(np.column_stack((angles[:-1], torques[:-1], slopes)))
        # Live, (num_envs, joints): the share of its limit that each joint's torque took in the last physics step.
        self.load = motor.state("load", len(motor.names))

    def __call__(self, motor: MotorState) -> Tensor:
        angle = motor.position.clamp(*self._range)
        start, first_limit, slope = self._segments[torch.bucketize(angle, self._inner_angles)].unbind(2)
        limit = first_limit + slope * (angle - start)
        torque = motor.pd_torque.clamp(-limit, limit)
        torch.div(torque.abs(), limit.clamp(min=1e-9), out=self.load)
        return torque
