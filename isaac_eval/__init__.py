"""Score, keep and watch rl_games checkpoints while they train."""

from __future__ import annotations

import importlib
from typing import Any

# Loaded on first use, since Isaac Gym must be imported before torch.
_EXPORTS = {"Task": "isaac_eval.tasks.base", "register_task": "isaac_eval.tasks.registry"}


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'isaac_eval' has no attribute {name!r}")
    return getattr(importlib.import_module(_EXPORTS[name]), name)
