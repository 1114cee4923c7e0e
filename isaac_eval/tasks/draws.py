"""Each episode's random numbers, as a function of the seed, the env's index and its count of episodes.

torch's generators differ between devices and keep their state outside tensors. These numbers are the same on every
device and at every batch size, and are saved and restored with the envs.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np
import torch
from torch import Tensor

# SplitMix64's constants, as the signed integers that torch has.
_INCREMENT = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


class Draws:
    """One SplitMix64 stream for each env, read `count` numbers at a time."""

    def __init__(self, num_envs: int, count: int, device: torch.device, key: tuple[int, ...] = ()) -> None:
        """Streams with another `key` are independent of these under the same seed."""
        self._key = key
        self.position = torch.zeros(num_envs, 1, dtype=torch.int64, device=device)
        self._offsets = torch.arange(1, count + 1, device=device) * _INCREMENT

    def seed(self, seed: int, envs: slice = slice(None)) -> None:
        position = self.position[envs]
        starts = np.random.SeedSequence(seed % 2**64, spawn_key=self._key).generate_state(len(position), np.uint64)
        position.copy_(torch.from_numpy(starts.view(np.int64))[:, None])

    def next(self, rows: Tensor) -> Tensor:
        """(num_envs, count), uniform in -1..1. Only the streams in `rows`, (num_envs, 1) bool, move on."""
        bits = self.position + self._offsets
        self.position.copy_(torch.where(rows, bits[:, -1:], self.position))
        for shift, multiplier in _ROUNDS:
            bits = (bits ^ ((bits >> shift) & (2 ** (64 - shift) - 1))) * multiplier
        return (bits >> 40).float() * 2.0**-23  # the top 24 bits, which SplitMix64's last step leaves alone


class RandomNumbers(NamedTuple):
    """What a task asked for with `Task.random`."""

    values: Tensor
    each_step: bool
    training_only: bool


class LiveDraws(Draws):
    """Draws into a task's own tensors."""

    def __init__(self, tensors: Sequence[Tensor], key: tuple[int, ...] = ()) -> None:
        self._tensors, self._counts = tensors, [tensor.shape[1] for tensor in tensors]
        super().__init__(len(tensors[0]), sum(self._counts), tensors[0].device, key)

    def draw(self, rows: Tensor) -> None:
        for tensor, drawn in zip(self._tensors, self.next(rows).split(self._counts, dim=1)):
            torch.where(rows, drawn, tensor, out=tensor)


def live_draws(wanted: Sequence[RandomNumbers], training: bool) -> dict[tuple[bool, bool], LiveDraws]:
    """The draws for these tensors.

    They go by `each_step` and `training_only`. Each kind has its own stream, so that asking for one moves no other.
    """
    kinds: dict[tuple[bool, bool], list[Tensor]] = {}
    for values, each_step, training_only in wanted:
        if values.shape[1] and (training or not training_only):
            kinds.setdefault((each_step, training_only), []).append(values)
    return {kind: LiveDraws(tensors, tuple(map(int, kind)) if any(kind) else ()) for kind, tensors in kinds.items()}
