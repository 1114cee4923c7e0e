"""The actors' roots and bodies in all envs, as Isaac Gym has them.

A state is 13 numbers: the position of the body's frame from its env's origin, its rotation as xyzw, the velocity of its
centre of mass, and its angular velocity. Both velocities are in the world's frame.
"""

from __future__ import annotations

from typing import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.linalg import cross

from isaac_eval.gym_api.sim.actors import Actor
from isaac_eval.gym_api.sim.joints import columns
from isaac_eval.gym_api.sim.model import Built
from isaac_eval.gym_api.values.quaternions import quat_apply, quat_conjugate
from isaac_eval.physics.editable.protocol import EditablePhysics

_NO_SPEED_LIMIT = 1000.0  # m/s or rad/s; no robot gets there before it counts as diverged


def _products_to_axes() -> np.ndarray:
    """(16, 9): from the products of an xyzw quaternion's parts to where its three axes point, in one product."""
    table = np.zeros((4, 4, 3, 3))
    table[3, 3] = np.eye(3)
    for axis, unit in enumerate(np.eye(3)):
        table[axis, axis] -= np.eye(3)
        table[3, axis] = 2 * np.cross(unit, np.eye(3))
        for other in range(3):
            table[axis, other, axis, other] += 2
    return table.reshape(16, 9)


