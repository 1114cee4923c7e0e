"""Extra checkpoints, so that the worker has something to score long before rl_games first saves."""

from __future__ import annotations

import io
import logging
import time
from pathlib import Path
from typing import Callable

import torch

from isaac_eval.formats.checkpoint import checkpoint_names
from isaac_eval.settings import EvalSettings
from isaac_eval.store.files import remove_drafts, write_bytes
from isaac_eval.trainers.rl_games.checkpoints import FORMAT
from isaac_eval.trainers.rl_games.training.runner import Agent, TrainerCallback

log = logging.getLogger(__name__)


def save_agent(agent: Agent, epoch: int, path: Path, durable: bool) -> None:
    """Writes a full checkpoint, which appears whole or not at all."""
    content = io.BytesIO()
    torch.save({**agent.get_full_state_weights(), "epoch": epoch}, content)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, content.getvalue(), durable)


def _own_files(agent: Agent) -> set[str]:
    try:
        return set(checkpoint_names(Path(agent.nn_dir), FORMAT.suffix))
    except OSError:
        return set()


class Snapshots(TrainerCallback):
    """Saves checkpoints that training can also resume from. A failure to write one never stops training.

    One that is due by the clock is left out if rl_games has saved a new file in that time and the scorer `is_busy`.
    The scorer has enough to do then, and each further checkpoint would have to be scored after training.
    """

    def __init__(self, folder: Path, settings: EvalSettings, is_busy: Callable[[], bool] = bool) -> None:
        self._folder = folder
        self._settings = settings
        self._is_busy = is_busy
        self._last = (0.0, 0)  # time and frame
        self._own_files: set[str] = set()  # rl_games', at that time
        self._failing = False
        remove_drafts(folder)
        self._published = sorted(
            (folder / name for name in checkpoint_names(folder, FORMAT.suffix)), key=lambda path: path.lstat().st_mtime
        )

    def started(self, agent: Agent) -> None:
        self._publish(agent, agent.epoch_num - 1)

    def epoch_ended(self, agent: Agent) -> None:
        seconds, frames = self._settings.snapshot_seconds, self._settings.snapshot_frames
        then, frame = self._last
        if frames and agent.frame - frame >= frames:
            self._publish(agent, agent.epoch_num)
        elif seconds and time.monotonic() - then >= seconds:
            if self._is_busy() and _own_files(agent) - self._own_files:
                self._start_period(agent, frame)
            else:
                self._publish(agent, agent.epoch_num)

    def _start_period(self, agent: Agent, frame: int) -> None:
        self._last, self._own_files = (time.monotonic(), frame), _own_files(agent)

    def _publish(self, agent: Agent, epoch: int) -> None:
        self._start_period(agent, agent.frame)
        path = self._folder / f"snapshot_ep_{epoch}_frame_{agent.frame}{FORMAT.suffix}"
        try:
            save_agent(agent, epoch, path, durable=False)  # training does not wait for the disk
            self._published = [earlier for earlier in self._published if earlier != path] + [path]
            while len(self._published) > self._settings.keep_snapshots:
                self._published.pop(0).unlink(missing_ok=True)
            self._failing = False
        except Exception as error:  # besides the disk: memory, and an env state that cannot be pickled
            if not self._failing:
                cause = getattr(error, "strerror", None) or repr(error)
                log.warning("Cannot write a snapshot to %s: %s. Training goes on.", self._folder, cause)
            self._failing = True
