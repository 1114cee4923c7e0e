"""A score along its clip: the error second by second, and where episodes end early."""

from __future__ import annotations

from isaac_eval.outputs.chart import Chart
from isaac_eval.store.records import Statistics
from isaac_eval.task_spec import Metric, TaskSpec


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
