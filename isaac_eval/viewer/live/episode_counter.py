"""Rewards and returns of the episodes on show. They are for the eye, and no score is made of them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from isaac_eval.envs.protocol import Step
    from isaac_eval.spaces import EnvSpec


class EpisodeCounter:
    """Counts each env's episode. An array has one entry for each env. Several agents count by their mean."""

    def __init__(self, spec: EnvSpec) -> None:
        self._shape = (spec.num_envs, spec.num_agents)
        self._alive = np.ones(self._shape, bool)
        self._mixed = np.zeros(spec.num_envs, bool)  # the episode began under another controller
        self.rewards = np.zeros(spec.num_envs)
        self.returns = np.zeros(spec.num_envs)
        self.lengths = np.zeros(spec.num_envs, int)
        self.last_returns = np.full(spec.num_envs, np.nan)  # of the last whole episode
        self.first_returns = np.full(spec.num_envs, np.nan)  # of the first since the reset
        self.began = np.zeros(spec.num_envs, bool)  # on the last step

    @property
    def past_first(self) -> np.ndarray:
        return ~np.isnan(self.first_returns)

    def change_controller(self) -> None:
        """Credit a new controller with neither the last episodes nor those under way."""
        self.last_returns[:] = np.nan
        self._mixed = self.lengths > 0

    def add(self, step: Step) -> None:
        reward, done, first = (
            values.cpu().numpy().reshape(self._shape)
            for values in (step.reward, step.terminated | step.truncated, step.first)
        )
        running = self._alive.any(1)
        self.rewards = np.where(self._alive & np.isfinite(reward), reward, 0.0).mean(1)
        self.returns += self.rewards
        self.lengths += running
        self._alive &= ~done
        over = ~self._alive.any(1)
        self.began[:] = over & first.any(1)
        if over.any():
            np.copyto(self.last_returns, self.returns, where=over & running & ~self._mixed)
            self._mixed &= ~self.began
            np.copyto(self.first_returns, self.returns, where=over & ~self.past_first)
            self.returns[self.began], self.lengths[self.began], self._alive[self.began] = 0.0, 0, True
