"""Controls that reach the actuators late, by whole physics steps."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from isaac_eval.settings import MOST_DELAY_MS


class ControlDelay:
    """Holds back each env's controls by a number of physics steps.

    It goes by each episode's clock, so a reset needs nothing from it. An episode's first control arrives at once.
    """

    def __init__(self, ctrl: Tensor, episode_steps: Tensor, substeps: int, step_time: float) -> None:
        self._ctrl, self._steps, self._substeps = ctrl, episode_steps, substeps
        depth = math.ceil(2 * MOST_DELAY_MS / 1000 / step_time) + 2  # the motor's own delay, and a scenario's
        self.recent = ctrl.new_zeros(len(ctrl), depth, ctrl.shape[1])
        self._each_substep = torch.arange(substeps, device=ctrl.device).view(1, -1, 1)

    def schedule(self, delay: Tensor) -> Tensor:
        """The controls that arrive in each substep of this step.

        Call it once for each step. `delay` is (num_envs, 1 or nu) substeps; returns (num_envs, substeps, nu).
        """
        now, depth = self._steps.long().view(-1, 1, 1), self.recent.shape[1]
        self.recent.scatter_(1, (now % depth).expand(-1, 1, self._ctrl.shape[1]), self._ctrl.unsqueeze(1))
        sent = (now * self._substeps + self._each_substep - delay.unsqueeze(1)).clamp_(min=0) // self._substeps
        return self.recent.gather(1, (sent % depth).expand(-1, -1, self._ctrl.shape[1]))
