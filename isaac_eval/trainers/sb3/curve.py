"""Where Stable-Baselines3 logged a run's reward."""

from __future__ import annotations

import contextlib
from pathlib import Path

from isaac_eval.formats.training_curve import TrainingCurve

_DEPTH = 2  # of <tensorboard_log>/PPO_1 below the run


class Sb3Curve(TrainingCurve):
    """The reward curve in the one folder of the run that has event files. Of several, nothing tells which to take."""

    def __init__(self, run: Path) -> None:
        super().__init__(run, "rollout/ep_rew_mean")
        self._is_located = False

    def refresh(self) -> bool:
        if not self._is_located:
            found = _log_folders(self._folder)
            if not found:
                return False
            self._folder, self._is_located = found[0] if len(found) == 1 else self._folder, True
        return super().refresh()


def _log_folders(run: Path) -> list[Path]:
    found: list[Path] = []
    level = [run]
    for _ in range(_DEPTH + 1):
        entries = [entry for folder in level for entry in _entries(folder)]
        found += {entry.parent for entry in entries if "tfevents" in entry.name}
        level = [entry for entry in entries if entry.is_dir() and not (entry / "results.jsonl").exists()]  # not ours
    return found


def _entries(folder: Path) -> list[Path]:
    with contextlib.suppress(OSError):
        return [entry for entry in folder.iterdir() if not entry.name.startswith(".") and entry.name != "eval"]
    return []
