"""A project's task on our physics, with all that this adds: scenarios, poses, and the measures of a velocity task."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.project.controller import LateActions, measure_controller
from isaac_eval.envs.project.velocity import Steering, VelocityMeasures
from isaac_eval.envs.protocol import Env, Instrumented, Marked, Steerable, Step
from isaac_eval.scene.shapes import Scene
from isaac_eval.spaces import Continuous, Observation

if TYPE_CHECKING:
    from isaac_eval.gym_api.sim.sim import Sim

_OWN_ENDING, _COLLAPSE = "the task's own rule", "collapse"


@dataclasses.dataclass
class Hooks:
    """What is put into a task before its state is first copied, so that no reset takes it out again."""

    late: LateActions
    steering: Steering | None  # if it has velocity commands
    ranges: dict[str, tuple[float, float]]


class SimulatedEnv:
    """Adds to a project's env what only its simulator can tell or do."""

    def __init__(self, inner: Env, task: Any, sim: Sim, hooks: Hooks, is_flat: bool, collapse_is_fall: bool) -> None:
        self.inner, self.sim, self.command_ranges = inner, sim, hooks.ranges
        self._task, self._late, self._steering = task, hooks.late, hooks.steering
        self._clock = "episode_length_buf" if hasattr(task, "episode_length_buf") else "progress_buf"
        origins = getattr(task, "env_origins", None)
        self._origins = origins.clone() if is_flat and isinstance(origins, Tensor) else None
        step_time = self._settle()
        self._at_start = sim.save()
        self.controller = measure_controller(task)
        self._mass, self._is_flat = sim.mass, is_flat
        self._ending = torch.zeros(sim.num_envs, dtype=torch.bool, device=inner.spec.device)  # and not yet reset
        self._ended_by = self._ending.new_zeros(sim.num_envs, 2)
        self._actions = torch.zeros(sim.num_envs, task.num_actions, device=inner.spec.device)
        self._velocity: VelocityMeasures | None = None
        if hooks.ranges and inner.spec.episode_length:
            steps = inner.spec.episode_length - 1
            self._velocity = VelocityMeasures(task, sim, hooks.ranges, step_time, steps, collapse_is_fall)
        self.feels_collapse = bool(self._velocity and self._velocity.feels_collapse)
        self.spec = dataclasses.replace(
            inner.spec,
            step_time=step_time,
            physics_step=step_time / self._late.ticks_per_step,
            task=self._velocity.spec if self._velocity else inner.spec.task,
        )
        self.joint_names, self.termination_names = list(sim.robot.dof_names), [_OWN_ENDING, _COLLAPSE]
        self.joint_actions = self.controller.kinds if self.controller else []
        self.lacks: tuple[type, ...] = () if self._velocity else (Steerable, Marked)
        if not (self.controller and len(self.joint_actions) == len(self.joint_names)):
            self.lacks += (Instrumented,)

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
        for state in (self.sim.diverged, self._ending, self._ended_by, self._actions):
            state.zero_()
        if self._velocity:
            self._velocity.restart()
        return observation

    def step(self, actions: Tensor) -> Step:
        velocity = self._velocity
        command = velocity.command() if velocity else None
        self._actions = actions.nan_to_num(0.0, 0.0, 0.0)  # the tally has seen what was not finite
        step = self.inner.step(self._late.for_step(self._actions))
        playing = ~self._ending
        diverged = (self.sim.diverged | _is_broken(step)) & playing
        self.sim.diverged.zero_()
        fell, collapsed = step.terminated & playing, torch.zeros_like(playing)
        if velocity and command is not None:
            velocity.measure(command)
            collapsed = velocity.collapsed(self._is_flat) & playing & ~step.first
        terminated = fell | collapsed | diverged
        metrics = velocity.metrics(terminated) if velocity else {}
        self._ended_by = torch.stack((fell, collapsed), dim=1)
        self._end_episodes(terminated & ~(step.terminated | step.truncated), step.first)
        return step._replace(
            reward=step.reward.masked_fill(diverged | ~playing, 0.0),
            terminated=terminated,
            truncated=step.truncated & playing & ~terminated,
            terms={name: term.masked_fill(diverged, 0.0) for name, term in step.terms.items()}
            if diverged.any()
            else step.terms,
            outcomes={**step.outcomes, "diverged": diverged},
            metrics=metrics,
        )

    def _end_episodes(self, ended: Tensor, first: Tensor) -> None:
        """The task starts a new episode where one has ended unknown to it, as soon as it finds its time run out."""
        self._ending = (self._ending | ended) & ~first
        if ended.any():
            getattr(self._task, self._clock)[ended] = self.spec.episode_length or 2**30
        if self._velocity and first.any():
            self._velocity.restart(first)

    def scene(self) -> Scene:
        return self.sim.scene()

    def poses(self) -> Tensor:
        configuration = self.configuration()
        return torch.from_numpy(self.poses_at(configuration.cpu().numpy())).to(configuration.device)

    def configuration(self) -> Tensor:
        return self.sim.configuration(self._origins)

    def poses_at(self, configurations: np.ndarray) -> np.ndarray:
        return self.sim.poses_at(configurations)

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
        return self._ended_by

    def close(self) -> None:
        self.sim.close()


def _is_broken(step: Step) -> Tensor:
    """Whether a reward or an observation is not finite. An observation that opens an episode is not this one's."""
    parts = step.observation.values() if isinstance(step.observation, dict) else (step.observation,)
    total = sum(part.flatten(1).sum(1) for part in parts)
    return ~step.reward.isfinite() | (~torch.isfinite(torch.as_tensor(total)) & ~step.first)
