"""A prepared simulation: the physics of all envs, kept in step with their actors' properties."""

from __future__ import annotations

import copy
from collections import defaultdict
from typing import Sequence

import mujoco
import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.gym_api.backend import Backend
from isaac_eval.gym_api.refusal import unsupported
from isaac_eval.gym_api.sim.actors import Actor, Env
from isaac_eval.gym_api.sim.bodies import Bodies
from isaac_eval.gym_api.sim.grounds import Plane, Terrain
from isaac_eval.gym_api.sim.joints import Joints
from isaac_eval.gym_api.sim.model import build_model
from isaac_eval.gym_api.sim.properties import ModelWriter, Tuning
from isaac_eval.gym_api.sim.sensors import Sensors
from isaac_eval.gym_api.sim.steadying import MOST_LOOP_GAIN, USUAL_ARMATURE, needed_armature
from isaac_eval.gym_api.values.enums import DofDriveMode
from isaac_eval.gym_api.values.options import SimParams
from isaac_eval.physics.editable.protocol import EditablePhysics


class World:
    """Each env is one copy of the same MuJoCo model, so envs never touch each other."""

    def __init__(
        self, envs: Sequence[Env], grounds: Sequence[Plane | Terrain], params: SimParams, backend: Backend
    ) -> None:
        _check_alike(envs)
        self._envs, self.params, self.actors = envs, params, envs[0].actors
        self.robot = next((index for index, actor in enumerate(self.actors) if actor.asset.dof_names), 0)
        self.built = build_model(envs[0], grounds, params)
        # A plane beside a terrain is mostly a floor below it.
        main = max(grounds, key=lambda ground: isinstance(ground, Terrain), default=None)
        physx_step = params.dt / max(params.substeps, 1)
        self._writer = ModelWriter(self.built, self.robot, main.material.friction if main else None, physx_step)
        self._first = [actor.properties for actor in self.actors]
        self.physics = _make_physics(self.nominal_model(0.0), len(envs), self.built.substeps, backend)
        state = self.physics.state
        # On level ground it does not matter where an env lies, and float32 is most precise near zero.
        is_placed = backend.ground is None and any(isinstance(ground, Terrain) for ground in grounds)
        origins = np.array([env.origin for env in envs]) * is_placed
        self.joints = Joints(self.built, self.actors, state)
        self.bodies = Bodies(self.built, self.actors, self.physics, origins)
        self.sensors = Sensors(self.built.model, self.actors, state)
        self.diverged = torch.zeros_like(self.physics.diverged)
        self.tunings = [Tuning()] * len(envs)
        self.changed = set(range(len(envs)))  # the envs whose properties or tuning may differ from their physics
        self._applied: list[object] = [None] * len(envs)
        modes = np.concatenate([properties.dofs["driveMode"] for properties in self._first])
        self.use_gains(np.where(modes == DofDriveMode.DOF_MODE_EFFORT, np.nan, 0.0))
        self._start()
        self.physics.warm_up()

    def _start(self) -> None:
        """Puts each actor where the task created it."""
        new, everywhere = self.physics.state.qpos.new_tensor, torch.ones_like(self.diverged)[:, None]
        for index in range(len(self.actors)):
            poses = [env.actors[index].pose for env in self._envs]
            self.bodies.set_root_state(index, new([[*pose.p, *pose.r, *[0] * 6] for pose in poses]), everywhere)
        start, targets = (
            np.array([np.concatenate([getattr(actor, name) for actor in env.actors]) for env in self._envs])
            for name in ("start", "targets")
        )
        self.joints.write(new(start["pos"].copy()), new(start["vel"].copy()), everywhere)
        self.joints.position_targets.copy_(new(targets["pos"].copy()))
        self.joints.velocity_targets.copy_(new(targets["vel"].copy()))

    def nominal_model(self, armature: np.ndarray | float) -> mujoco.MjModel:
        """The model of the first env as it was created, with no scenario."""
        return copy.copy(self._writer.write(self._first, list(self.params.gravity), Tuning(), armature))

    def use_gains(self, gains: np.ndarray) -> None:
        """Steadies the joints for self-computed torques of these gains, which are NaN where they are not known."""
        self.gains = gains
        self._armatures: dict[float, np.ndarray] = {}
        self.changed.update(range(len(self._envs)))
        self.update()

    def armature(self, tuning: Tuning) -> np.ndarray:
        """What steadies each joint, and zero where its own armature does."""
        harder = max(tuning.motor, 1.0) / min(tuning.mass, 1.0)
        if harder not in self._armatures:
            enough = np.nan_to_num(self.gains * self.params.dt / MOST_LOOP_GAIN, nan=USUAL_ARMATURE) * harder
            self._armatures[harder] = needed_armature(self.nominal_model(0.0), self.built.layout, enough)
        return self._armatures[harder]

    def update(self) -> None:
        """Gives the changed envs their models. Those that are alike share the work."""
        if not self.changed:
            return
        gravity, groups = tuple(self.params.gravity), defaultdict(list)
        for env in sorted(self.changed):
            tuning, actors = self.tunings[env], self._envs[env].actors
            key = gravity, tuning, self.armature(tuning).tobytes(), *(actor.properties.key() for actor in actors)
            if key != self._applied[env]:
                groups[key].append(env)
                self._applied[env] = key
        self.changed.clear()
        for envs in map(np.array, groups.values()):
            tuning, properties = self.tunings[envs[0]], [actor.properties for actor in self._envs[envs[0]].actors]
            self.physics.set_model(self._writer.write(properties, gravity, tuning, self.armature(tuning)), envs)
            self.joints.set_drives(envs, np.concatenate([each.dofs for each in properties]), tuning.motor)
            self.bodies.set_masses(envs, np.concatenate([each.bodies for each in properties]))

    def step(self) -> None:
        self.update()
        self.joints.send_controls()
        self.bodies.send_forces()
        self.physics.step()
        self.bodies.end_step()
        self.diverged |= self.physics.diverged

    def body_states(self) -> Tensor:
        """(num_envs, bodies, 13), with the properties that the task has set by now."""
        self.update()
        return self.bodies.states()

    def live_state(self) -> list[Tensor]:
        """The tensors that decide what comes next."""
        joints = self.joints
        own = (joints.efforts, joints.position_targets, joints.velocity_targets, self.bodies.wrenches, self.diverged)
        return [*self.physics.state, *self.physics.inputs, *own]


