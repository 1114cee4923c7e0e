"""rsl_rl's model_N.pt files."""

from __future__ import annotations

import contextlib
import io
import re
from pathlib import Path
from typing import Mapping

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, CheckpointFormat, Normaliser, StateDicts
from isaac_eval.formats.inert_pickle import TensorRef
from isaac_eval.formats.torch_zip import peek_state, read_state
from isaac_eval.settings import Limits
from isaac_eval.trainers.rsl_rl.weights import MEAN, NORMALISER, ROLES, SPREAD, Layout, acting_entries, layout_of

# Beside the actor, rsl_rl and its forks save what only training needs. Any other module may take part in acting.
_FOR_TRAINING = re.compile(r"optim|critic|teacher|privileged|reward|discriminator|^(rnd|amp)_|^infos$")
_FIRST_LAYERS = {
    "actor.0.weight": "model_state_dict",
    "student.0.weight": "model_state_dict",
    "mlp.0.weight": "actor_state_dict",
}


def is_for_training(name: str) -> bool:
    """Whether a saved state dict, or a key in one as `STATE_DICT/KEY`, is named as what only training needs."""
    return any(map(_FOR_TRAINING.search, name.split("/")))


def parse_checkpoint(name: str, content: bytes, limits: Limits) -> Checkpoint:
    """Reads a file's content as data. Raises InvalidCheckpoint."""
    state, groups = read_state(content, limits, (*ROLES, NORMALISER))
    if not groups.keys() & ROLES.keys():
        raise InvalidCheckpoint(f"not a checkpoint: it has none of rsl_rl's {', '.join(ROLES)}")
    groups = {**{module: {} for module in _modules(state)}, **groups}  # a fork's are refused by name, unread
    return Checkpoint(name, content, groups, _iteration(name, state), 0, _normaliser(groups))


def peek_progress(path: Path, limits: Limits) -> tuple[int, int]:
    """The file's frame, which rsl_rl does not count, and its iteration."""
    return 0, _iteration(path.name, peek_state(path, limits))


def peek_layout(path: Path, limits: Limits) -> Layout:
    """The file's network, without reading its tensors. Raises InvalidCheckpoint or OSError."""
    return layout_of(_modules(peek_state(path, limits)))


def recognises_file(path: Path, limits: Limits) -> bool:
    return _is_saved_dict(peek_state(path, limits))


def recognises_dict(weights: Mapping[str, object]) -> bool:
    return _is_saved_dict(weights) or bool(weights.keys() & _FIRST_LAYERS.keys())


def from_memory(weights: Mapping[str, object], limits: Limits) -> Checkpoint:
    """A checkpoint from what rsl_rl saves, or from a state dict. It is read as a file is, and so is a private copy."""
    import torch

    group = next((group for key, group in _FIRST_LAYERS.items() if key in weights), "")
    saved = {group: dict(weights)} if group else {key: weights[key] for key in weights if not _FOR_TRAINING.search(key)}
    content = io.BytesIO()
    torch.save(saved, content)
    return parse_checkpoint("state dict", content.getvalue(), limits)


def _is_saved_dict(state: Mapping[str, object]) -> bool:
    """Whether rsl_rl saved this. Many trainers save a `model_state_dict`, so that alone is no proof."""
    modules = [module for group in ROLES if isinstance(module := state.get(group), Mapping)]
    return any("iter" in state or module.keys() & _FIRST_LAYERS.keys() for module in modules)


def _modules(state: Mapping[str, object]) -> dict[str, dict[str, TensorRef]]:
    """The state dicts that may take part in acting."""
    modules = {
        name: {key: ref for key, ref in entries.items() if isinstance(key, str) and isinstance(ref, TensorRef)}
        for name, entries in state.items()
        if isinstance(name, str) and isinstance(entries, dict) and not _FOR_TRAINING.search(name)
    }
    return {name: tensors for name, tensors in modules.items() if tensors}


def _iteration(name: str, state: Mapping[str, object]) -> int:
    saved, match = state.get("iter"), re.fullmatch(r"model_(\d{1,18})\.pt", name)
    counted = saved if isinstance(saved, int) and 0 <= saved < 2**62 else 0
    named = int(match[1]) if match else 0
    # In all but its last file, 1.0 saves the iteration at which training began or was resumed.
    return max(counted, named) if "model_state_dict" in state else counted or named


def _normaliser(groups: StateDicts) -> Normaliser | None:
    """The actor's normaliser, if it has seen observations. Its values are checked with the weights."""
    with contextlib.suppress(InvalidCheckpoint, KeyError):
        arrays = acting_entries(groups)[1]
        mean, std = (arrays[key].astype("float64").ravel() for key in (MEAN, SPREAD))
        if mean.shape == std.shape and (mean.any() or (std != 1).any()):
            return Normaliser(mean, std)
    return None


FORMAT = CheckpointFormat(".pt", "", parse_checkpoint, peek_progress)
