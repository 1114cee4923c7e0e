"""Saves a training that Ctrl-C has stopped. rl_games' own last file may be old, half written, or absent."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.settings import Limits
from isaac_eval.store.layout import RunFolder
from isaac_eval.trainers.rl_games.training.runner import Agent, TrainerCallback
from isaac_eval.trainers.rl_games.training.snapshots import save_agent

log = logging.getLogger(__name__)


class Interruption(TrainerCallback):
    """Keeps track of the agent, so that it can be saved once training has been interrupted."""

    def __init__(self, run: RunFolder, limits: Limits) -> None:
        self._run = run
        self._limits = limits
        self._agent: Agent | None = None
        self._epoch = 0  # the last that has ended

    def started(self, agent: Agent) -> None:
        self._agent, self._epoch = agent, agent.epoch_num - 1

    def epoch_ended(self, agent: Agent) -> None:
        self._epoch = agent.epoch_num

    def checkpoint(self) -> Path | None:
        """A whole file to resume from: one that is saved now, or else the run's newest."""
        run = self._run
        if self._agent:
            path = run.root / run.format.folder / f"interrupted_ep_{self._epoch}{run.format.suffix}"
            try:
                save_agent(self._agent, self._epoch, path, durable=True)
            except Exception as error:  # besides the disk: memory, and an env state that cannot be pickled
                log.warning("Cannot save %s: %s.", path.name, getattr(error, "strerror", None) or repr(error))
        for path in run.last_written_first():
            with contextlib.suppress(InvalidCheckpoint, OSError):
                run.format.read(path, self._limits)
                return path
        return None
