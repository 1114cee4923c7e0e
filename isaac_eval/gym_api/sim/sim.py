"""What `create_sim` gives: first the task's description of a scene, and once that is prepared its state.

A task uses it only through the `Gym`. The public methods from `steady` on are for whoever scores the task.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
import math
from typing import Any, Callable, NamedTuple

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.gym_api.assets.asset import Asset
from isaac_eval.gym_api.backend import Backend
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.sim.actors import Env, Properties
from isaac_eval.gym_api.sim.assumptions import assumptions
from isaac_eval.gym_api.sim.drawing import Drawing
from isaac_eval.gym_api.sim.grounds import Plane, Terrain, repeated
from isaac_eval.gym_api.sim.properties import Tuning
from isaac_eval.gym_api.sim.steadying import GainProbe
from isaac_eval.gym_api.sim.task_tensors import TaskTensors
from isaac_eval.gym_api.sim.world import World, check_same
from isaac_eval.gym_api.values.options import SimParams
from isaac_eval.physics.editable.protocol import EditablePhysics


class Snapshot(NamedTuple):
    """All of a simulation that a task can change."""

    tensors: list[Tensor]
    properties: list[list[Properties]]  # of each env's actors
    params: SimParams
    frames: int


class Sim:
    """A simulation. It is prepared by `prepare_sim`, or by the first call that needs its state."""

    def __init__(self, params: SimParams, backend: Backend) -> None:
        self.params, self.backend = copy.deepcopy(params), backend
        self.device = backend.device if params.use_gpu_pipeline else "cpu"  # of the task's tensors
        self.envs: list[Env] = []
        self.grounds: list[Plane | Terrain] = []
        self.has_given_ground = False  # the back end's has taken the place of the task's plane
        self.frames = 0

    @property
    def is_prepared(self) -> bool:
        return "world" in vars(self)

    @functools.cached_property
    def world(self) -> World:
        with torch.inference_mode(False):  # or its tensors could be written only in that mode
            return World(self.envs, self.grounds, self.params, self.backend)

    @functools.cached_property
    def tensors(self) -> TaskTensors:
        with torch.inference_mode(False):
            return TaskTensors(self.world, self.device)

    def require_unprepared(self, call: str) -> None:
        if self.is_prepared:
            raise unsupported(f"{call} on a simulation that is already prepared")

    def add_ground(self, ground: Plane | Terrain) -> None:
        self.require_unprepared("a new ground")
        if self.backend.ground is not None and isinstance(ground, Plane):
            ground = repeated(self.backend.ground, ground.material)
            self.has_given_ground = True
        self.grounds.append(ground)

    def set_params(self, params: SimParams) -> None:
        if self.is_prepared:
            if (params.dt, params.substeps) != (self.params.dt, self.params.substeps):
                raise unsupported("set_sim_params to change dt or substeps while it runs")
            self.world.changed.update(range(self.num_envs))
        vars(self.params).update(vars(copy.deepcopy(params)))

    def set_properties(self, env: Env, handle: int, **changes: Any) -> None:
        """Replaces some of an actor's properties. They take effect with the next step or reading."""
        actor = env.actors[handle]
        structure = actor.structure()
        actor.properties = dataclasses.replace(actor.properties, **changes)
        if self.is_prepared:
            check_same(actor, structure, "from those at the start")
            self.world.changed.add(env.index)

    def simulate(self) -> None:
        if self.tensors.probe is None:
            self.world.step()
        self.frames += 1

    def steady(self, step: Callable[[], object]) -> None:
        """Measures the gains of the torques that the task computes, and gives its joints the armature that they need.

        `step` steps the task with constant actions. It is called up to 32 times, with the physics held still.
        """
        world, tensors, frames = self.world, self.tensors, self.frames
        tensors.probe = probe = GainProbe(world.joints.read()[0], self.params.dt)
        try:
            counted = -1
            while counted < probe.count and not probe.is_done:
                counted = probe.count
                step()
        finally:
            tensors.probe, self.frames = None, frames
        tensors.refresh_dofs()
        world.use_gains(probe.gains() if probe.is_done else np.zeros(world.joints.count))

    def tune(
        self,
        envs: slice = slice(None),
        friction: float = 1.0,
        mass: float = 1.0,
        motor: float = 1.0,
        payload: float = 0.0,
    ) -> None:
        """Multiples of whatever the task sets in these envs, and kilograms on the robot's base."""
        if not (0 <= friction < math.inf and 0 < mass < math.inf and 0 <= motor < math.inf and math.isfinite(payload)):
            raise UsageError(
                f"Cannot scale friction by {friction}, mass by {mass} and motors by {motor}, with a payload of "
                f"{payload}. Use finite factors: above 0 for mass, 0 or more for the others."
            )
        for env in range(self.num_envs)[envs]:
            self.world.tunings[env] = Tuning(friction, mass, motor, payload)
            self.world.changed.add(env)

    def push(self, velocity: Tensor) -> None:
        """Adds (num_envs, 3) m/s to a robot's free base, and to the task's tensor, which the task may write back."""
        world = self.world
        world.bodies.push(world.robot, velocity.to(world.physics.state.qvel))
        self.tensors.by_env["actor_root_state"][:, world.robot, 7:10] += velocity.to(self.device)

    def save(self) -> Snapshot:
        """All that `restore` needs. A tuning is no part of it."""
        properties = [[actor.properties for actor in env.actors] for env in self.envs]
        return Snapshot([each.clone() for each in self._live()], properties, copy.deepcopy(self.params), self.frames)

    def restore(self, snapshot: Snapshot) -> None:
        """Goes back to that state. On the CPU, the same calls then give the same results to the last digit."""
        for tensor, saved in zip(self._live(), snapshot.tensors):
            tensor.copy_(saved)
        for env, properties in zip(self.envs, snapshot.properties):
            for actor, own in zip(env.actors, properties):
                actor.properties = own
        self.set_params(snapshot.params)
        self.frames = snapshot.frames
        self.world.bodies.expect_wrenches()
        self.physics.forget_overflow(slice(None))

    def _live(self) -> list[Tensor]:
        return [*self.world.live_state(), *self.tensors.by_env.values()]

    def close(self) -> None:
        """Lets go of the threads and the device's memory, which the task's references would keep."""
        for name in ("world", "tensors", "drawing"):
            vars(self).pop(name, None)

    @property
    def num_envs(self) -> int:
        return len(self.envs)

    @property
    def physics(self) -> EditablePhysics:
        return self.world.physics

    @property
    def diverged(self) -> Tensor:
        """(num_envs,) bool: the physics has blown up in this env since the caller last cleared its entry."""
        return self.world.diverged

    @property
    def assumptions(self) -> tuple[str, ...]:
        return assumptions(self.world, self.envs, self.grounds)

    @property
    def robot(self) -> Asset:
        """The asset of the first actor that has joints."""
        return self.world.actors[self.world.robot].asset

    @property
    def mass(self) -> float:
        """The robot's, in the first env."""
        return float(self.world.actors[self.world.robot].properties.bodies["mass"].sum())

    def base_state(self) -> Tensor:
        """(num_envs, 13): the robot's root as it is now, whatever the task's tensor holds."""
        return self.world.bodies.root_state(self.world.robot)

    def base_pose(self) -> tuple[Tensor, Tensor]:
        """Only its position and rotation, which take less work."""
        return self.world.bodies.root_pose(self.world.robot)

    def joint_state(self) -> tuple[Tensor, ...]:
        """The positions, velocities and motor torques of the robot's joints, (num_envs, dofs) each."""
        joints = self.world.joints
        return tuple(each[:, : len(self.robot.dof_names)] for each in (*joints.read(), joints.torques()))

    def contact_forces(self) -> Tensor:
        """(num_envs, bodies, 3): on the robot's bodies."""
        first = sum(len(actor.asset.body_names) for actor in self.world.actors[: self.world.robot])
        return self.world.sensors.contact_forces().narrow(1, first, len(self.robot.body_names))

    @property
    def is_flat(self) -> bool:
        return not any(isinstance(ground, Terrain) for ground in self.grounds)

    def ground_height(self, points: np.ndarray) -> np.ndarray:
        """From (..., 2) x and y to (...): the highest ground there, or zero where there is none."""
        points = np.asarray(points, float)
        heights = np.full(points.shape[:-1], np.nan)
        for ground in self.grounds:
            heights = np.fmax(heights, ground.height_at(points) if isinstance(ground, Terrain) else ground.point[2])
        return np.nan_to_num(heights)

    @functools.cached_property
    def drawing(self) -> Drawing:
        return Drawing(self.world, self.grounds, self.backend.ground)
