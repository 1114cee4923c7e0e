"""What the files of one scored run say."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.scoring.rank_by import RankBy
from isaac_eval.scoring.statistics import interval
from isaac_eval.settings import NOMINAL, Job
from isaac_eval.store.axes import AXES
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import BestRecord, Measurement, Result, ScoreLine, is_first_score, trainer_step
from isaac_eval.store.results import Conditions, RunResults
from isaac_eval.trainers.protocol import RunConfig, Training
from isaac_eval.trainers.registry import load_config, run_folder, trainer_of

_CURVE_POINTS = 400


class Measure(NamedTuple):
    """The figure that a run's best was chosen by."""

    mean: float
    episodes: int
    ci95: list[float] | None


@dataclass(frozen=True, eq=False)
class ScoredRun:
    name: str
    job: Job
    folder: RunFolder
    reader: RunResults
    conditions: Conditions  # those that `best` stands for
    all_results: list[Result]
    best: BestRecord
    winner: Measurement  # the line that `best` was copied from
    newest: ScoreLine
    config: RunConfig | None  # the report does without it

    @classmethod
    def read(cls, name: str, job: Job) -> ScoredRun | None:
        """None if the run has no best yet."""
        folder = run_folder(job)
        results, config = RunResults(folder.out), None
        lines: list[Result] = []
        results.refresh(lines.append)
        conditions, winner = results.current(), results.best_line()
        newest = results.newest(conditions)
        if not (results.best and winner and newest):
            return None
        with contextlib.suppress(UsageError):
            config = load_config(job)
        return cls(name, job, folder, results, conditions, lines, results.best, winner, newest, config)

    def command(self, *more: str) -> str:
        """Scores the run under the settings that it has, so that its scores and its best stay."""
        return self.reader.play_command(self.best, *more)

    @property
    def best_file(self) -> Path | None:
        """None if it has been deleted."""
        return self.folder.out.best_checkpoint if self.folder.out.best_checkpoint.is_file() else None

    @cached_property
    def results(self) -> list[Result]:
        """Those that may be compared with the best."""
        return list(filter(self.conditions.include, self.all_results))

    def step(self, result: Measurement) -> int:
        # The agents of a nominal score, since a scenario may have others than training had.
        per_step = self._training.frames_per_step(self.newest["settings"]["num_agents"])
        return trainer_step(result["frame"], result["epoch"], per_step)

    @cached_property
    def _training(self) -> Training:
        return self.config.training if self.config else Training(counts_env_steps=True)

    def scores(self, scenario: str = NOMINAL) -> list[ScoreLine]:
        """First scores, in the order of training."""
        found = [result for result in self.results if is_first_score(result) and result["scenario"] == scenario]
        return sorted(found, key=lambda result: (result["frame"], result["epoch"]))

    @cached_property
    def scenarios(self) -> list[str]:
        return list(dict.fromkeys([NOMINAL, *(result["scenario"] for result in filter(is_first_score, self.results))]))

    def of_best(self, scenario: str) -> Measurement | None:
        """The line of best.json in its own scenario, and the best's first score in any other."""
        return self.winner if scenario == self.best["scenario"] else self.first_of_best(scenario)

    def first_of_best(self, scenario: str = NOMINAL) -> ScoreLine | None:
        return next((score for score in self.scores(scenario) if score["weights"] == self.best["weights"]), None)

    @property
    def rank_by(self) -> RankBy:
        """With the sign of the figure in `measure`. Until a margin has been measured, the return stands in."""
        parsed = RankBy.parse(self.best["rank_by"])
        if parsed.axis and "margin" not in self.best:
            return RankBy("return", 1)
        return parsed._replace(sign=-1) if parsed.axis in AXES and AXES[parsed.axis].is_multiple else parsed

    @property
    def has_training_reward(self) -> bool:
        """Whether its return is the one that training logged."""
        rebuilt = self.winner["settings"].get("rebuilt")
        return not rebuilt or rebuilt["is_training_reward"]

    @cached_property
    def measure(self) -> Measure:
        """If the confirmation lacks the metric, a first score has it, or the checkpoint would not have been ranked."""
        if margin := self.best.get("margin"):
            return Measure(margin["value"], self.best["selection"]["episodes"], margin["interval"])
        lines = filter(None, (self.winner, self.first_of_best()))
        line, figures = next((line, figures) for line in lines if (figures := self.rank_by.measure(line)))
        stored = {"return": line["return"], "worst": line["return"], "length": line["length"]}.get(self.rank_by.name)
        return Measure(figures[0], line["episodes"], stored["ci95"] if stored else interval(*figures, line["episodes"]))

    @property
    def prefers_low_returns(self) -> bool:
        return self.rank_by == ("return", -1)

    @property
    def seed(self) -> int | None:
        """The seed of training, where the config tells."""
        return self._training.seed

    @cached_property
    def training(self) -> np.ndarray:
        """(n, 2): the trainer's step and reward."""
        curve = trainer_of(self.job).training_curve(self.folder.root)
        while self.has_training_reward and curve.refresh():
            pass
        return curve.points(_CURVE_POINTS)
