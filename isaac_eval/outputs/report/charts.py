"""What the page's charts show."""

from __future__ import annotations

from operator import itemgetter
from typing import Callable, Sequence

import numpy as np

from isaac_eval.outputs.chart import Chart, series_style
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.settings import NOMINAL
from isaac_eval.store.records import Measurement, ScoreLine

Step = Callable[[Measurement], int]  # where a checkpoint lies on the x-axis

LEADING_RUNS = 8
_MAX_DOTS = 150


def _counts_frames(run: ScoredRun) -> bool:
    return any(score["frame"] for score in run.scores())


def _through_training(title: str, run: ScoredRun) -> Chart:
    return Chart(title, "frames" if _counts_frames(run) else "epoch", "return")


def _add_means(chart: Chart, scores: Sequence[ScoreLine], step: Step, style: str, name: str) -> None:
    chart.line(style, list(map(step, scores)), [score["return"]["mean"] for score in scores], name)
    chart.legend[name] = f"line {style}"


def _add_scores(chart: Chart, scores: Sequence[ScoreLine], step: Step, style: str, name: str) -> None:
    lows, highs = zip(*(score["return"]["ci95"] or [score["return"]["mean"]] * 2 for score in scores))
    chart.band(f"{style} faint", list(map(step, scores)), lows, highs)
    _add_means(chart, scores, step, style, name)


def curve(run: ScoredRun, describe: Callable[[Measurement], str]) -> Chart:
    """First scores beside training's reward, with the best and its rivals marked. `describe` gives the tooltips."""
    chart, scores, winner = _through_training("Return through training", run), run.scores(), run.of_best(NOMINAL)
    if len(run.training):
        chart.line("training", run.training[:, 0], run.training[:, 1], "training reward")
        chart.legend["training reward, with exploration noise"] = "line training"
    _add_scores(chart, scores, run.step, "c0", "first score, with its 95% interval over episodes")
    rivals = {rival["weights"] for rival in run.best["rivals"]}
    for score in scores:
        if score["weights"] in rivals or len(scores) <= _MAX_DOTS:
            style = "rival" if score["weights"] in rivals else "c0"
            chart.dot(style, run.step(score), score["return"]["mean"], describe(score))
    if winner:
        if winner["return"]["ci95"]:
            chart.line("best", [run.step(winner)] * 2, winner["return"]["ci95"])
        chart.dot("best", run.step(winner), winner["return"]["mean"], describe(winner))
        chart.legend["the best" + (", on fresh episodes" if "purpose" in winner else "")] = "dot best"
    if rivals:
        chart.legend["cannot be told from it"] = "dot rival"
    return chart


def spread_of_returns(run: ScoredRun) -> Chart:
    """The median, the middle half and the range of each checkpoint's returns."""
    chart, steps = _through_training("Spread of returns through training", run), list(map(run.step, run.scores()))
    quantiles = np.array([score["return_quantiles"] for score in run.scores()]).T
    chart.band("c0 faint", steps, quantiles[0], quantiles[-1])
    chart.band("c0 half", steps, quantiles[len(quantiles) // 4], quantiles[-1 - len(quantiles) // 4])
    chart.line("c0", steps, quantiles[len(quantiles) // 2])
    chart.legend = {"median": "line c0", "middle half": "area c0 half", "lowest to highest": "area c0 faint"}
    return chart


def episodes_of_best(run: ScoredRun) -> Chart:
    """The best's returns, from the lowest to the highest."""
    quantiles, mean = run.winner["return_quantiles"], run.winner["return"]["mean"]
    chart = Chart("Returns of the best", "share of episodes with a lower return, %", "return")
    chart.line("training", (0, 100), (mean, mean), "mean")
    chart.line("best", np.linspace(0, 100, len(quantiles)), quantiles)
    chart.legend = {f"the best's {run.winner['episodes']} episodes": "line best", "their mean": "line training"}
    return chart


def scenario_curves(run: ScoredRun) -> Chart:
    """First scores through training, with a line for each scenario."""
    chart = _through_training("Return in each scenario", run)
    for index, name in enumerate(run.scenarios):
        _add_means(chart, run.scores(name), run.step, series_style(index), name)
    return chart


def leading_runs(runs: Sequence[ScoredRun]) -> Chart:
    """The first scores of several runs. They go by epoch unless every trainer counted frames."""
    by_frames = all(map(_counts_frames, runs))
    chart = Chart("Return of the leading runs", "frames" if by_frames else "epoch", "return")
    for index, run in enumerate(runs):
        step: Step = run.step if by_frames else itemgetter("epoch")
        _add_scores(chart, run.scores(), step, series_style(index), run.name)
    return chart
