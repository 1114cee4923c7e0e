"""What the panel's charts show."""

from __future__ import annotations

from typing import Mapping, Sequence

import numpy as np

from isaac_eval.outputs.chart import Chart, escaped, series_style
from isaac_eval.store.records import trainer_step
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.viewer.checkpoint_files import CheckpointFile
from isaac_eval.viewer.run_status import RunStatus

_MOST_DOTS = 40


def _figure(name: str, title: str, axis: str, body: str) -> str:
    caption = f"<figcaption><b>{escaped(title)}</b><span>{axis}</span></figcaption>"
    return f'<figure class="ie-chart" id="ie-{name}">{caption}{body}</figure>'


def learning_chart(run_status: RunStatus, scenario: str, playing: str, frames_per_step: int) -> str:
    """The scores with their intervals over the training reward. `playing` is the weights on show."""
    scores = sorted(run_status.scores.get(scenario, {}).values())
    training, title = run_status.training, f"Return, {scenario}"
    if not scores and not len(training):
        return _figure("learning", title, "", '<p class="empty">No score and no training reward yet.</p>')
    chart, frames = Chart(title), [trainer_step(score.frame, score.epoch, frames_per_step) for score in scores]
    if len(training):
        chart.line("training", training[:, 0], training[:, 1])
        chart.legend["training"] = "training"
    if scores:
        means, lows, highs = np.array([(score.mean, score.low, score.high) for score in scores]).T
        chart.band("c0 faint", frames, lows, highs)
        chart.line("c0 eval", frames, means)
        chart.legend["eval, 95%"] = "c0"
    for frame, first in zip(frames, scores):
        score = run_status.reported.get(scenario, {}).get(first.weights, first)
        tip = f"epoch {score.epoch}: {score.mean:.5g} ({score.low:.5g} to {score.high:.5g})\n{score.checkpoint}"
        if run_status.best and score.weights == run_status.best["weights"]:
            chart.dot("best", frame, score.mean, tip)
            chart.legend["best"] = "best"
        elif len(scores) <= _MOST_DOTS:
            chart.dot("c0", frame, score.mean, tip)
        if score.weights == playing:
            chart.dot("playing", frame, score.mean, tip)
            chart.legend["on show"] = "playing"
    return _figure("learning", title, _axis_of(run_status, scores), chart.__html__())


def _axis_of(run_status: RunStatus, scores: Sequence[ScorePoint]) -> str:
    """What the chart goes by. A trainer that counts no frames logs by epoch."""
    points: list[ScorePoint | CheckpointFile] = [*scores, *run_status.files.values()]
    if any(point.frame > 0 for point in points):
        return "by frame"
    return "by epoch" if any(point.epoch > 0 for point in points) else ""


def history_chart(name: str, title: str, history: Sequence[Mapping[str, float]], most: int, step_time: float) -> str:
    """Named values over the last steps, on an axis that has room for `most` of them."""
    keys = list(dict.fromkeys(key for step in history for key in step))
    if not keys:
        return _figure(name, title, "", '<p class="empty">No step yet.</p>')
    values = np.nan_to_num([[step.get(key, 0.0) for key in keys] for step in history], posinf=0.0, neginf=0.0)
    chart, times = Chart(title, covering=(-most * step_time, 0.0)), np.arange(1 - len(values), 1) * step_time
    for index, (key, column) in enumerate(zip(keys, values.T)):
        chart.line(series_style(index), times, column)
        chart.legend[key] = series_style(index)
    return _figure(name, title, "by second", chart.__html__())
