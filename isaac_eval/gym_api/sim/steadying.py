"""Keeps the torques that a task computes itself stable on light links.

Such a torque is held for a whole `simulate`. Where its gain takes more than twice a joint's momentum in that time, the
joint shakes ever harder. The cure is armature, and since that also changes how the robot moves, each joint gets only
what its gain needs. The gains are measured, because they may be anywhere in the task's code, or in a network.
"""

from __future__ import annotations

import mujoco
import numpy as np
from torch import Tensor

from isaac_eval.gym_api.sim.layout import Layout

MOST_LOOP_GAIN = 1.6  # 2 is the edge, and the rest is for the poses that are not tried
USUAL_ARMATURE = 0.01  # kg m^2: what a joint is taken to need where its gain is not known
_SHARES = 20  # in which a joint's armature is raised
_SHAKE = 0.125  # rad/s
_SAMPLES = 32
_AGREEING = 0.75  # of the samples must have one sign, or the torque is noise


class GainProbe:
    """Shows a task joints that shake from one torque to the next, and notes how its torques answer."""

    def __init__(self, positions: Tensor, step: float) -> None:
        self._positions, self._step = positions.clone(), step
        self._seen: list[np.ndarray] = []
        self._torques: list[np.ndarray] = []

    @property
    def count(self) -> int:
        """How many torques the task has set."""
        return len(self._torques)

    @property
    def is_done(self) -> bool:
        return self.count >= _SAMPLES

    def joint_state(self) -> tuple[Tensor, Tensor]:
        """Positions and velocities, as a step of the fastest shaking leaves them."""
        velocity = _SHAKE if self.count % 2 else -_SHAKE
        return self._positions + velocity * self._step / 2, self._positions.new_full(self._positions.shape, velocity)

    def note(self, velocities: Tensor, torques: Tensor) -> None:
        """The task set these torques while its tensor held these velocities."""
        self._seen.append(velocities.cpu().numpy().copy())
        self._torques.append(torques.cpu().numpy().copy())

    def gains(self) -> np.ndarray:
        """N m s/rad for each joint. NaN where a torque stayed at some value, as it does at its limit."""
        torques, changes = np.array(self._torques), np.diff(self._seen, axis=0)
        is_shaken = np.isclose(np.abs(changes), 2 * _SHAKE)  # and not reset by the task
        slopes = np.ma.masked_array(np.diff(torques, axis=0) / np.where(is_shaken, changes, 1), ~is_shaken)
        typical = np.ma.median(np.ma.masked_invalid(slopes), axis=0).filled(0)
        typical[(slopes * typical > 0).mean(axis=0).filled(0) < _AGREEING] = 0
        gains = np.ma.median(np.ma.masked_equal(np.abs(typical), 0), axis=0).filled(0)  # over the envs that answered
        # Rounded, so as not to depend on where the envs started. The factor keeps round gains off a tie.
        gains = np.array([float(f"{1.001 * gain:.3g}") for gain in gains])
        return np.where((gains == 0) & torques.any(axis=(0, 1)), np.nan, gains)


def needed_armature(model: mujoco.MjModel, layout: Layout, enough: np.ndarray) -> np.ndarray:
    """Each joint's armature, raised from the model's own until no motion of the joints meets too little inertia.

    `enough` is the inertia at which each joint is stable by itself.
    """
    data, columns = mujoco.MjData(model), layout.dof_qvel
    own = model.dof_armature[columns]
    armature, root = own.copy(), np.sqrt(enough)
    for pose in layout.resting_poses if (enough > own).any() else ():
        data.qpos[layout.dof_qpos] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_makeM(model, data)
        mujoco.mj_factorM(model, data)
        response = np.empty((len(columns), model.nv))
        mujoco.mj_solveM(model, data, response, np.eye(model.nv)[columns])
        inertia = np.linalg.inv(response[:, columns]) - np.diag(own)  # as the joints feel it, with the base free
        while (armature < enough).any():
            loop_gains, motions = np.linalg.eigh(root[:, None] * np.linalg.inv(inertia + np.diag(armature)) * root)
            if loop_gains[-1] <= 1:
                break
            joint = np.where(armature < enough, np.abs(motions[:, -1]), -1).argmax()
            armature[joint] = min(armature[joint] + enough[joint] / _SHARES, enough[joint])
    return np.where(armature > own, armature, 0.0)
