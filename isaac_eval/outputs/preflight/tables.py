"""A preflight's figures as tables of text, which the console and the report both show."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

from isaac_eval.settings import NOMINAL
from isaac_eval.store.preflight import Outcomes, Played, PreflightRecord, own_figures
from isaac_eval.terminal import number

NO_SAFE_LIMITS = (
    "No public data gives safe limits for these figures, so none is set. Hold them against your motors' data, or "
    "against a policy that has worked on your robot."
)
_UNKNOWN = "-"
_TARGET_UNITS = {"velocity": "rad/s", "effort": "N m"}  # where a first step is no angle


class Table(NamedTuple):
    """Rows of text. In `layout`, each column is w for words or n for numbers, in capitals if it matters most."""

    header: Sequence[str]
    layout: str
    rows: Sequence[Sequence[str]]


def _text(value: float | None, unit: str = "") -> str:
    if value is None:
        return _UNKNOWN
    if unit == "share":
        return f"{value:.1%}" if 0 < value < 0.01 else f"{value:.0%}"
    return f"{number(round(value, 3))} {unit}".rstrip()


def _interval(bounds: Sequence[float] | None, unit: str) -> str:
    return " to ".join(_text(bound, unit if unit == "share" else "") for bound in bounds or ())


def _with_baseline(record: PreflightRecord, table: Table, cells: Sequence[str], place: int) -> Table:
    """The table, with these cells as a further column if there is a baseline."""
    if not record["baseline"]:
        return table
    header, layout = [*table.header[:place], "baseline", *table.header[place:]], table.layout
    rows = [[*row[:place], cell, *row[place:]] for row, cell in zip(table.rows, cells)]
    return Table(header, f"{layout[:place]}N{layout[place:]}", rows)


def conditions(record: PreflightRecord) -> list[str]:
    """Sentences on what the figures were measured under."""
    noise = "; ".join(f"{name}, {words}" for name, words in record["noise"].items())
    sentences = [f"Sensor noise: {noise or 'none'}.", *record["notes"]]
    if record["scenario"] != NOMINAL:
        sentences.insert(0, f"The scenario {record['scenario']} is laid over every manoeuvre.")
    if record["baseline"]:
        sentences.append(f"The baseline is {record['baseline']['checkpoint']}, with the same noise and commands.")
    return sentences


def falls(record: PreflightRecord) -> str:
    """A sentence on the manoeuvres in which the robot fell. Empty if it never did."""
    counts = [
        f"{round(each['fall_rate'] * each['episodes'])} of {each['episodes']} episodes of {name}"
        for name, each in record["manoeuvres"].items()
        if each["fall_rate"]
    ]
    return f"It falls in {', '.join(counts)}. The joints' figures there include the falls." if counts else ""


def manoeuvre_table(record: PreflightRecord, name: str) -> Table:
    """The figures of one manoeuvre as a whole."""
    played, baseline = record["manoeuvres"][name], record["baseline"]
    others = own_figures(baseline["manoeuvres"][name]) if baseline and name in baseline["manoeuvres"] else {}
    rows, cells = [], []
    for figure, value in own_figures(played).items():
        label, unit = record["labels"][figure]["label"], record["labels"][figure]["unit"]
        rows.append([label, _text(value, unit), _interval(played["ci95"][figure], unit)])
        cells.append(_text(others.get(figure), unit))
    return _with_baseline(record, Table(("figure", "value", "95% interval"), "WNn", rows), cells, 3)


def sweep_table(played: Played) -> Table | None:
    """The speeds that were reached, each beside its command."""
    rows = [
        [
            f"{each['direction']}, {each['unit']}",
            *(f"{_text(reached)} of {number(asked)}" for reached, asked in zip(each["reached"], each["commands"])),
        ]
        for each in played["sweeps"]
    ]
    levels = min(map(len, rows), default=1) - 1
    if not levels:
        return None
    header = ["reached", *(f"step {level + 1}" for level in range(levels))]
    return Table(header, "W" + "n" * (levels - 1) + "N", [row[: levels + 1] for row in rows])


def worst_table(record: PreflightRecord) -> Table:
    """The highest of each figure over all joints, feet and manoeuvres."""
    rows, cells = [], []
    others = record["baseline"]["worst"] if record["baseline"] else {}
    for figure, worst in record["worst"].items():
        label, unit = record["labels"][figure]["label"], record["labels"][figure]["unit"]
        place = f"{worst['part']} in {worst['manoeuvre']}" if worst["value"] else ""
        rows.append([label, _text(worst["value"], unit), _interval(worst["ci95"], unit), place])
        cells.append(_text(others[figure]["value"] if figure in others else None, unit))
    return _with_baseline(record, Table(("the worst", "value", "95% interval", "where"), "WNnW", rows), cells, 3)


def _highest(outcomes: Outcomes, joint: str) -> dict[str, float]:
    """Each of a joint's figures, in the manoeuvre in which it is highest."""
    found: dict[str, float] = {}
    for played in outcomes["manoeuvres"].values():
        for figure, value in played["joints"].get(joint, {}).items():
            found[figure] = max(value, found.get(figure, -math.inf))
    return found


def joint_table(record: PreflightRecord) -> Table:
    """Each joint's highest figures beside its limits. The joint whose RMS torque is nearest its limit comes first."""
    figures = {joint: _highest(record, joint) for joint in record["motors"]}
    order = sorted(
        figures, key=lambda joint: [-figures[joint].get(key, 0) for key in ("rms_torque_share", "rms_torque")]
    )
    rows = []
    for joint in order:
        own, motor = figures[joint], record["motors"][joint]
        first_step = _text(own.get("first_step"), _TARGET_UNITS.get(motor["target"], ""))
        rows.append(
            [
                joint,
                *(_with_share(own, figure) for figure in ("rms_torque", "peak_torque")),
                _text(motor["torque_limit"]),
                _text(own.get("chatter")),
                _with_share(own, "peak_speed"),
                _text(own.get("limit_time"), "share"),
                first_step,
            ]
        )
    header = ("joint", "RMS torque", "peak torque", "limit", "chatter", "peak speed", "at its stop", "first step")
    return Table(header, "WNNnNnnn", rows)


def _with_share(figures: dict[str, float], name: str) -> str:
    share = figures.get(f"{name}_share")
    return _text(figures.get(name)) + ("" if share is None else f" ({share:.0%})")


JOINT_NOTE = "Each joint's highest over the manoeuvres, in N m, rad/s and rad, with the share of its limit in brackets."
