"""The calls that create envs and actors, and that count, name and find their parts. A handle is an index in the env."""

from __future__ import annotations

import copy

import numpy as np

from isaac_eval.gym_api.assets.asset import Asset
from isaac_eval.gym_api.calls.assets import find, numbered
from isaac_eval.gym_api.sim.actors import Actor, Env, count_actors, count_bodies, count_dofs, count_sensors
from isaac_eval.gym_api.sim.sim import Sim
from isaac_eval.gym_api.values.enums import INVALID_HANDLE, IndexDomain, UpAxis
from isaac_eval.gym_api.values.properties import ActuatorProperties, IndexRange
from isaac_eval.gym_api.values.vectors import Transform, Vec3


class ActorCalls:
    """Part of the `Gym`."""

    def create_env(self, sim: Sim, lower: Vec3, upper: Vec3, per_row: int) -> Env:
        sim.require_unprepared("create_env")
        row, column = divmod(len(sim.envs), max(int(per_row), 1))
        cell = (column, row, 0) if sim.params.up_axis == UpAxis.UP_AXIS_Z else (column, 0, row)
        sim.envs.append(Env(sim, len(sim.envs), np.multiply(cell, list(upper - lower))))
        return sim.envs[-1]

    def create_actor(
        self,
        env: Env,
        asset: Asset,
        pose: Transform,
        name: str | None = None,
        group: int = -1,
        filter: int = -1,
        segmentationId: int = 0,
    ) -> int:
        env.sim.require_unprepared("create_actor")
        env.actors.append(Actor(asset, pose, name or f"actor_{len(env.actors)}", int(group), int(filter)))
        return len(env.actors) - 1

    def _accepted(self, *_: object) -> bool:
        return True

    # An aggregate only speeds up PhysX's search for contacts, and every joint has its sensor.
    begin_aggregate = end_aggregate = create_aggregate = enable_actor_dof_force_sensors = _accepted

    def get_env(self, sim: Sim, index: int) -> Env:
        return sim.envs[index]

    def get_env_count(self, sim: Sim) -> int:
        return len(sim.envs)

    def get_env_origin(self, env: Env) -> Vec3:
        return Vec3(*env.origin)

    def get_sim_actor_count(self, sim: Sim) -> int:
        return sum(env.total(count_actors) for env in sim.envs)

    def get_sim_rigid_body_count(self, sim: Sim) -> int:
        return sum(env.total(count_bodies) for env in sim.envs)

    def get_sim_dof_count(self, sim: Sim) -> int:
        return sum(env.total(count_dofs) for env in sim.envs)

    def get_sim_force_sensor_count(self, sim: Sim) -> int:
        return sum(env.total(count_sensors) for env in sim.envs)

    def get_env_rigid_body_count(self, env: Env) -> int:
        return env.total(count_bodies)

    def get_env_dof_count(self, env: Env) -> int:
        return env.total(count_dofs)

    def get_actor_count(self, env: Env) -> int:
        return len(env.actors)

    def get_actor_handle(self, env: Env, index: int) -> int:
        return index if 0 <= index < len(env.actors) else INVALID_HANDLE

    def find_actor_handle(self, env: Env, name: str) -> int:
        return find((actor.name for actor in env.actors), name)

    def get_actor_index(self, env: Env, actor: int, domain: int) -> int:
        return env.first_index(actor, count_actors, domain)

    def find_actor_index(self, env: Env, name: str, domain: int) -> int:
        actor = self.find_actor_handle(env, name)
        return actor if actor == INVALID_HANDLE else self.get_actor_index(env, actor, domain)

    def get_actor_name(self, env: Env, actor: int) -> str:
        return env.actors[actor].name

    def get_actor_asset(self, env: Env, actor: int) -> Asset:
        return env.actors[actor].asset

    def get_actor_rigid_body_count(self, env: Env, actor: int) -> int:
        return count_bodies(env.actors[actor])

    def get_actor_rigid_body_names(self, env: Env, actor: int) -> list[str]:
        return list(env.actors[actor].asset.body_names)

    def get_actor_rigid_body_dict(self, env: Env, actor: int) -> dict[str, int]:
        return numbered(env.actors[actor].asset.body_names)

    def get_actor_rigid_body_index(self, env: Env, actor: int, index: int, domain: int) -> int:
        return env.first_index(actor, count_bodies, domain) + index

    def find_actor_rigid_body_index(self, env: Env, actor: int, name: str, domain: int) -> int:
        return find(env.actors[actor].asset.body_names, name, env.first_index(actor, count_bodies, domain))

    def get_actor_rigid_body_handle(self, env: Env, actor: int, index: int) -> int:
        return env.first_index(actor, count_bodies) + index

    def get_actor_root_rigid_body_handle(self, env: Env, actor: int) -> int:
        return env.first_index(actor, count_bodies)

    def find_actor_rigid_body_handle(self, env: Env, actor: int, name: str) -> int:
        return self.find_actor_rigid_body_index(env, actor, name, IndexDomain.DOMAIN_ENV)

    def get_rigid_handle(self, env: Env, actor_name: str, name: str) -> int:
        actor = self.find_actor_handle(env, actor_name)
        return actor if actor == INVALID_HANDLE else self.find_actor_rigid_body_handle(env, actor, name)

    def get_rigid_name(self, env: Env, handle: int) -> str:
        actor, index = env.owner(handle, count_bodies)
        return env.actors[actor].asset.body_names[index]

    def get_actor_dof_count(self, env: Env, actor: int) -> int:
        return count_dofs(env.actors[actor])

    def get_actor_dof_names(self, env: Env, actor: int) -> list[str]:
        return list(env.actors[actor].asset.dof_names)

    def get_actor_dof_dict(self, env: Env, actor: int) -> dict[str, int]:
        return numbered(env.actors[actor].asset.dof_names)

    def get_actor_dof_index(self, env: Env, actor: int, index: int, domain: int) -> int:
        return env.first_index(actor, count_dofs, domain) + index

    def find_actor_dof_index(self, env: Env, actor: int, name: str, domain: int) -> int:
        return find(env.actors[actor].asset.dof_names, name, env.first_index(actor, count_dofs, domain))

    def get_actor_dof_handle(self, env: Env, actor: int, index: int) -> int:
        return env.first_index(actor, count_dofs) + index

    def find_actor_dof_handle(self, env: Env, actor: int, name: str) -> int:
        return self.find_actor_dof_index(env, actor, name, IndexDomain.DOMAIN_ENV)

    def get_actor_joint_count(self, env: Env, actor: int) -> int:
        return len(env.actors[actor].asset.joints())

    def get_actor_joint_names(self, env: Env, actor: int) -> list[str]:
        return list(env.actors[actor].asset.joints())

    def get_actor_joint_dict(self, env: Env, actor: int) -> dict[str, int]:
        return numbered(env.actors[actor].asset.joints())

    def find_actor_joint_index(self, env: Env, actor: int, name: str, domain: int) -> int:
        first = env.first_index(actor, lambda each: count_bodies(each) - 1, domain)
        return find(env.actors[actor].asset.joints(), name, first)

    def find_actor_joint_handle(self, env: Env, actor: int, name: str) -> int:
        return self.find_actor_joint_index(env, actor, name, IndexDomain.DOMAIN_ENV)

    def get_actor_rigid_shape_count(self, env: Env, actor: int) -> int:
        return len(env.actors[actor].properties.shapes)

    def get_actor_rigid_body_shape_indices(self, env: Env, actor: int) -> list[IndexRange]:
        return env.actors[actor].asset.shape_ranges()

    def get_actor_force_sensor_count(self, env: Env, actor: int) -> int:
        return count_sensors(env.actors[actor])

    def get_actor_actuator_count(self, env: Env, actor: int) -> int:
        return len(env.actors[actor].asset.description.actuators)

    def get_actor_actuator_properties(self, env: Env, actor: int) -> list[ActuatorProperties]:
        return [copy.copy(each.properties) for each in env.actors[actor].asset.description.actuators]
