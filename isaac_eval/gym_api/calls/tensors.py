"""The tensor API. An `_indexed` call takes the whole tensor, and the indices of the actors that it sets."""

from __future__ import annotations

import torch

from isaac_eval.gym_api.sim.sim import Sim
from isaac_eval.gym_api.values.enums import CoordinateSpace
from isaac_eval.gym_api.values.tensor import Tensor


def _first(actors: Tensor, count: int) -> torch.Tensor:
    return actors.data.flatten()[:count]


def _per_body(sim: Sim, vectors: Tensor | None) -> torch.Tensor | None:
    return sim.tensors.per_body(vectors.data if vectors else None)


class TensorCalls:
    """Part of the `Gym`."""

    def acquire_actor_root_state_tensor(self, sim: Sim) -> Tensor:
        return Tensor(sim.tensors.acquire("actor_root_state"))

    def acquire_dof_state_tensor(self, sim: Sim) -> Tensor:
        return Tensor(sim.tensors.acquire("dof_state"))

    def acquire_rigid_body_state_tensor(self, sim: Sim) -> Tensor:
        if not sim.frames:  # a task may read it before its first refresh
            sim.tensors.refresh_bodies()
        return Tensor(sim.tensors.acquire("rigid_body_state"))

    def acquire_net_contact_force_tensor(self, sim: Sim) -> Tensor:
        return Tensor(sim.tensors.acquire("net_contact_force"))

    def acquire_force_sensor_tensor(self, sim: Sim) -> Tensor:
        return Tensor(sim.tensors.acquire("force_sensor"))

    def acquire_dof_force_tensor(self, sim: Sim) -> Tensor:
        return Tensor(sim.tensors.acquire("dof_force"))

    def refresh_actor_root_state_tensor(self, sim: Sim) -> bool:
        sim.tensors.refresh_roots()
        return True

    def refresh_dof_state_tensor(self, sim: Sim) -> bool:
        sim.tensors.refresh_dofs()
        return True

    def refresh_rigid_body_state_tensor(self, sim: Sim) -> bool:
        sim.tensors.refresh_bodies()
        return True

    def refresh_net_contact_force_tensor(self, sim: Sim) -> bool:
        sim.tensors.refresh_contact_forces()
        return True

    def refresh_force_sensor_tensor(self, sim: Sim) -> bool:
        sim.tensors.refresh_force_sensors()
        return True

    def refresh_dof_force_tensor(self, sim: Sim) -> bool:
        sim.tensors.refresh_dof_forces()
        return True

    def set_actor_root_state_tensor(self, sim: Sim, states: Tensor) -> bool:
        sim.tensors.set_roots(states.data, None)
        return True

    def set_actor_root_state_tensor_indexed(self, sim: Sim, states: Tensor, actors: Tensor, count: int) -> bool:
        sim.tensors.set_roots(states.data, _first(actors, count))
        return True

    def set_dof_state_tensor(self, sim: Sim, states: Tensor) -> bool:
        sim.tensors.set_dofs(states.data, None)
        return True

    def set_dof_state_tensor_indexed(self, sim: Sim, states: Tensor, actors: Tensor, count: int) -> bool:
        sim.tensors.set_dofs(states.data, _first(actors, count))
        return True

    def set_dof_actuation_force_tensor(self, sim: Sim, efforts: Tensor) -> bool:
        sim.tensors.set_efforts(efforts.data, None)
        return True

    def set_dof_actuation_force_tensor_indexed(self, sim: Sim, efforts: Tensor, actors: Tensor, count: int) -> bool:
        sim.tensors.set_efforts(efforts.data, _first(actors, count))
        return True

    def set_dof_position_target_tensor(self, sim: Sim, targets: Tensor) -> bool:
        sim.tensors.set_controls(sim.world.joints.position_targets, targets.data, None)
        return True

    def set_dof_position_target_tensor_indexed(self, sim: Sim, targets: Tensor, actors: Tensor, count: int) -> bool:
        sim.tensors.set_controls(sim.world.joints.position_targets, targets.data, _first(actors, count))
        return True

    def set_dof_velocity_target_tensor(self, sim: Sim, targets: Tensor) -> bool:
        sim.tensors.set_controls(sim.world.joints.velocity_targets, targets.data, None)
        return True

    def set_dof_velocity_target_tensor_indexed(self, sim: Sim, targets: Tensor, actors: Tensor, count: int) -> bool:
        sim.tensors.set_controls(sim.world.joints.velocity_targets, targets.data, _first(actors, count))
        return True

    def apply_rigid_body_force_tensors(
        self,
        sim: Sim,
        forceTensor: Tensor | None = None,
        torqueTensor: Tensor | None = None,
        space: int = CoordinateSpace.ENV_SPACE,
    ) -> bool:
        is_local = space == CoordinateSpace.LOCAL_SPACE
        sim.world.bodies.apply(_per_body(sim, forceTensor), _per_body(sim, torqueTensor), None, is_local)
        return True

    def apply_rigid_body_force_at_pos_tensors(
        self, sim: Sim, forceTensor: Tensor, posTensor: Tensor | None = None, space: int = CoordinateSpace.ENV_SPACE
    ) -> bool:
        points = _per_body(sim, posTensor)
        if points is not None and space == CoordinateSpace.GLOBAL_SPACE:
            points = points - points.new_tensor([env.origin.tolist() for env in sim.envs])[:, None]
        sim.world.update()
        sim.world.bodies.apply(_per_body(sim, forceTensor), None, points, space == CoordinateSpace.LOCAL_SPACE)
        return True
