"""Remembers which terminations held in the last step of each episode."""

from __future__ import annotations

import torch

from isaac_eval.envs.protocol import Instrumented, ability
from isaac_eval.rollout.stepper import Slot


class LastTerminations:
    """The terminations that ended one round's episodes. Nothing is read back from a GPU until `of` is called."""

    def __init__(self, slot: Slot) -> None:
        self._env, self._envs = ability(slot.stepper.env, Instrumented), slot.envs
        self._active = slot.stepper.tally.active[slot.envs].unsqueeze(1)
        self._was_active = self._active.clone()
        self._on_host = (self._active.numpy(), self._was_active.numpy()) if self._active.is_cpu else None  # live views
        self._held = torch.zeros_like(self._env.terminations()[slot.envs]) if self._env else None

    def update(self) -> None:
        """Takes in the step that has just been played."""
        if self._held is not None and self._env and self._may_have_ended():
            torch.where(self._was_active, self._env.terminations()[self._envs], self._held, out=self._held)
            self._was_active.copy_(self._active)

    def _may_have_ended(self) -> bool:
        """Whether an episode may have ended in this step. Only on the CPU is looking cheaper than the update."""
        return not self._on_host or self._on_host[0].tobytes() != self._on_host[1].tobytes()

    def of(self, env: int) -> tuple[str, ...]:
        """The names of those that ended this env's episode. There are none if the env does not name them."""
        if not self._env or self._held is None:
            return ()
        return tuple(name for name, holds in zip(self._env.termination_names, self._held[env].tolist()) if holds)
