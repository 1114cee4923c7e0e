"""The part of a checkpoint that acts: the actor and its normaliser, under its trainer's names."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from typing import Mapping

import numpy as np

from isaac_eval.errors import InvalidCheckpoint

Spreads = Mapping[str, "tuple[np.ndarray, np.ndarray]"]


@dataclass(frozen=True, eq=False)
class ActorWeights:
    """An actor's arrays, with the digest by which results name them."""

    arrays: dict[str, np.ndarray]
    digest: str  # SHA-256 of their names, shapes and values
    # The mean and variance that training saw, for each part of a dict observation, or under "" for a flat one.
    spreads: Spreads = field(default_factory=dict)

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray], spreads: Spreads | None = None) -> ActorWeights:
        digest = hashlib.sha256()
        for key, array in sorted(arrays.items()):
            digest.update(ascii((key, array.shape, array.dtype.str)).encode())
            digest.update(np.ascontiguousarray(array).data)
        return cls(arrays, digest.hexdigest(), spreads or {})

    def check_shapes(self, expected: Mapping[str, tuple[int, ...]]) -> None:
        """Raise InvalidCheckpoint unless it has exactly these."""
        found = self.arrays
        for key, shape in expected.items():
            if key not in found:
                raise InvalidCheckpoint(f"wrong network: the file lacks {key}, of shape {shape}")
            if found[key].shape != shape:
                raise InvalidCheckpoint(
                    f"wrong network: {key} has shape {found[key].shape}, where the config and the env give {shape}"
                )
        for key in sorted(found.keys() - expected.keys()):
            shape = found[key].shape
            raise InvalidCheckpoint(f"wrong network: the config has no place for {key[:80]}, of shape {shape}")


def check_finite(key: str, array: np.ndarray) -> None:
    """Raises InvalidCheckpoint if the array holds a value that float32 cannot compute with."""
    largest = float(np.finfo(np.float32).max)  # the actor computes in float32
    if array.dtype.kind == "f" and array.size and not -largest <= float(array.min()) <= float(array.max()) <= largest:
        raise InvalidCheckpoint(f"not finite: {key[:80]} holds NaN or infinite values")
