"""The tensors that a task holds. They are snapshots: `refresh` alone writes them, and `set_*` alone reads them."""

from __future__ import annotations

from typing import Callable

import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.gym_api.sim.steadying import GainProbe
from isaac_eval.gym_api.sim.world import World


class TaskTensors:
    """Each has the envs one after the other, and within an env the actors."""

    def __init__(self, world: World, device: str) -> None:
        self._world, self._device = world, world.diverged.device
        self._envs, self._actors, self._dofs = len(world.diverged), len(world.actors), world.joints.count
        self._bodies, sensors = len(world.built.layout.bodies), sum(len(actor.sensors) for actor in world.actors)
        shapes = {
            "actor_root_state": (self._actors, 13),
            "dof_state": (self._dofs, 2),
            "rigid_body_state": (self._bodies, 13),
            "net_contact_force": (self._bodies, 3),
            "force_sensor": (sensors, 6),
            "dof_force": (self._dofs,),
        }
        self.by_env = {name: torch.zeros(self._envs, *shape, device=device) for name, shape in shapes.items()}
        self._roots = self.by_env["actor_root_state"].unbind(1)
        self._positions, self._velocities = self.by_env["dof_state"].unbind(2)
        self._derived: dict[tuple[str, str], tuple[Tensor, Callable[[], Tensor]]] = {}
        self.probe: GainProbe | None = None
        self.refresh_roots()
        self.refresh_dofs()

    def acquire(self, name: str) -> Tensor:
        return self.by_env[name].flatten(0, 1)

    def derive(self, kind: str, actor: str, compute: Callable[[], Tensor]) -> Tensor:
        """A tensor of one actor, which exists only once the task has asked for it."""
        if (kind, actor) not in self._derived:
            self.by_env[f"{kind} of {actor}"] = tensor = compute().to(self._positions.device).contiguous()
            self._derived[kind, actor] = tensor, compute
        return self._derived[kind, actor][0]

    def refresh_derived(self, kind: str) -> None:
        for (own_kind, _), (tensor, compute) in self._derived.items():
            if own_kind == kind:
                tensor.copy_(compute())

    def refresh_roots(self) -> None:
        self._world.update()
        for actor, states in enumerate(self._roots):
            states.copy_(self._world.bodies.root_state(actor))

    def refresh_dofs(self) -> None:
        positions, velocities = self.probe.joint_state() if self.probe else self._world.joints.read()
        self._positions.copy_(positions)
        self._velocities.copy_(velocities)

    def refresh_bodies(self) -> None:
        self.by_env["rigid_body_state"].copy_(self._world.body_states())

    def refresh_contact_forces(self) -> None:
        self.by_env["net_contact_force"].copy_(self._world.sensors.contact_forces())

    def refresh_force_sensors(self) -> None:
        world, readings = self._world, self.by_env["force_sensor"]
        bodies = world.bodies.states(from_origins=False) if world.sensors.needs_bodies else None
        readings.copy_(world.sensors.force_sensors(bodies).view(readings.shape))

    def refresh_dof_forces(self) -> None:
        self.by_env["dof_force"].copy_(self._world.joints.sensed_forces())

    def set_roots(self, states: Tensor, actors: Tensor | None) -> None:
        self._world.update()
        states, chosen = self._shaped(states, "root states", self._actors, 13), self._chosen(actors)
        for actor in range(self._actors):
            self._world.bodies.set_root_state(actor, states[:, actor], chosen[:, actor, None])

    def set_dofs(self, states: Tensor, actors: Tensor | None) -> None:
        joints, states = self._world.joints, self._shaped(states, "DOF states", self._dofs, 2)
        joints.write(states[..., 0], states[..., 1], self._chosen(actors)[:, joints.actors])

    def set_efforts(self, efforts: Tensor, actors: Tensor | None) -> None:
        self.set_controls(self._world.joints.efforts, efforts, actors)
        if self.probe:
            self.probe.note(self._velocities, self._world.joints.efforts)

    def set_controls(self, controls: Tensor, values: Tensor, actors: Tensor | None) -> None:
        """`controls` are the joints' efforts, or either of their targets."""
        values = self._shaped(values, "DOF efforts or targets", self._dofs)
        if actors is not None:
            values = torch.where(self._chosen(actors)[:, self._world.joints.actors], values, controls)
        controls.copy_(values)

    def per_body(self, vectors: Tensor | None) -> Tensor | None:
        """Forces, torques or points as (num_envs, bodies, 3)."""
        return None if vectors is None else self._shaped(vectors, "forces on bodies", self._bodies, 3)

    def _shaped(self, values: Tensor, what: str, *shape: int) -> Tensor:
        try:
            return values.reshape(self._envs, *shape).to(self._device, torch.float32)
        except RuntimeError:
            raise UsageError(
                f"The task gives {what} of the shape {tuple(values.shape)}, and its simulation has "
                f"{(self._envs, *shape)}. Check that its config names the asset that it was written for."
            ) from None

    def _chosen(self, actors: Tensor | None) -> Tensor:
        """(num_envs, actors) bool, from the actors' indices in the simulation."""
        chosen = torch.full((self._envs * self._actors,), actors is None, device=self._device)
        if actors is not None:
            chosen[actors.to(self._device, torch.long)] = True
        return chosen.view(self._envs, self._actors)
