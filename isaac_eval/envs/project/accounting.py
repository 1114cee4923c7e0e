"""Adds to a task's steps what its own code does not count: divergence, collapse, and the metrics of a velocity task."""

from __future__ import annotations

import contextlib
import math
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from isaac_eval.capture.cpu_graph import cpu_capture
from isaac_eval.capture.cuda_graph import Work
from isaac_eval.envs.project.velocity import VelocityMeasures
from isaac_eval.envs.protocol import Step
from isaac_eval.spaces import EnvSpec

if TYPE_CHECKING:
    from isaac_eval.gym_api.sim.sim import Sim

TERMINATIONS = ("the task's own rule", "collapse")


class _Reported(NamedTuple):
    """What the task says of a step, (num_envs,) each."""

    reward: Tensor
    observation_sum: Tensor  # which is finite only if all of the observation is
    terminated: Tensor
    truncated: Tensor
    first: Tensor


class Accounting:
    """Ends the episodes of robots that have collapsed or diverged, and keeps the velocity metrics.

    That is about 200 small operations in each step, so on the CPU they are recorded once and then replayed.
    """

    def __init__(self, task: Any, sim: Sim, spec: EnvSpec, velocity: VelocityMeasures | None) -> None:
        self._task, self._sim, self._velocity = task, sim, velocity
        self._clock = "episode_length_buf" if hasattr(task, "episode_length_buf") else "progress_buf"
        self._time_up = spec.episode_length or 2**30
        numbers = torch.zeros(2, sim.num_envs, device=spec.device)
        flags = torch.zeros(3, sim.num_envs, dtype=torch.bool, device=spec.device)
        self._reported = _Reported(*numbers, *flags)
        self._awaits_reset = torch.zeros_like(flags[0])  # its episode has ended, and the task has yet to start another
        self.terminations = flags.new_zeros(sim.num_envs, len(TERMINATIONS))
        self._judge: Work = self._judge_step
        if sim.backend.device == "cpu" and sim.is_flat:  # SciPy looks up the height of a terrain
            with contextlib.suppress(RuntimeError):  # as for ball joints, whose conversion cannot be recorded
                self._judge = cpu_capture(self._judge_step)

    def restart(self) -> None:
        for state in (self._sim.diverged, self._awaits_reset, self.terminations):
            state.zero_()
        if self._velocity:
            self._velocity.restart()

    def before_step(self) -> None:
        if self._velocity:
            self._velocity.note_command()

    def after_step(self, step: Step) -> Step:
        """The task's step with our endings and metrics. Its tensors hold until the next call."""
        parts = step.observation.values() if isinstance(step.observation, dict) else (step.observation,)
        total = torch.as_tensor(sum(part.flatten(1).sum(1) for part in parts))
        for kept, values in zip(self._reported, (step.reward, total, step.terminated, step.truncated, step.first)):
            kept.copy_(values)
        if self._velocity:
            self._velocity.note_actual()
        self._judge()
        if self._ended_by_us.any():  # the task starts a new episode as soon as it finds its time run out
            getattr(self._task, self._clock)[self._ended_by_us] = self._time_up
        if self._velocity and step.first.any():
            self._velocity.restart(step.first)
        terms = step.terms
        if self._diverged.any():
            terms = {name: term.masked_fill(self._diverged, 0.0) for name, term in terms.items()}
        return step._replace(
            reward=self._reward,
            terminated=self._terminated,
            truncated=self._truncated,
            terms=terms,
            outcomes={**step.outcomes, "diverged": self._diverged},
            metrics=self._metrics,
        )

    def _judge_step(self) -> None:
        """Reads only tensors that stay in place. A replay writes into those that it assigns here."""
        reported, velocity, playing = self._reported, self._velocity, ~self._awaits_reset
        # An observation that opens an episode is not this one's.
        is_sound = _is_finite(reported.reward) & (_is_finite(reported.observation_sum) | reported.first)
        self._diverged = (self._sim.diverged | ~is_sound) & playing
        self._sim.diverged.zero_()
        fell, collapsed = reported.terminated & playing, torch.zeros_like(playing)
        if velocity:
            velocity.measure()
            collapsed = velocity.collapsed() & playing & ~reported.first
        self.terminations = torch.stack((fell, collapsed), dim=1)
        self._terminated = fell | collapsed | self._diverged
        self._truncated = reported.truncated & playing & ~self._terminated
        self._reward = reported.reward.masked_fill(self._diverged | ~playing, 0.0)
        self._metrics = velocity.metrics(self._terminated) if velocity else {}
        self._ended_by_us = self._terminated & ~(reported.terminated | reported.truncated)
        self._awaits_reset |= self._ended_by_us
        self._awaits_reset &= ~reported.first


def _is_finite(values: Tensor) -> Tensor:
    """As `isfinite`, in operations that NumPy can replay."""
    return values.abs() < math.inf
