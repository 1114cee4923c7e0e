"""The bests of several runs under each scenario, and where they clearly differ."""

from __future__ import annotations

import math
from typing import Mapping, NamedTuple, Sequence

from isaac_eval.errors import first_few
from isaac_eval.outputs.differences import assignments
from isaac_eval.outputs.report.grouping import grouped
from isaac_eval.outputs.report.runs import Measure, ScoredRun
from isaac_eval.rollout.statistics import clopper_pearson, separation_needed
from isaac_eval.settings import NOMINAL
from isaac_eval.store.records import Measurement
from isaac_eval.terminal import number

Lines = Mapping[ScoredRun, Measurement]

_ERRORS_IN_95 = 1.96


class Condition(NamedTuple):
    """One scenario, as some of the runs define it."""

    name: str
    changes: dict[str, object]
    lines: Lines  # of the bests that were scored under it


def conditions(runs: Sequence[ScoredRun]) -> list[Condition]:
    """Every scenario that any of these bests was scored under. One name with two definitions is two."""
    scored = [(run, line) for run in runs for name in run.scenarios if (line := run.of_best(name))]
    groups = grouped(scored, lambda each: {key: each[1].get(key) for key in ("scenario", "scenario_settings")})
    return [Condition(group[0][1]["scenario"], group[0][1]["scenario_settings"], dict(group)) for group in groups]


def stand_apart(one: Measure, other: Measure, entrants: int) -> bool:
    """Whether two figures among this many clearly differ. Rare falls make an interval lopsided, so its side counts."""
    low, high = sorted((one, other), key=lambda measure: measure.mean)
    if not (low.ci95 and high.ci95):
        return False
    error = math.hypot(low.ci95[1] - low.mean, high.mean - high.ci95[0]) / _ERRORS_IN_95
    return high.mean - low.mean > separation_needed(entrants) * error


def contrasts(leaders: Sequence[ScoredRun], runs: Sequence[ScoredRun]) -> list[str]:
    """Sentences on what the ranked figure hides: where a run in first place is clearly behind, or was not scored."""
    found = []
    for condition in conditions(runs):
        under = "" if condition.name == NOMINAL else f" under {condition.name}"
        first = {run: line for run, line in condition.lines.items() if run in leaders}
        rest = {run: line for run, line in condition.lines.items() if run not in leaders}
        for rivals, start in ((first, "They do differ"), (rest, "Another run does better")):
            for figure, compare in (("falls", _falls_apart), ("return", _returns_apart)):
                if rivals and (figures := compare(rivals, first, len(runs))):
                    found.append(f"{start} in {figure}{under}: {figures}.")
        if missing := [run.name for run in leaders if run not in condition.lines]:
            name = f"{condition.name} ({assignments(condition.changes)})" if condition.changes else condition.name
            scored = first_few([run.name for run in condition.lines])
            found.append(f"The scenario {name} is scored for {scored}, and not scored for {first_few(missing)}.")
    return found


def _falls_apart(rivals: Lines, leaders: Lines, entrants: int) -> str:
    """The rates of the rival that falls least, and of the leaders that clearly fall more. Empty if none does."""
    lines = {**rivals, **leaders}
    rates = {run: line["metrics"]["fall_rate"] for run, line in lines.items()}
    bounds = {
        run: clopper_pearson(round(rates[run] * line["episodes"]), line["episodes"], 0.05 / entrants)
        for run, line in lines.items()
    }
    top = min(rivals, key=rates.__getitem__)
    behind = [f"{rates[run]:.0%} for {run.name}" for run in leaders if bounds[run][0] > bounds[top][1]]
    return f"{rates[top]:.0%} of episodes for {top.name}, and {first_few(behind)}" if behind else ""


def _returns_apart(rivals: Lines, leaders: Lines, entrants: int) -> str:
    """The return of the best rival, and those of the leaders that are clearly worse. Empty if none is."""
    returns = {
        run: Measure(line["return"]["mean"], line["episodes"], line["return"]["ci95"])
        for run, line in {**rivals, **leaders}.items()
    }
    merit = {run: -each.mean if run.prefers_low_returns else each.mean for run, each in returns.items()}
    top = max(rivals, key=merit.__getitem__)
    behind = [
        f"{number(returns[run].mean)} for {run.name}"
        for run in leaders
        if merit[run] < merit[top] and stand_apart(returns[run], returns[top], entrants)
    ]
    return f"{number(returns[top].mean)} for {top.name}, and {first_few(behind)}" if behind else ""
