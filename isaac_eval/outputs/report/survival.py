"""What the page shows of a best's margins, and of its worst episodes."""

from __future__ import annotations

import math
from typing import Mapping, Sequence

import numpy as np

from isaac_eval.outputs.chart import Chart, series_style
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.results.axes import AXES
from isaac_eval.results.failures import Traces
from isaac_eval.robustness.loss_curves import LOSS
from isaac_eval.rollout.statistics import clopper_pearson
from isaac_eval.store.trial_records import Margin

_FOLLOWED = {  # by the kind of action: a chart's title and its axis
    "position": ("Joint positions and targets", "position, and target (dashed)"),
    "velocity": ("Joint velocities and targets", "velocity, and target (dashed)"),
    "effort": ("Joint positions", "position"),
}
_JOINTS_IN_A_CHART = 4
_BEYOND = 3  # times the margin's strength: harsher levels only tell where the search began


def left_out(run: ScoredRun) -> list[str]:
    """Sentences on the margins that the page does not show, and why."""
    _, not_measured, others = run.margins
    found = []
    for cause in dict.fromkeys(not_measured.values()):
        axes = ", ".join(axis for axis in not_measured if not_measured[axis] == cause)
        found.append(f"No margin could be measured against {axes}, since {cause}.")
    for other in others:
        if other["weights"] != run.best["weights"]:
            cause = f"are those of {other['checkpoint']}, which is not the best"
        elif other["differs"] and other["differs"] != run.differs:
            cause = f"were measured with {' '.join(other['differs'])}, which is not how the best was scored"
        else:
            cause = "were measured under other settings than the best's scores"
        if other["margins"]:
            found.append(f"The margins against {', '.join(other['margins'])} {cause}. margins.json has them.")
    return found


def failing_undisturbed(margins: Mapping[str, Margin]) -> dict[str, Margin]:
    """The margins whose search found too few survivors with no disturbance at all."""
    return {axis: margin for axis, margin in margins.items() if margin["fails_undisturbed"]}


def with_levels(margins: Mapping[str, Margin]) -> dict[str, Margin]:
    """The margins for which some disturbance was played, and so a chart can be drawn."""
    return {axis: margin for axis, margin in margins.items() if len(margin["levels"]) > 1}


def shared_margins(runs: Sequence[ScoredRun]) -> dict[str, dict[str, Margin]]:
    """The runs' margins by axis and then by run, for the axes on which several have one."""
    known = {run.name: run.margins.margins for run in runs}
    by_axis = {axis: {name: own[axis] for name, own in known.items() if axis in own} for axis in AXES}
    return {axis: margins for axis, margins in by_axis.items() if len(margins) > 1 and with_levels(margins)}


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


def _actions(traces: Traces) -> list[str]:
    return traces.get("actions") or ["position"] * len(traces["joints"])


def joint_groups(traces: Traces) -> list[list[int]]:
    """The joints for each chart, with one kind of action. Those that are furthest from their targets come first."""
    actions, groups = _actions(traces), []
    errors = np.abs(np.subtract(traces["targets"], traces["positions"])).mean(axis=1)
    for kind in sorted(set(actions), key=lambda kind: (kind != "position", kind)):
        order = [joint for joint in np.argsort(-errors, kind="stable").tolist() if actions[joint] == kind]
        groups += [order[start : start + _JOINTS_IN_A_CHART] for start in range(0, len(order), _JOINTS_IN_A_CHART)]
    return groups


def joint_charts(traces: Traces, joints: Sequence[int]) -> tuple[Chart, Chart]:
    """These joints' positions, or their velocities if they follow those, and their torques, beside their targets."""
    kind = _actions(traces)[joints[0]]
    title, unit = _FOLLOWED[kind]
    positions = Chart(title, "seconds", unit)
    torques = Chart("Joint torques", "seconds", "torque, N m")
    for index, joint in enumerate(joints):
        name, style = traces["joints"][joint], series_style(index)
        targeted = torques if kind == "effort" else positions
        targeted.line(f"{style} dashed thin", traces["seconds"], traces["targets"][joint], f"target of {name}")
        for chart, values in ((positions, traces["positions"]), (torques, traces["torques"])):
            chart.line(f"{style} thin", traces["seconds"], values[joint], name)
            chart.legend[name] = f"line {style}"
    return positions, torques
