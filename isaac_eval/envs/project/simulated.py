"""A project's task on our physics, with all that this adds: scenarios, poses, and the measures of a velocity task."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, NamedTuple, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.project.accounting import TERMINATIONS, Accounting
from isaac_eval.envs.project.controller import measure_controller
from isaac_eval.envs.project.hooks import LateActions, Steering
from isaac_eval.envs.project.velocity import Ranges, VelocityMeasures
from isaac_eval.envs.protocol import Env, Instrumented, Marked, Pushable, Steerable, Step
from isaac_eval.scene.shapes import Scene
from isaac_eval.spaces import Continuous, Observation

if TYPE_CHECKING:
    from isaac_eval.gym_api.sim.sim import Sim


class Hooks(NamedTuple):
    """The hooks that have been put into a task."""

    late: LateActions
    steering: Steering | None  # if it has velocity commands


class SimulatedEnv:
    """Adds to a project's env what only its simulator can tell or do."""

    def __init__(self, inner: Env, task: Any, sim: Sim, hooks: Hooks, ranges: Ranges, collapse_is_fall: bool) -> None:
        self.inner, self.sim, self.command_ranges = inner, sim, ranges
        self._late, self._steering = hooks
        origins = getattr(task, "env_origins", None)
        self._origins = origins.clone() if sim.is_flat and isinstance(origins, Tensor) else None
        step_time = self._settle()
        self._at_start, self._mass = sim.save(), sim.mass
        self.controller = measure_controller(task)
        self._actions = torch.zeros(sim.num_envs, task.num_actions, device=inner.spec.device)
        self._velocity: VelocityMeasures | None = None
        if ranges and inner.spec.episode_length:
            steps = inner.spec.episode_length - 1
            self._velocity = VelocityMeasures(task, sim, ranges, step_time, steps, collapse_is_fall)
        self.detects_collapse = bool(self._velocity and self._velocity.detects_collapse)
        self._accounting = Accounting(task, sim, inner.spec, self._velocity)
        self.spec = dataclasses.replace(
            inner.spec,
            step_time=step_time,
            physics_step=step_time / self._late.ticks_per_step,
            task=self._velocity.spec if self._velocity else inner.spec.task,
        )
        self.joint_names, self.termination_names = list(sim.robot.dof_names), list(TERMINATIONS)
        self.joint_actions = self.controller.kinds if self.controller else []
        self.lacks: tuple[type, ...] = () if self._velocity else (Steerable, Marked)
        if not (self.controller and len(self.joint_actions) == len(self.joint_names)):
            self.lacks += (Instrumented,)
        if sim.robot.options.fix_base_link:
            self.lacks += (Pushable,)

    def _settle(self) -> float:
        """Lets the simulator measure the task's gains, and returns the seconds of one step."""
        inner, sim, space = self.inner, self.sim, self.inner.spec.action_space
        assert isinstance(space, Continuous)
        still = torch.zeros(inner.spec.rows, len(space.low), device=inner.spec.device)
        inner.reset(0)
        frames = sim.frames
        self._late.calibrate(lambda: inner.step(still))
        step_time = (sim.frames - frames) * sim.params.dt
        sim.steady(lambda: inner.step(still))
        return step_time

    def reset(self, seed: int) -> Observation:
        self.sim.restore(self._at_start)
        self._late.restart()
        observation = self.inner.reset(seed)
        self._late.restart()  # the steps of a reset belong to no episode
        self._actions.zero_()
        self._accounting.restart()
        return observation

    def step(self, actions: Tensor) -> Step:
        self._accounting.before_step()
        self._actions = actions.nan_to_num(0.0, 0.0, 0.0)  # the tally has seen what was not finite
        return self._accounting.after_step(self.inner.step(self._late.for_step(self._actions)))

    def scene(self) -> Scene:
        return self.sim.drawing.scene

    def poses(self) -> Tensor:
        configuration = self.configuration()
        return torch.from_numpy(self.poses_at(configuration.cpu().numpy())).to(configuration.device)

    def configuration(self) -> Tensor:
        return self.sim.drawing.configuration(self._origins)

    def poses_at(self, configurations: np.ndarray) -> np.ndarray:
        return self.sim.drawing.poses_at(configurations)

    def push(self, velocity: Tensor) -> None:
        self.sim.push(velocity)

    def scale_physics(self, friction: float = 1.0, mass: float = 1.0, motor: float = 1.0) -> None:
        self.tune_block(slice(None), friction, mass, motor)

    def tune_block(
        self, envs: slice, friction: float, mass: float, motor: float, payload: float = 0.0, delay_ms: float = 0.0
    ) -> None:
        """All its envs play one scenario, so `envs` is all of them."""
        self.sim.tune(envs, friction, mass, motor, payload)
        self._late.ticks = round(delay_ms / 1000 / self.spec.physics_step)
        if self._velocity:
            self._velocity.set_mass(self._mass * mass + payload)

    def recover_from_overflow(self, envs: slice) -> bool:
        return self.sim.physics.recover_from_overflow(envs)

    def steer(self, command: Sequence[float] | None) -> None:
        assert self._steering
        self._steering.steer(command)

    def command_and_actual(self) -> Tensor:
        assert self._velocity
        return torch.stack((self._velocity.command(), self._velocity.actual()), dim=1)

    def markers(self) -> Tensor:
        assert self._velocity
        return self._velocity.markers()

    def joint_readings(self) -> Tensor:
        assert self.controller
        controller, (positions, velocities, torques) = self.controller, self.sim.joint_state()
        follows_velocity = (controller.stiffness == 0) & (controller.damping > 0)
        targets = self._actions * controller.scale + controller.offset
        return torch.stack((targets, torch.where(follows_velocity, velocities, positions), torques), dim=1)

    def terminations(self) -> Tensor:
        return self._accounting.terminations

    def close(self) -> None:
        self.sim.close()
