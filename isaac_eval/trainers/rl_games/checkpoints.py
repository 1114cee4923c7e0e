"""rl_games' .pth files."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import math
import re
from pathlib import Path
from typing import Mapping

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, CheckpointFormat, Normaliser, StateDicts
from isaac_eval.formats.torch_zip import peek_state, read_state
from isaac_eval.settings import Limits
from isaac_eval.trainers.rl_games.weights import NORMALISER, NORMALISER_EPSILON, unwrapped

GROUPS = ("model", "actor", "running_mean_std")  # the state dicts that can hold an actor
_REWARD_IN_NAME = re.compile(r"rew[_\[]+(-?\d+(\.\d+)?(e[-+]?\d+)?)")
_NO_REWARD_YET = -100500  # rl_games starts at this, or lower


def parse_checkpoint(name: str, content: bytes, limits: Limits) -> Checkpoint:
    """Reads a file's content as data. Raises InvalidCheckpoint."""
    state, groups = read_state(content, limits, GROUPS)
    if "model" not in groups and "actor" not in groups:
        raise InvalidCheckpoint("not a checkpoint: it has neither the `model` of PPO nor the `actor` of SAC")
    epoch, frame = _counter(state, "epoch"), _counter(state, "frame")
    return Checkpoint(name, content, groups, epoch, frame, normaliser_of(groups), state.get("env_state"))


def from_memory(weights: Mapping[str, object], limits: Limits) -> Checkpoint:
    """A checkpoint from what rl_games saves, or from a state dict.

    It is read as a file is, and so is a private copy.
    """
    import torch

    saved = {key: weights[key] for key in (*GROUPS, "epoch", "frame") if key in weights}
    content = io.BytesIO()
    torch.save(saved if "model" in saved or "actor" in saved else {"model": dict(weights)}, content)
    checkpoint = parse_checkpoint("state dict", content.getvalue(), limits)
    return dataclasses.replace(checkpoint, env_state=weights.get("env_state"))


def recognises_file(path: Path, limits: Limits) -> bool:
    state = peek_state(path, limits)
    return isinstance(state.get("model", state.get("actor")), dict)


def peek_progress(path: Path, limits: Limits) -> tuple[int, int]:
    """The file's frame and epoch, without reading its tensors."""
    state = peek_state(path, limits)
    return _counter(state, "frame"), _counter(state, "epoch")


def logged_reward(name: str, path: Path, limits: Limits) -> float | None:
    """The training reward in a checkpoint's name, or else the best up to then, which its file records."""
    match = _REWARD_IN_NAME.search(name)
    if match:
        return float(match[1])
    with contextlib.suppress(InvalidCheckpoint, OSError):
        reward = peek_state(path, limits).get("last_mean_rewards")
        if isinstance(reward, (int, float)) and _NO_REWARD_YET < reward < math.inf:
            return float(reward)
    return None


def _counter(state: Mapping[str, object], key: str) -> int:
    value = state.get(key)
    return int(value) if isinstance(value, (int, float)) and 0 <= value < 2**62 else 0


def normaliser_of(groups: StateDicts) -> Normaliser | None:
    """The normaliser of flat observations, if it has seen any. Its values are checked with the weights."""
    for group, prefix in (("running_mean_std", ""), ("model", NORMALISER)):
        arrays = {unwrapped(key): array for key, array in groups.get(group, {}).items()}
        mean, variance = arrays.get(prefix + "running_mean"), arrays.get(prefix + "running_var")
        if mean is not None and variance is not None and mean.ndim == 1 and (mean.any() or (variance != 1).any()):
            with np.errstate(all="ignore"):
                return Normaliser(mean.astype(np.float32), np.sqrt(variance.astype(np.float32) + NORMALISER_EPSILON))
    return None


FORMAT = CheckpointFormat(".pth", "nn", parse_checkpoint, peek_progress)
read_checkpoint = FORMAT.read
