"""What a run's trainer recorded of its checkpoints, for the comparison with scores from another simulator."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import TYPE_CHECKING

from isaac_eval.envs.registry import title
from isaac_eval.errors import UsageError
from isaac_eval.settings import Job
from isaac_eval.store.records import trainer_step
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.trainers.protocol import RunConfig, Trainer

if TYPE_CHECKING:
    from isaac_eval.formats.training_curve import TrainingCurve

_SAME_ENVS = {"rl_games", "gymnasium"}  # each can build the other's envs


class TrainersLog:
    """A TrainingLog. It reads nothing until it is asked, and nothing twice."""

    def __init__(self, trainer: Trainer, job: Job, run: Path) -> None:
        self._trainer = trainer
        self._job = job
        self._run = run
        self._rewards: dict[str, float | None] = {}  # by weights

    @functools.cached_property
    def _config(self) -> RunConfig | None:
        with contextlib.suppress(UsageError):
            return self._trainer.load_config(self._run, self._job)
        return None

    @functools.cached_property
    def _curve(self) -> TrainingCurve:
        return self._trainer.training_curve(self._run)

    @functools.cached_property
    def _lengths(self) -> TrainingCurve | None:
        return self._trainer.length_curve(self._run) if self._trainer.length_curve else None

    def episode_length(self, score: ScorePoint) -> float | None:
        while self._lengths and self._lengths.refresh():
            pass
        return self._lengths.at(trainer_step(score.frame, score.epoch, 1)) if self._lengths else None

    def replaced_simulator(self, scored_in: str) -> str:
        own = self._config.simulator if self._config else scored_in
        return "" if own == scored_in or {own, scored_in} == _SAME_ENVS else title(own)

    def reward(self, score: ScorePoint, agents: int, copy: Path) -> float | None:
        if score.weights not in self._rewards and self._config:
            while self._curve.refresh():
                pass
            reward = self._curve.at(
                trainer_step(score.frame, score.epoch, self._config.training.frames_per_step(agents))
            )
            if reward is None:
                path = copy if copy.exists() else self._run / self._trainer.checkpoints.folder / score.checkpoint
                reward = self._trainer.logged_reward(score.checkpoint, path, self._job.eval.limits)
            self._rewards[score.weights] = reward
        return self._rewards.get(score.weights)
