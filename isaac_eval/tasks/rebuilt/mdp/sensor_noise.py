"""Adds noise and bias to a task's observations, before they are clipped and scaled."""

from __future__ import annotations

import math
from typing import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.tasks.rebuilt.contract import Numbers
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.rebuilt.model.checks import require
from isaac_eval.tasks.rebuilt.noise import played_noise

_INSIDE = 1 - 2.0**-23  # keeps a draw of -1 from becoming infinite


class SensorNoise:
    """The noise of all terms. A kind that no term has draws no random numbers, and costs nothing."""

    def __init__(self, task: RobotTask, sizes: Sequence[int]) -> None:
        contract = task.built.contract
        self._sizes = dict(zip((term.name for term in contract.observations), sizes))
        noises = played_noise(contract, task.settings["is_noisy"])
        uniform, gaussian, mean, episode_bias = (
            self._spread({name: getattr(noise, kind) for name, noise in noises.items()}, f"saved_noise.{{}}.{kind}")
            for kind in ("uniform", "gaussian", "mean", "episode_bias")
        )
        offset = mean + self._spread(contract.observation_bias, "observations.{}.bias")

        def drawn(widths: np.ndarray, each_step: bool) -> tuple[Tensor, Tensor] | None:
            return (task.tensor(widths), task.random(len(widths), each_step=each_step)) if widths.any() else None

        self._uniform = list(filter(None, (drawn(uniform, True), drawn(episode_bias, False))))
        self._gaussian = drawn(math.sqrt(2) * gaussian, True)
        self._offset = task.tensor(offset) if offset.any() else None

    def _spread(self, values: Mapping[str, Numbers], key: str) -> np.ndarray:
        """One number for each of a frame's. `key` is the setting, with a place for the term's name."""
        parts = []
        for name, size in self._sizes.items():
            value = values.get(name, 0.0)
            is_sound = np.size(value) in (1, size) and np.isfinite(value).all()
            require(is_sound, key.format(name), value, f"one finite number, or a list of {size}")
            parts.append(np.broadcast_to(value, size))
        return np.concatenate(parts)

    def added_to(self, frame: Tensor) -> Tensor:
        """(num_envs, all terms' numbers), as the sensors give it."""
        for widths, draws in self._uniform:
            frame = torch.addcmul(frame, widths, draws)
        if self._gaussian:
            widths, draws = self._gaussian
            frame = torch.addcmul(frame, widths, torch.erfinv(draws * _INSIDE))
        return frame if self._offset is None else frame + self._offset
