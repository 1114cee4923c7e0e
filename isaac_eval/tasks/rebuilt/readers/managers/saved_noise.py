"""The noise that Isaac Lab and mjlab add to an observation in training."""

from __future__ import annotations

import re

import numpy as np

from isaac_eval.tasks.rebuilt.readers.ledger import peek
from isaac_eval.trees import Tree

_FUNCTIONS = re.compile(r"(isaaclab|omni\.isaac\.(lab|orbit))\.utils\.noise[\w.]*:(uniform|gaussian|constant)_noise")


def saved_noise(saved: object) -> Tree | None:
    """A saved noise as the keys of a `Noise`. None for one that is not simply added, or is of a kind not known here.

    No key counts as used, since scores are played without it.
    """
    try:
        if not (isinstance(saved, dict) and "noise_cfg" in saved):
            parts = _parts(saved)
        else:
            parts = _parts(peek(saved, "noise_cfg"))
            if peek(saved, "bias_noise_cfg"):
                bias = _parts(peek(saved, "bias_noise_cfg"))
                if "gaussian" in bias:
                    return None
                parts.update(mean=parts["mean"] + bias["mean"], episode_bias=bias.get("uniform", np.zeros(())))
    except (TypeError, ValueError):
        return None
    return {key: value.tolist() for key, value in parts.items() if value.any()}


def _parts(saved: object) -> dict[str, np.ndarray]:
    """Raises TypeError or ValueError for what `saved_noise` does not know."""
    if not isinstance(saved, dict) or (peek(saved, "operation") or "add") != "add":
        raise ValueError
    if peek(saved, "func") and not _FUNCTIONS.fullmatch(str(peek(saved, "func"))):
        raise ValueError
    if "n_min" in saved:
        low, high = _numbers(saved, "n_min"), _numbers(saved, "n_max")
        return {"uniform": (high - low) / 2, "mean": (high + low) / 2}
    if "std" in saved:
        return {"gaussian": _numbers(saved, "std"), "mean": _numbers(saved, "mean")}
    return {"mean": _numbers(saved, "bias")}


def _numbers(saved: Tree, key: str) -> np.ndarray:
    values = np.array(peek(saved, key), float)
    if values.ndim > 1 or not np.isfinite(values).all():
        raise ValueError
    return values
