"""A score along its clip: the error second by second, and where episodes end early."""

from __future__ import annotations

import numpy as np

from isaac_eval.outputs.chart import Chart
from isaac_eval.store.records import Statistics
from isaac_eval.task_spec import Metric, TaskSpec


def early_ends(score: Statistics) -> str:
    """A sentence on where in the clip episodes end early. Empty if none does, or if the task has no clip."""
    ends = score["along_clip"]["ends"] if "along_clip" in score else []
    if not ends:
        return ""
    seconds = np.repeat([end["second"] for end in ends], [end["episodes"] for end in ends])
    first, middle, last = (f"{second:.1f}" for second in (seconds[0], seconds[(len(seconds) - 1) // 2], seconds[-1]))
    count = f"{len(seconds)} of {score['episodes']} episodes {'ends' if len(seconds) == 1 else 'end'} early"
    if first == last:
        return f"{count}, at {middle} s of the clip."
    return f"{count}, from {first} to {last} s of the clip. The median is {middle} s."


def clip_chart(score: Statistics, task: TaskSpec) -> Chart:
    """The error of the episodes that are still going, with a mark wherever some end."""
    along = score["along_clip"]
    metric = task.metric(along["metric"]) or Metric(along["metric"], along["metric"])
    label, (start, end) = ", ".join(filter(None, (metric.label, metric.unit))), along["span"]
    chart = Chart(f"The {metric.label} along the clip", "seconds of the clip", label, [(start, 0), (end, 0)])
    chart.band("c0 faint", along["seconds"], along["low"], along["high"])
    chart.line("c0", along["seconds"], along["mean"], metric.label)
    chart.legend = {"mean of the episodes still going": "line c0", "their middle 80%": "area c0 faint"}
    top = max(along["high"])
    for each in along["ends"]:
        tip = f"{each['episodes']} of {score['episodes']} episodes end at {each['second']:.2f} s"
        height = top * each["episodes"] / max(other["episodes"] for other in along["ends"])
        chart.line("c3 thin", [each["second"]] * 2, (0, height), tip)
        chart.dot("c3", each["second"], height, tip)
        chart.legend["episodes end early; taller is more"] = "dot c3"
    return chart
