"""Observe, act, step: what a score, the viewer and the drop-in player all do."""

from __future__ import annotations

import torch
from torch import Tensor

from isaac_eval.envs.protocol import Env, Masked, Skippable, Step, ability
from isaac_eval.policy.policy import Policy
from isaac_eval.spaces import Observation


class EnvironmentLoop:
    """An env and the policies that act in it. What they see is kept in buffers that never move, for a graph to read."""

    def __init__(self, env: Env, *policies: Policy) -> None:
        self._env = env
        self._policies = policies
        self._masked = ability(env, Masked) if policies[0].uses_masks else None
        self._observations: dict[str, Tensor] = {}  # a flat observation is kept under ""
        self._mask: Tensor | None = None

    @property
    def observation(self) -> Observation:
        return self._observations.get("", self._observations)

    def reset(self, seed: int, active: Tensor | None = None) -> None:
        """Starts new episodes, and clears the policies' memory.

        With `active`, as `Skippable.step_only` takes it, each env plays one episode; else one after another.
        """
        skippable = ability(self._env, Skippable)
        if skippable:
            skippable.step_only(active)
        self.observe(self._env.reset(seed))
        for policy in self._policies:
            policy.reset()

    def act(self, policy: Policy, deterministic: bool) -> Tensor:
        return policy.act(self.observation, self._mask, deterministic)

    def step(self, actions: Tensor) -> Step:
        """Where a new episode begins, the policies forget the last."""
        step = self._env.step(actions)
        self.observe(step.observation)
        for policy in self._policies:
            policy.reset(step.first)
        return step

    def observe(self, observation: Observation) -> None:
        """Takes in an observation, also from a caller that has moved the env itself."""
        for key, part in observation.items() if isinstance(observation, dict) else (("", observation),):
            if key not in self._observations:
                self._observations[key] = torch.empty_like(part)
            # An env that diverged is no longer counted, but its NaN must not come back as an action.
            torch.nan_to_num(part, out=self._observations[key])
        if self._masked:
            mask = self._masked.action_mask()
            self._mask = mask.clone() if self._mask is None else self._mask.copy_(mask)