def check_same(actor: Actor, structure: dict[str, object], where: str) -> None:
    """Refuses an actor that needs another MuJoCo model than one of this structure."""
    for name, value in actor.structure().items():
        if value != structure[name]:
            raise unsupported(f"{name} that differ {where} (of the actor {actor.name})")


def _check_alike(envs: Sequence[Env]) -> None:
    if not envs or not envs[0].actors:
        raise UsageError("The task prepares its simulation before it has created an actor. Check its num_envs.")
    first, structures = envs[0], [actor.structure() for actor in envs[0].actors]
    pairs = [(one, other) for one in range(len(structures)) for other in range(one)]
    for env in envs[1:]:
        if len(env.actors) != len(structures):
            raise unsupported("different numbers of actors in different envs")
        if any(env.meets(*pair) != first.meets(*pair) for pair in pairs):
            raise unsupported("collision groups that differ between envs")
        for actor, structure in zip(env.actors, structures):
            check_same(actor, structure, "between envs")


def _make_physics(model: mujoco.MjModel, num_envs: int, substeps: int, backend: Backend) -> EditablePhysics:
    """Each engine is imported only here, since Warp is slow to load and neither exists for Python 3.8."""
    if backend.warp or backend.device != "cpu":
        from isaac_eval.physics.editable.warp import EditableWarpPhysics

        return EditableWarpPhysics(model, num_envs, substeps, backend.device)
    from isaac_eval.physics.editable.threaded import EditableThreadedPhysics

    return EditableThreadedPhysics(model, num_envs, substeps, backend.threads)
