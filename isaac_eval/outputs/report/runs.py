"""What the files of one scored run say."""

from __future__ import annotations

import contextlib
import math
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.formats.yaml_data import read_yaml
from isaac_eval.results.axes import AXES
from isaac_eval.results.margins import BestMargins
from isaac_eval.results.older.settings import differences_of
from isaac_eval.results.reader import RunResults
from isaac_eval.results.series import Conditions
from isaac_eval.rollout.statistics import RATES, clopper_pearson, interval
from isaac_eval.scoring.rank_by import RankBy
from isaac_eval.settings import NOMINAL, Job
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import Measurement, Result, ScoreLine, is_first_score, trainer_step
from isaac_eval.task_spec import Metric, TaskSpec
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.digests import compared_part
from isaac_eval.tasks.rebuilt.families import USUAL_FAMILY, family
from isaac_eval.trainers.protocol import RunConfig, Training
from isaac_eval.trainers.registry import load_config, run_folder, trainer_of
from isaac_eval.trees import flatten

_CURVE_POINTS = 400
_INCIDENTAL = ("seed", "log_dir", "device", "device_name")  # task settings that are no part of a recipe
_RATES = (*RATES, "success_rate")


class Measure(NamedTuple):
    """The figure that a run's best was chosen by."""

    mean: float
    episodes: int
    ci95: list[float] | None


@dataclass(frozen=True, eq=False)
class ScoredRun:
    """A run with a best: its results, and its config if that can be read."""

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
        """Reads the run's files. None if it has no best yet."""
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
        """The command that scores the run under the settings that it has, so that its scores and its best stay."""
        return self.reader.play_command(self.best, *more)

    @property
    def best_file(self) -> Path | None:
        """The best's copy, or None if that has been deleted."""
        return self.folder.out.best_checkpoint if self.folder.out.best_checkpoint.is_file() else None

    @cached_property
    def results(self) -> list[Result]:
        """The results that may be compared with the best."""
        return list(filter(self.conditions.include, self.all_results))

    def step(self, result: Measurement) -> int:
        """Where a checkpoint lies on the trainer's charts."""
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

    @property
    def has_curve(self) -> bool:
        """Whether its scores lie at more than one point of training."""
        return len(set(map(self.step, self.scores()))) > 1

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
        """What ranks, with the sign of the figure in `measure`. The return stands in for a margin not yet measured."""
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
        """The figure that the best was chosen by, with its interval."""
        if margin := self.best.get("margin"):
            return Measure(margin["value"], self.best["selection"]["episodes"], margin["interval"])
        # If the confirmation lacks the metric, a first score has it, or the checkpoint would not have been ranked.
        lines = filter(None, (self.winner, self.first_of_best()))
        line, (mean, std) = next((line, figures) for line in lines if (figures := self.rank_by.measure(line)))
        name, count = self.rank_by.name, line["episodes"]
        if name in ("return", "worst", "length"):
            bounds = line["length" if name == "length" else "return"]["ci95"]
        elif name in _RATES:
            bounds = clopper_pearson(round(mean * count), count, 0.025)
        else:
            bounds = interval(mean, std, count)
        return Measure(mean, count, bounds and np.clip(bounds, *self.possible_range).tolist())

    @property
    def prefers_low_returns(self) -> bool:
        return self.rank_by == ("return", -1)

    @property
    def possible_range(self) -> tuple[float, float]:
        """The least and the most that the figure in `measure` can be."""
        name, axis = self.rank_by.name, AXES.get(self.rank_by.axis)
        if axis:
            return min(axis.level(0), axis.harshest), max(axis.level(0), axis.harshest)
        if name in _RATES:
            return 0.0, 1.0
        if name == "length":
            settings = self.winner["settings"]
            limits = (settings["max_steps"], settings["rebuilt"]["episode_steps"] if "rebuilt" in settings else None)
            return 0.0, min(filter(None, limits), default=math.inf)
        metric = self.task_spec.metric(name) or Metric(name, name)
        return -math.inf if metric.low is None else metric.low, math.inf if metric.high is None else metric.high

    @property
    def differs(self) -> list[str]:
        """The settings that differ from the run's own files, as KEY=VALUE."""
        return differences_of(self.best, self.winner["settings"])

    @cached_property
    def margins(self) -> BestMargins:
        return self.reader.margins(self.best)

    @cached_property
    def task_spec(self) -> TaskSpec:
        return TaskSpec.of(self.winner)

    @cached_property
    def rebuilt_test(self) -> dict[str, object]:
        """What a rebuilt task puts the policy through, from task.yaml. Empty if that cannot be read."""
        task = None
        with contextlib.suppress(UsageError):
            task = read_yaml(self.folder.out.task, self.job.eval.limits)
        if not isinstance(task, dict):
            return {}
        task["robot"] = os.path.basename(str(task.get("robot")))
        kind: type = Contract
        with contextlib.suppress(UsageError):  # a family whose module is not imported
            kind = family(task.get("family", USUAL_FAMILY))
        return flatten(compared_part(task, kind))

    @cached_property
    def recipe(self) -> dict[str, object]:
        """The settings of its training and its task, less the seed and the like."""
        if not self.config:
            return {}
        task = flatten(self.config.task, "task.")
        task = {key: value for key, value in task.items() if key.rpartition(".")[2] not in _INCIDENTAL}
        return {**task, **self.config.training.recipe}

    @property
    def is_recipe_known(self) -> bool:
        """Whether its files tell how it was trained. A preset or a task file tells only how to play it."""
        if not (self.config and self.config.training.recipe):
            return False
        return bool(self.config.task) or "rebuilt" not in self.winner["settings"]

    @property
    def seed(self) -> int | None:
        """The seed of training, where the config tells."""
        return self._training.seed

    @cached_property
    def training(self) -> np.ndarray:
        """The training curve, (n, 2): the trainer's step and reward."""
        curve = trainer_of(self.job).training_curve(self.folder.root)
        while self.has_training_reward and curve.refresh():
            pass
        return curve.points(_CURVE_POINTS)