class Bodies:
    """Reads and sets the bodies' states, and applies forces to them."""

    def __init__(self, built: Built, actors: Sequence[Actor], physics: EditablePhysics, origins: np.ndarray) -> None:
        """`origins` is (num_envs, 3): where each env lies on the ground."""
        model, layout, state = built.model, built.layout, physics.state
        self._physics, device = physics, state.qpos.device
        self._ids = columns(layout.bodies, device)
        self._trees = torch.tensor(model.body_rootid[layout.bodies], dtype=torch.long, device=device)
        self._origins, self._is_placed = state.qpos.new_tensor(origins), bool(origins.any())
        self._to_axes = state.qpos.new_tensor(_products_to_axes())
        # For each actor, its live position, wxyz rotation and velocities. One that is fixed has no velocities.
        self._roots: list[tuple[Tensor, Tensor, Tensor | None]] = []
        self._speed_limits: list[tuple[Tensor, float]] = []
        for root, actor in zip(layout.roots, actors):
            if (mocap := model.body_mocapid[root]) >= 0:
                self._roots.append((physics.inputs.mocap_pos[:, mocap], physics.inputs.mocap_quat[:, mocap], None))
                continue
            pose = state.qpos.narrow(1, int(model.jnt_qposadr[model.body_jntadr[root]]), 7)
            velocity = state.qvel.narrow(1, int(model.body_dofadr[root]), 6)
            self._roots.append((pose[:, :3], pose[:, 3:], velocity))
            limits = actor.asset.options.max_linear_velocity, actor.asset.options.max_angular_velocity
            self._speed_limits += [each for each in zip(velocity.split(3, 1), limits) if each[1] < _NO_SPEED_LIMIT]
        options = [actor.asset.options for actor in actors for _ in actor.asset.body_names]
        drag = np.array([(each.linear_damping, each.angular_damping) for each in options])
        # A step cannot take more than all of a body's speed.
        most = 1 / (model.opt.timestep * built.substeps)
        self._drag = state.qpos.new_tensor(drag.clip(0, most)) if drag.any() else None
        shape = len(state.qpos), len(layout.bodies)
        self.masses, self.centres = state.qpos.new_zeros(*shape, 1), state.qpos.new_zeros(*shape, 3)
        self._root_centres = [self.centres[:, row] for row in np.flatnonzero(np.isin(layout.bodies, layout.roots))]
        self.inertias = state.qpos.new_zeros(*shape, 3, 3)
        self.wrenches = state.qpos.new_zeros(*shape, 6)  # for the next step only: at the centre of mass, in the world
        self._is_pushed = False

    def set_masses(self, envs: np.ndarray, bodies: np.ndarray) -> None:
        """These envs' bodies have these properties."""
        rows = torch.as_tensor(envs)
        for tensor, values in ((self.masses, "mass"), (self.centres, "com"), (self.inertias, "inertia")):
            tensor[rows] = tensor.new_tensor(bodies[values].copy()).view(tensor.shape[1:])

    def root_pose(self, actor: int) -> tuple[Tensor, Tensor]:
        """(num_envs, 3) and (num_envs, 4)."""
        position, rotation, _ = self._roots[actor]
        return position - self._origins, torch.cat((rotation[:, 1:], rotation[:, :1]), 1)

    def root_state(self, actor: int) -> Tensor:
        """(num_envs, 13)."""
        (position, turn), velocity = self.root_pose(actor), self._roots[actor][2]
        if velocity is None:
            return torch.cat((position, turn, position.new_zeros(len(position), 6)), 1)
        linear, spin = velocity.chunk(2, 1)
        in_its_frame = torch.stack((cross(spin, self._root_centres[actor]), spin), 1)
        axes = ((turn.unsqueeze(2) * turn.unsqueeze(1)).flatten(1) @ self._to_axes).view(-1, 3, 3)
        swept, spin = torch.bmm(in_its_frame, axes).unbind(1)
        return torch.cat((position, turn, linear + swept, spin), 1)

    def set_root_state(self, actor: int, states: Tensor, chosen: Tensor) -> None:
        """From (num_envs, 13), in the envs that are `chosen`, which is (num_envs, 1)."""
        position, rotation, velocity = self._roots[actor]
        place, turn, linear, angular = states.split((3, 4, 3, 3), 1)
        length = turn.norm(dim=1, keepdim=True)
        turn = turn / length.clamp_min(1e-9)
        turn[:, 3:] += length == 0
        position.copy_(torch.where(chosen, place + self._origins, position))
        rotation.copy_(torch.where(chosen, turn.roll(1, 1), rotation))
        if velocity is not None:
            linear = linear - cross(angular, quat_apply(turn, self._root_centres[actor]))
            wanted = torch.cat((linear, quat_apply(quat_conjugate(turn), angular)), 1)
            velocity.copy_(torch.where(chosen, wanted, velocity))

    def push(self, actor: int, change: Tensor) -> None:
        """Adds (num_envs, 3) to the velocity of an actor that can move."""
        if (velocity := self._roots[actor][2]) is not None:
            velocity[:, :3] += change

    def states(self, from_origins: bool = True) -> Tensor:
        """(num_envs, bodies, 13)."""
        placed, ids = self._physics.kinematics(), self._ids
        spin, linear = placed.cvel[:, ids].split(3, 2)
        linear = linear + cross(spin, placed.xipos[:, ids] - placed.subtree_com[:, self._trees])
        positions = placed.xpos[:, ids]
        if from_origins and self._is_placed:
            positions = positions - self._origins[:, None]
        return torch.cat((positions, placed.xquat[:, ids].roll(-1, 2), linear, spin), 2)

    def apply(self, forces: Tensor | None, torques: Tensor | None, points: Tensor | None, is_local: bool) -> None:
        """Adds to the next step's wrenches. Each is (num_envs, bodies, 3), in the bodies' frames or the envs'."""
        if is_local or points is not None:
            position, turn = self.states()[..., :7].split((3, 4), 2)
            if is_local:
                forces, torques = (each if each is None else quat_apply(turn, each) for each in (forces, torques))
            if points is not None and forces is not None:
                from_frame = quat_apply(turn, points) if is_local else points - position
                torques = cross(from_frame - quat_apply(turn, self.centres), forces)
        for part, added in zip(self.wrenches.split(3, 2), (forces, torques)):
            if added is not None:
                part += added
        self._is_pushed = True

    def send_forces(self) -> None:
        """Hands the wrenches to the physics, with the drag of the assets' damping."""
        if self._drag is not None:
            _, turn, linear, angular = self.states().split((3, 4, 3, 3), 2)
            momentum = quat_apply(turn, (self.inertias @ quat_apply(quat_conjugate(turn), angular)[..., None])[..., 0])
            self.apply(-self._drag[:, :1] * self.masses * linear, -self._drag[:, 1:] * momentum, None, is_local=False)
        if self._is_pushed:
            self._physics.inputs.xfrc_applied[:, self._ids] = self.wrenches

    def end_step(self) -> None:
        """Takes the wrenches away, and holds each root within its asset's top speeds."""
        if self._is_pushed:
            self._physics.inputs.xfrc_applied.zero_()
            self.wrenches.zero_()
            self._is_pushed = False
        for velocity, limit in self._speed_limits:
            velocity *= (limit / velocity.norm(dim=1, keepdim=True).clamp_min(1e-9)).clamp_max(1)

    def expect_wrenches(self) -> None:
        """For a caller that has written to `wrenches` itself."""
        self._is_pushed = True
