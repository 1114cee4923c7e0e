"""The joints of all envs as Isaac Gym has them: (num_envs, dofs), in its order."""

from __future__ import annotations

import math
from typing import Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.gym_api.sim.actors import Actor
from isaac_eval.gym_api.sim.ball_joints import BallJoints
from isaac_eval.gym_api.sim.model import Built
from isaac_eval.gym_api.sim.properties import drive_gains, is_driven
from isaac_eval.gym_api.sim.speed_limits import Pacer
from isaac_eval.physics.protocol import State

_WRAP = 2 * math.pi  # PhysX keeps a joint that has no limits within this of zero


def columns(indices: np.ndarray, device: torch.device) -> slice | Tensor:
    """An index for these columns: a slice if it can be, since that copies nothing."""
    if len(indices) and (np.diff(indices) == 1).all():
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return torch.tensor(indices, dtype=torch.long, device=device)


class Joints:
    """Reads and sets the joints' state, and turns efforts and targets into MuJoCo's controls."""

    def __init__(self, built: Built, actors: Sequence[Actor], state: State) -> None:
        layout, device = built.layout, state.qpos.device
        self._state, self.count = state, len(layout.joints)
        self._qpos, self._qvel = (torch.tensor(each, device=device) for each in (layout.dof_qpos, layout.dof_qvel))
        qpos, qvel = columns(layout.dof_qpos, device), columns(layout.dof_qvel, device)
        is_in_order = isinstance(qpos, slice) and isinstance(qvel, slice)
        self._views = (state.qpos[:, qpos], state.qvel[:, qvel]) if is_in_order else None
        self.actors = torch.tensor(layout.dof_actors, device=device)
        self._balls = BallJoints(actors, device) if any(actor.asset.ball_joints() for actor in actors) else None
        is_free = ~np.concatenate([actor.properties.dofs["hasLimits"] for actor in actors])
        wraps = is_free & (built.model.jnt_type[layout.joints] == mujoco.mjtJoint.mjJNT_HINGE)
        self._wraps = torch.tensor(wraps, device=device) if wraps.any() else None
        self._controls = state.ctrl
        self._pacer = Pacer(built.model, state)
        # What the task sets. Each lasts until it is set again.
        shape = len(state.qpos), self.count
        self.efforts, self.position_targets, self.velocity_targets = state.qpos.new_zeros(3, *shape)
        self._drives = state.qpos.new_zeros(5, *shape)
        self._stiffness, self._damping, self._limit, self._is_driven, self._strength = self._drives
        self._has_drives = False

    def set_drives(self, envs: np.ndarray, dofs: np.ndarray, motor: float) -> None:
        """These envs' joints have these properties, and this multiple of their motors' strength."""
        values = np.stack([*drive_gains(dofs), dofs["effort"], is_driven(dofs), np.full(len(dofs), motor)])
        self._drives[:, torch.as_tensor(envs)] = self._drives.new_tensor(values)[:, None]
        self._has_drives |= bool(is_driven(dofs).any())

    def _hinges(self) -> tuple[Tensor, Tensor]:
        """The positions and velocities of MuJoCo's own joints, in which a ball joint is three hinges."""
        state = self._state
        return self._views or (state.qpos.index_select(1, self._qpos), state.qvel.index_select(1, self._qvel))

    def read(self) -> tuple[Tensor, Tensor]:
        """Positions and velocities. They may be the physics' own memory."""
        positions, velocities = self._hinges()
        if self._balls:
            positions, velocities = self._balls.ball_positions(positions), self._balls.ball_velocities(*self._hinges())
        if self._wraps is not None:
            beyond = self._wraps & (positions.abs() > _WRAP)
            positions = torch.where(beyond, (positions + _WRAP).remainder(2 * _WRAP) - _WRAP, positions)
        return positions, velocities

    def write(self, positions: Tensor, velocities: Tensor, chosen: Tensor) -> None:
        """Sets the joints that are `chosen`."""
        if self._balls:
            positions = self._balls.hinge_angles(positions)
            velocities = self._balls.hinge_speeds(positions, velocities)
        angles, speeds = self._hinges()
        self._state.qpos[:, self._qpos] = torch.where(chosen, positions, angles)
        self._state.qvel[:, self._qvel] = torch.where(chosen, velocities, speeds)
        # So that an episode does not depend on the one before, even in the last digit.
        self._state.qacc_warmstart.masked_fill_(chosen.any(1, keepdim=True), 0.0)

    def send_controls(self) -> None:
        """Gives the physics each motor's torque with its joint at rest at zero. MuJoCo adds the rest."""
        self._pacer.wind()
        efforts, targets = self.efforts, self.position_targets
        if self._balls:
            efforts = self._balls.hinge_torques(self._hinges()[0], efforts)
        self._controls.copy_(efforts)
        if self._has_drives:
            self._controls.addcmul_(self._stiffness, self._balls.hinge_angles(targets) if self._balls else targets)
            self._controls.addcmul_(self._damping, self.velocity_targets)

    def torques(self) -> Tensor:
        """What the motors give as the last step ends."""
        angles, speeds = self._hinges()
        wanted = self._controls - self._stiffness * angles - self._damping * speeds
        return wanted.clamp(-self._limit, self._limit) * self._strength

    def sensed_forces(self) -> Tensor:
        """What a joint's sensor reads: the torque of its drive, or else contacts, limits, springs and damping."""
        others = (self._state.qfrc_constraint + self._state.qfrc_passive)[:, self._qvel]
        return torch.where(self._is_driven > 0, self.torques(), others)
