"""The Jacobians and the mass matrix of an actor, for controllers in task space.

Columns are the actor's joints. One that is not fixed has six more before them: its root's velocities, as in its state.
A Jacobian's rows are the velocities of a body's centre of mass and of its turning. A fixed base has none.
"""

from __future__ import annotations

import numpy as np
import torch

from isaac_eval.errors import UsageError, suggest
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.sim.actors import count_bodies
from isaac_eval.gym_api.sim.sim import Sim
from isaac_eval.gym_api.values.enums import DofType
from isaac_eval.gym_api.values.quaternions import quat_apply
from isaac_eval.gym_api.values.tensor import Tensor


class _ActorMatrices:
    """Computes the matrices of one actor, in all envs."""

    def __init__(self, sim: Sim, name: str) -> None:
        env, names = sim.envs[0], [actor.name for actor in sim.envs[0].actors]
        if name not in names:
            raise UsageError(f"The task asks for the matrices of {name}, which is no actor. {suggest(name, names)}")
        self._world, self._envs, self._actor = sim.world, sim.envs, names.index(name)
        asset, new = env.actors[self._actor].asset, sim.physics.state.qpos.new_tensor
        model, first = asset.robot.model, env.first_index(self._actor, count_bodies)
        if (model.body_jntnum[asset.body_ids[1:]] > 1).sum() > len(asset.ball_joints()):
            raise unsupported(f"the Jacobian or mass matrix of {asset.path.name}, which has bodies on two joints")
        self._bodies, self._is_fixed = slice(first, first + len(asset.body_ids)), asset.options.fix_base_link
        self._children = [asset.body_ids.index(body) for body in model.jnt_bodyid[asset.joint_ids]]
        self._axes, self._anchors = new(model.jnt_axis[asset.joint_ids]), new(model.jnt_pos[asset.joint_ids])
        self._turns = new([asset.dof_type(dof) == DofType.DOF_ROTATION for dof in range(len(asset.dofs))]).bool()
        moved = np.equal.outer(np.arange(len(asset.body_ids)), self._children)
        for row, body in enumerate(asset.body_ids[1:], 1):
            moved[row] |= moved[asset.body_ids.index(model.body_parentid[body])]
        self._moved = new(moved)

    def _all_jacobians(self) -> tuple[torch.Tensor, torch.Tensor]:
        """(num_envs, bodies, 6, columns), and the bodies' rotations."""
        bodies = self._world.bodies
        position, turn = self._world.body_states()[:, self._bodies, :7].split((3, 4), 2)
        centres = position + quat_apply(turn, bodies.centres[:, self._bodies])
        of_child, shape = turn[:, self._children], (len(turn), -1, 3)
        axes = quat_apply(of_child, self._axes.expand(shape))
        anchors = position[:, self._children] + quat_apply(of_child, self._anchors.expand(shape))
        turns, moved = self._turns, self._moved
        if not self._is_fixed:  # as three slides and three hinges at the root's centre of mass
            axes = torch.cat((torch.eye(3).to(axes).repeat(len(turn), 2, 1), axes), 1)
            anchors = torch.cat((centres[:, :1].expand(-1, 6, -1), anchors), 1)
            turns = torch.cat((torch.arange(6, device=turns.device) >= 3, turns))
            moved = torch.nn.functional.pad(moved, (6, 0), value=1.0)
        axes, turns = axes[:, None], turns[:, None]
        linear = torch.where(turns, torch.linalg.cross(axes, centres[:, :, None] - anchors[:, None]), axes)
        return (torch.cat((linear, (axes * turns).expand_as(linear)), 3) * moved[..., None]).transpose(2, 3), turn

    def jacobians(self) -> torch.Tensor:
        return self._all_jacobians()[0][:, int(self._is_fixed) :]

    def mass_matrix(self) -> torch.Tensor:
        """With the armature that the task gave, and without what only steadies the simulation."""
        (jacobians, turn), bodies = self._all_jacobians(), self._world.bodies
        linear, angular = jacobians.split(3, 2)
        units = torch.eye(3).to(turn).expand(*turn.shape[:2], 3, 3)
        local = quat_apply(turn[:, :, None].expand(-1, -1, 3, -1), units) @ angular
        moving = bodies.masses[:, self._bodies, None] * (linear.mT @ linear)
        matrix = (moving + local.mT @ bodies.inertias[:, self._bodies] @ local).sum(1)
        armature = turn.new_tensor(
            np.array([env.actors[self._actor].properties.dofs["armature"] for env in self._envs])
        )
        return matrix + torch.nn.functional.pad(armature, (0 if self._is_fixed else 6, 0)).diag_embed()


class MatrixCalls:
    """Part of the `Gym`."""

    def acquire_jacobian_tensor(self, sim: Sim, name: str) -> Tensor:
        return Tensor(sim.tensors.derive("jacobian", name, _ActorMatrices(sim, name).jacobians))

    def acquire_mass_matrix_tensor(self, sim: Sim, name: str) -> Tensor:
        return Tensor(sim.tensors.derive("mass_matrix", name, _ActorMatrices(sim, name).mass_matrix))

    def refresh_jacobian_tensors(self, sim: Sim) -> bool:
        sim.tensors.refresh_derived("jacobian")
        return True

    def refresh_mass_matrix_tensors(self, sim: Sim) -> bool:
        sim.tensors.refresh_derived("mass_matrix")
        return True
