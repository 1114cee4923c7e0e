"""What the page shows of a best's preflight."""

from __future__ import annotations

from typing import NamedTuple

from isaac_eval.outputs.chart import Chart, series_style
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.results.older.checks import is_wired_as
from isaac_eval.store.preflight import Plot, PreflightRecord, read_preflight


class Found(NamedTuple):
    """The preflight of a run's best, or why the stored one is not shown."""

    record: PreflightRecord | None
    left_out: str = ""


def of_best(run: ScoredRun) -> Found:
    """The stored preflight, if it played these weights with this wiring."""
    record, best = read_preflight(run.folder.out), run.best
    if not record:
        return Found(None, "preflight.json cannot be read." if run.folder.out.preflight.exists() else "")
    if record["weights"] != best["weights"]:
        return Found(None, f"preflight.json is about other weights than the best's, from {record['checkpoint']}.")
    if not is_wired_as(record, best.get("wiring", ""), best["settings_id"]):
        settings = f", under {' '.join(record['differs'])}" if record["differs"] else ""
        return Found(None, f"preflight.json played other wiring than the best was scored with{settings}.")
    return Found(record)


def chart(name: str, plot: Plot) -> Chart:
    """The chart of one manoeuvre."""
    drawn = Chart(f"The manoeuvre {name}", plot["x_label"], plot["y_label"])
    for curve in plot["curves"]:
        style = "training dashed" if curve["is_asked"] else series_style(curve["colour"])
        drawn.line(f"{style} thin", curve["x"], curve["y"], curve["label"])
        drawn.legend[curve["label"]] = f"line {style}"
    return drawn
