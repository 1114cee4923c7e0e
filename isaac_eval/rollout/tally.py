"""Episode accounting on the device. `add` reads nothing back and changes no shape, so it replays as a CUDA graph."""

from __future__ import annotations

import math
from typing import Mapping

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.protocol import Step
from isaac_eval.rollout.statistics import ENDINGS, Episodes, Stretches
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.store.records import BAD_ACTION_RATE

_STRETCHES = 100  # of a clip, at most


class Tally:
    """Counts one episode in each env, and nothing after it: the first episodes to end are a biased sample.

    With several agents, each counts until its own end, and the episode's return is their mean.
    """

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self.alive = self._zeros(torch.bool)
        self.active = self.alive if spec.num_agents == 1 else self.alive[: spec.num_envs].clone()
        self._active_on_host = self.active.numpy() if self.active.is_cpu else None  # a live view
        self._terminated = self._zeros(torch.bool)
        self._lengths = self._zeros(torch.int64)
        # The reward and then its terms, by the terms' names: an env may report some only at times.
        self._sums: dict[tuple[str, ...], Tensor] = {}
        self._outcomes: dict[str, Tensor] = {}
        # A sum over the episode is not finite if any action was not, even where the env carries on regardless.
        space = spec.action_space
        self._action_sums = self._zeros(torch.float32, len(space.low) if isinstance(space, Continuous) else 0)
        # The task's `along_clip` metric as it stood at the start, and at the end of each stretch of so many steps.
        clip_steps = (spec.episode_length or 0) if spec.task.along_clip else 0
        self._stretch = math.ceil(clip_steps / _STRETCHES)
        self._so_far = self._zeros(torch.float32, 1 + math.ceil(clip_steps / self._stretch) if clip_steps else 0)
        self._stretch_at = torch.tensor(-(-np.arange(clip_steps + 1) // (self._stretch or 1)), device=spec.device)

    def _zeros(self, dtype: torch.dtype, *leading: int) -> Tensor:
        return torch.zeros(*leading, self._spec.rows, dtype=dtype, device=self._spec.device)

    def start(self, envs: int, block: slice = slice(None)) -> None:
        """Begin an episode in the first so many envs of this block. The rest of the block counts for nothing."""
        counts = self.alive, self._terminated, self._lengths, self._action_sums, self._so_far
        for tensor in (*counts, *self._sums.values(), *self._outcomes.values()):
            tensor.unflatten(-1, (self._spec.num_envs, self._spec.num_agents))[..., block, :] = 0
        self.active[block] = False
        self.alive.view(self._spec.num_envs, -1)[block][:envs] = True
        self.active[block][:envs] = True

    def add(self, step: Step, actions: Tensor | None = None) -> None:
        """Counts one step, and the actions that led to it."""
        if actions is not None and len(self._action_sums):
            torch.where(self.alive, self._action_sums + actions.t(), self._action_sums, out=self._action_sums)
        names = tuple(step.terms)
        if names not in self._sums:
            self._sums[names] = self._zeros(torch.float64, 1 + len(names))
        done = step.terminated | step.truncated
        values, outcomes = torch.stack((step.reward, *step.terms.values())), step.outcomes
        if "diverged" not in outcomes:  # an env that reports it has also kept NaN out
            diverged = ~step.reward.isfinite() | (self._has_nan(step) & ~step.first)
            values = values.nan_to_num_(0.0, 0.0, 0.0).masked_fill_(diverged, 0.0)
            done, outcomes = done | diverged, {**outcomes, "diverged": diverged}
        self._sums[names] += values.masked_fill_(~self.alive, 0.0)
        self._lengths += self.alive
        self._keep(step.metrics, self.alive)
        if self._stretch:
            stretch = self._stretch_at.index_select(0, self._lengths)
            self._so_far.scatter_(0, stretch.unsqueeze(0), self._outcomes[self._spec.task.along_clip].unsqueeze(0))
        ended = done.logical_and_(self.alive)
        self._terminated |= ended & step.terminated
        self._keep(outcomes, ended)
        self.alive ^= ended
        if self._spec.num_agents > 1:
            torch.any(self.alive.view(self._spec.num_envs, -1), dim=1, out=self.active)

    def _keep(self, figures: Mapping[str, Tensor], rows: Tensor) -> None:
        for name, value in figures.items():
            if name not in self._outcomes:
                self._outcomes[name] = self._zeros(torch.float32)
            torch.where(rows, value.float(), self._outcomes[name], out=self._outcomes[name])

    def running(self, blocks: int) -> list[bool]:
        """For each of so many equal blocks of envs, whether an episode goes on in it. Waits for the device."""
        active = self.active.cpu().numpy() if self._active_on_host is None else self._active_on_host
        return [1 in block.tobytes() for block in active.reshape(blocks, -1)]

    def _has_nan(self, step: Step) -> Tensor:
        observation = step.observation
        # An infinity is as bad, unless the policy clips it as training did.
        bound = self._spec.clip_observations
        found = torch.zeros_like(self.alive)
        for part in observation.values() if isinstance(observation, dict) else (observation,):
            if part.is_floating_point():
                found |= ~part.clamp(-bound, bound).isfinite().reshape(len(found), -1).all(dim=1)
        return found

    def episodes(self, envs: int, block: slice = slice(None)) -> Episodes:
        def by_env(rows: Tensor) -> np.ndarray:
            return rows.cpu().numpy().reshape(self._spec.num_envs, -1)[block][:envs].astype(np.float64)

        returns = np.zeros(envs)
        metrics: dict[str, np.ndarray] = {}
        for names, sums in self._sums.items():
            returns += by_env(sums[0]).mean(axis=1)
            for name, term in zip(names, sums[1:]):
                metrics[f"reward/{name}"] = metrics.get(f"reward/{name}", 0.0) + by_env(term).mean(axis=1)
        outcomes = {name: by_env(values) for name, values in self._outcomes.items()}
        endings = np.full(envs, ENDINGS.index("timed out"))
        endings[by_env(self._terminated).any(axis=1)] = ENDINGS.index("terminated")
        endings[by_env(self.alive).any(axis=1)] = ENDINGS.index("capped")
        had_bad_action = by_env(~self._action_sums.isfinite().all(dim=0)).any(axis=1)
        diverged = outcomes.pop("diverged").any(axis=1) | had_bad_action
        endings[diverged] = ENDINGS.index("diverged")
        if diverged.any():
            metrics[BAD_ACTION_RATE] = had_bad_action.astype(float)
        if "success" in outcomes:
            metrics["success_rate"] = (outcomes.pop("success") > 0).mean(axis=1)
        metrics.update({name: values.mean(axis=1) for name, values in outcomes.items()})
        lengths, spec = by_env(self._lengths).max(axis=1).astype(int), self._spec
        stretches = self._stretches(lengths, block) if self._stretch else None
        return Episodes(returns, lengths, endings, metrics, spec.can_fall, spec.episode_length, spec.task, stretches)

    def _stretches(self, lengths: np.ndarray, block: slice) -> Stretches:
        """The metric is a mean over the steps so far, so its sum rises in each stretch by what that adds."""
        so_far = self._so_far.cpu().numpy().T[block][: len(lengths)].astype(np.float64)
        steps = np.minimum(np.arange(so_far.shape[1]) * self._stretch, lengths[:, None])
        counts = np.diff(steps)
        means = np.diff(so_far * steps).clip(min=0) / np.where(counts, counts, np.nan)
        return Stretches(means, self._stretch, self._spec.step_time)
