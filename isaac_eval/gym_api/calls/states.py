"""The older calls that read or set one actor's state. Tasks use them while they build a scene, and to aim a camera."""

from __future__ import annotations

import mujoco
import numpy as np
import torch
from numpy.lib.recfunctions import unstructured_to_structured

from isaac_eval.gym_api.sim.actors import Actor, Env, count_bodies, count_dofs
from isaac_eval.gym_api.values.enums import STATE_POS, STATE_VEL
from isaac_eval.gym_api.values.vectors import DofState, RigidBodyState, Transform


def _own_dofs(env: Env, actor: int) -> tuple[int, slice]:
    first = env.first_index(actor, count_dofs)
    return env.index, slice(first, first + count_dofs(env.actors[actor]))


def _at_the_start(actor: Actor) -> np.ndarray:
    """(bodies, 13), with no velocities."""
    asset, (x, y, z, w) = actor.asset, actor.pose.r
    data = mujoco.MjData(asset.robot.model)
    data.qpos[:7] = *actor.pose.p, w, x, y, z
    data.qpos[asset.robot.model.jnt_qposadr[asset.joint_ids]] = actor.start["pos"]
    mujoco.mj_kinematics(asset.robot.model, data)
    poses = np.hstack([data.xpos, np.roll(data.xquat, -1, axis=1)])[asset.body_ids]
    return np.pad(poses, ((0, 0), (0, 6)))


class StateCalls:
    """Part of the `Gym`."""

    def get_actor_dof_states(self, env: Env, actor: int, flags: int) -> np.ndarray:
        if not env.sim.is_prepared:
            return env.actors[actor].start.copy()
        states = torch.stack(env.sim.world.joints.read(), 2)[_own_dofs(env, actor)]
        return unstructured_to_structured(states.cpu().numpy(), DofState.dtype)

    def set_actor_dof_states(self, env: Env, actor: int, states: np.ndarray, flags: int) -> bool:
        wanted = self.get_actor_dof_states(env, actor, flags)
        for key, flag in (("pos", STATE_POS), ("vel", STATE_VEL)):
            if flags & flag:
                wanted[key] = states[key]
        if not env.sim.is_prepared:
            env.actors[actor].start = wanted
            return True
        joints, own = env.sim.world.joints, _own_dofs(env, actor)
        positions, velocities, chosen = joints.efforts.new_zeros(3, *joints.efforts.shape)
        positions[own], velocities[own] = positions.new_tensor(np.array([wanted["pos"], wanted["vel"]]))
        chosen[own] = 1
        joints.write(positions, velocities, chosen.bool())
        return True

    def set_actor_dof_position_targets(self, env: Env, actor: int, targets: np.ndarray) -> bool:
        if env.sim.is_prepared:
            _set_own(env.sim.world.joints.position_targets, env, actor, targets)
        else:
            env.actors[actor].targets["pos"] = targets
        return True

    def set_actor_dof_velocity_targets(self, env: Env, actor: int, targets: np.ndarray) -> bool:
        if env.sim.is_prepared:
            _set_own(env.sim.world.joints.velocity_targets, env, actor, targets)
        else:
            env.actors[actor].targets["vel"] = targets
        return True

    def apply_actor_dof_efforts(self, env: Env, actor: int, efforts: np.ndarray) -> bool:
        _set_own(env.sim.world.joints.efforts, env, actor, efforts)
        return True

    def get_actor_rigid_body_states(self, env: Env, actor: int, flags: int = 0) -> np.ndarray:
        if env.sim.is_prepared:
            first, count = env.first_index(actor, count_bodies), count_bodies(env.actors[actor])
            states = env.sim.world.body_states()[env.index, first : first + count].cpu().numpy()
        else:
            states = _at_the_start(env.actors[actor])
        return unstructured_to_structured(states.astype(np.float32), RigidBodyState.dtype)

    def get_rigid_transform(self, env: Env, handle: int) -> Transform:
        actor, body = env.owner(handle, count_bodies)
        return Transform.from_buffer(self.get_actor_rigid_body_states(env, actor)["pose"][body])


def _set_own(controls: torch.Tensor, env: Env, actor: int, values: np.ndarray) -> None:
    controls[_own_dofs(env, actor)] = controls.new_tensor(np.array(values, np.float32))
