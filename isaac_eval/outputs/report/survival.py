"""What the page shows of a best's margins, and of its worst episodes."""

from __future__ import annotations

import math
from typing import Sequence, cast

import numpy as np

from isaac_eval.outputs.chart import Chart, series_style
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.scoring.statistics import clopper_pearson
from isaac_eval.scoring.survival.margin_search import LOSS
from isaac_eval.store.axes import AXES
from isaac_eval.store.failures import Traces
from isaac_eval.store.files import read_json
from isaac_eval.store.margins import is_margin
from isaac_eval.store.records import Margin

_JOINTS_IN_A_CHART = 4
_BEYOND = 3  # times the margin's strength: harsher levels only tell where the search began


def margins_of(run: ScoredRun) -> dict[str, Margin]:
    """Those of margins.json if that is about the best, before the one that chose the best, which may be lucky."""
    stored, best = read_json(run.folder.out.margins), run.best
    is_current = (stored.get("weights"), stored.get("settings_id")) == (best["weights"], best["settings_id"])
    found = {run.rank_by.axis: best["margin"]} if "margin" in best else {}
    found = {**found, **(stored.get("margins", {}) if is_current else {})}
    return {axis: cast(Margin, margin) for axis, margin in found.items() if axis in AXES and is_margin(margin)}


def shared_margins(runs: Sequence[ScoredRun]) -> dict[str, dict[str, Margin]]:
    """The runs' margins by axis and then by run, for the axes on which several have one."""
    known = {run.name: margins_of(run) for run in runs}
    by_axis = {axis: {name: own[axis] for name, own in known.items() if axis in own} for axis in AXES}
    return {axis: margins for axis, margins in by_axis.items() if len(margins) > 1}


def survival_chart(name: str, margins: dict[str, Margin]) -> Chart:
    """Survivors against the level of one axis. `margins` go by their labels; a lone one also gets its intervals."""
    axis = AXES[name]
    # A margin of nothing gives no scale, and the levels that were played are then all that there is to see.
    reach = _BEYOND * max(axis.strength(margin["value"]) or math.inf for margin in margins.values())
    chart = Chart(
        f"Survival against {name}", f"{name}, {axis.unit}", "survive, %", [(axis.level(0), 0), (axis.level(0), 100)]
    )
    shown: list[float] = []
    for index, (label, margin) in enumerate(margins.items()):
        played = sorted(margin["levels"], key=lambda each: axis.strength(each["level"]))
        played = played[: 1 + sum(axis.strength(each["level"]) <= reach for each in played)]
        levels, style = [each["level"] for each in played], series_style(index)
        shown += levels
        if len(margins) == 1:
            chart.band("best faint", margin["interval"], (0, 0), (100, 100))
            chart.line("best", [margin["value"]] * 2, (0, 100))
            chart.legend = {"survivors, with 95% intervals": "dot c0", "the margin": "line best"}
        else:
            if not margin["fails_undisturbed"]:
                chart.line(style, [margin["value"]] * 2, (0, 100), label)
            chart.legend[label] = f"dot {style}"
        for each in played:
            tip = f"{each['level']:g}: {each['survived']} of {each['episodes']}"
            if len(margins) == 1:
                chart.line(
                    "c0 half",
                    [each["level"]] * 2,
                    100 * np.array(clopper_pearson(each["survived"], each["episodes"], 0.025)),
                )
            chart.dot(style, each["level"], 100 * each["survived"] / each["episodes"], tip)
    chart.line("training dashed", (min(shown), max(shown)), [100 * (1 - LOSS)] * 2, "90%")
    return chart


def joint_groups(traces: Traces) -> list[list[int]]:
    """The joints for each chart. Those that are furthest from their targets come first."""
    order = np.argsort(
        -np.abs(np.subtract(traces["targets"], traces["positions"])).mean(axis=1), kind="stable"
    ).tolist()
    return [order[start : start + _JOINTS_IN_A_CHART] for start in range(0, len(order), _JOINTS_IN_A_CHART)]


def joint_charts(traces: Traces, joints: Sequence[int]) -> tuple[Chart, Chart]:
    """These joints' positions beside their targets, and their torques."""
    positions = Chart("Joint positions and targets", "seconds", "position, and target (dashed)")
    torques = Chart("Joint torques", "seconds", "torque, N m")
    for index, joint in enumerate(joints):
        name, style = traces["joints"][joint], series_style(index)
        positions.line(f"{style} dashed thin", traces["seconds"], traces["targets"][joint], f"target of {name}")
        for chart, values in ((positions, traces["positions"]), (torques, traces["torques"])):
            chart.line(f"{style} thin", traces["seconds"], values[joint], name)
            chart.legend[name] = f"line {style}"
    return positions, torques
