"""Ranks runs by their bests, among those that sat the same test."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Sequence

from isaac_eval.outputs.report.grouping import differences, grouped
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.outputs.report.seeds import Recipe, recipes
from isaac_eval.outputs.report.side_by_side import contrasts, stand_apart
from isaac_eval.trees import flatten

# Runs may differ in their network, and in where they were scored, and still sit the same test.
_NOT_THE_TEST = ("policy_digest", "task_overrides", "num_envs", "num_agents", "device")


@dataclass(frozen=True)
class Ranking:
    """Runs that sat the same test, in order."""

    runs: list[ScoredRun]  # the best first
    tied: list[ScoredRun]  # those that cannot be told from the first
    recipes: list[Recipe]  # the best first; none unless one has several runs
    differences: dict[str, object]  # of its test from those of the other rankings
    differs_otherwise: bool  # its task is not that of every other ranking, and no stored setting tells how

    def place(self, run: ScoredRun) -> int:
        """The run's rank, from 1. Runs with the same figure share one."""
        return 1 + [each.measure.mean for each in self.runs].index(run.measure.mean)

    @property
    def leaders(self) -> list[ScoredRun]:
        """The first, and those that are tied with it."""
        return [self.runs[0], *self.tied]

    @cached_property
    def contrasts(self) -> list[str]:
        """Sentences on where a leader is clearly behind another run, or was not scored."""
        return contrasts(self.leaders, self.runs)

    @property
    def unplaced(self) -> list[ScoredRun]:
        """The runs that may yet come first, once they are scored to the end or in their own simulator."""
        return [run for run in self.runs if {"incomplete", "transfer"}.intersection(run.best["caveats"])]


def rank(runs: Sequence[ScoredRun]) -> list[Ranking]:
    """One ranking for each set of runs that sat the same test."""
    groups = sorted(grouped(runs, _test), key=len, reverse=True)
    rankings = []
    for group, test in zip(groups, differences([_test(group[0]) for group in groups])):
        # Between two tasks nearly every setting differs, and their names say enough.
        alike = [other[0] for other in groups if other is not group and _task(other[0]) == _task(group[0])]
        task = differences([_task_settings(run) for run in (group[0], *alike)])[0]
        is_defined_apart = any(_digests(other) != _digests(group[0]) for other in alike)
        named = {key: value for key, value in test.items() if key not in ("task", "simulator", *_digests(group[0]))}
        if is_defined_apart:
            named.update(task)
        rankings.append(_ranking(group, named, is_defined_apart and not task))
    return rankings


def _ranking(runs: list[ScoredRun], named: dict[str, object], differs_otherwise: bool) -> Ranking:
    sign = runs[0].rank_by.sign
    # Rates often tie exactly. The return then orders the runs, as it does the checkpoints of one run.
    runs = sorted(runs, key=lambda run: (-sign * run.measure.mean, -run.best["return"]["mean"], run.name))
    tied = [run for run in runs[1:] if not stand_apart(runs[0].measure, run.measure, len(runs))]
    return Ranking(runs, tied, recipes(runs), named, differs_otherwise)


def _test(run: ScoredRun) -> dict[str, object]:
    """All that must be equal for two runs to be ranked together."""
    test = {key: value for key, value in run.winner["settings"].items() if key not in _NOT_THE_TEST}
    test["rank_by"] = run.rank_by.name if run.rank_by.axis else str(run.rank_by)
    if rebuilt := run.winner["settings"].get("rebuilt"):  # each run has its own gains and observations
        del test["rebuilt"]
        test.update(task=None, task_digest=rebuilt["test_digest"])
    if run.rank_by.is_worst:
        test["scenarios"] = {name: line["scenario_settings"] for name in run.scenarios if (line := run.of_best(name))}
    return test


def _task(run: ScoredRun) -> tuple[object, object]:
    return _test(run)["task"], run.winner["settings"]["simulator"]


def _digests(run: ScoredRun) -> dict[str, object]:
    return {key: value for key, value in _test(run).items() if key.endswith("_digest")}


def _task_settings(run: ScoredRun) -> dict[str, object]:
    """The settings of the task that was played, with those that the user changed first."""
    if "rebuilt" in run.winner["settings"]:
        return run.rebuilt_test
    changed = flatten(run.winner["settings"]["task_overrides"], "task.")
    saved = {key: value for key, value in run.recipe.items() if key.startswith("task.") and key not in changed}
    return {**changed, **saved}
