"""skrl's checkpoints/agent_N.pt and best_agent.pt."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Mapping

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, CheckpointFormat, Normaliser, StateDicts
from isaac_eval.formats.torch_zip import peek_state, read_state
from isaac_eval.settings import Limits

# skrl 2 scales observations with the first, and the critic's states with the second. skrl 1 has only the second.
OBSERVATION_SCALER, STATE_SCALER = "observation_preprocessor", "state_preprocessor"
_GROUPS = ("policy", OBSERVATION_SCALER, STATE_SCALER)


def _parse(name: str, content: bytes, limits: Limits) -> Checkpoint:
    _, groups = read_state(content, limits, _GROUPS)
    if "policy" not in groups:
        raise InvalidCheckpoint(
            "not a checkpoint: it is no whole agent with a `policy`. Train with experiment.store_separately: False"
        )
    return Checkpoint(name, content, groups, _timestep(name), 0, _normaliser(groups))


def _peek(path: Path, limits: Limits) -> tuple[int, int]:
    peek_state(path, limits)
    return 0, _timestep(path.name)


def _timestep(name: str) -> int:
    """The time step in a file's name, since no file holds it. best_agent.pt repeats a numbered file's weights."""
    match = re.search(r"_(\d{1,18})\.pt$", name)
    return int(match[1]) if match else 0


def _normaliser(groups: StateDicts) -> Normaliser | None:
    scaler = groups.get(OBSERVATION_SCALER, groups.get(STATE_SCALER, {}))
    mean, variance = scaler.get("running_mean"), scaler.get("running_variance")
    if mean is None or variance is None or mean.ndim != 1 or not (mean.any() or (variance != 1).any()):
        return None
    with np.errstate(all="ignore"):  # its values are checked with the weights
        return Normaliser(mean.astype(np.float32), np.sqrt(variance.astype(np.float32)))


def recognises_dict(weights: Mapping[str, object]) -> bool:
    return isinstance(weights.get("policy"), Mapping)


def recognises_file(path: Path, limits: Limits) -> bool:
    return recognises_dict(peek_state(path, limits))


def from_memory(weights: Mapping[str, object], limits: Limits) -> Checkpoint:
    """A checkpoint from what an agent saves, or from a state dict.

    It is read as a file is, and so is a private copy.
    """
    import torch

    saved = {key: weights[key] for key in _GROUPS if key in weights}
    content = io.BytesIO()
    torch.save(saved or {"policy": dict(weights)}, content)
    return _parse("state dict", content.getvalue(), limits)


FORMAT = CheckpointFormat(".pt", "checkpoints", _parse, _peek)
