"""The report's figures as CSV."""

from __future__ import annotations

import csv
import io
import math
from typing import Iterator, Mapping, Sequence

from isaac_eval.outputs.differences import assignments
from isaac_eval.outputs.report.comparison import Ranking
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.outputs.spreadsheet import as_text, encode_csv
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.records import Result

Row = Mapping[str, object]

_LINE_FIELDS = ("checkpoint", "epoch", "frame", "kind", "purpose", "status", "scenario", "episodes")


def as_csv(rows: Sequence[Row]) -> bytes:
    """The content of a CSV file. Text is quoted and numbers are not."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    content = io.StringIO()
    writer = csv.writer(content, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(as_text, columns))
    writer.writerows([as_text(row.get(column)) for column in columns] for row in rows)
    return encode_csv(content.getvalue())


def _bounds(name: str, interval: Sequence[float] | None) -> dict[str, float | None]:
    low, high = interval or (None, None)
    return {f"{name}_low": low, f"{name}_high": high}


def _verdict(best: BestRecord) -> Row:
    return {
        "verdict": best["verdict"]["title"],
        "verdict_reasons": " ".join(best["verdict"]["reasons"]),
        "assumptions": " ".join(best["assumptions"]),
    }


def result_rows(run: ScoredRun) -> Iterator[Row]:
    """A row for each line of the run's results."""
    for result in sorted(run.all_results, key=_place_in_training):
        is_current = run.conditions.include(result)
        row = {"run": run.name, **{key: result.get(key) for key in _LINE_FIELDS}}
        settings = {"settings_id": result["settings_id"], "current": int(is_current)}
        if result["status"] != "ok":
            yield {**row, **settings, "reason": result["reason"]}
            continue
        is_best = is_current and result["weights"] == run.best["weights"]
        yield {
            **row,
            "best": int(is_best),
            **{f"return_{key}": result["return"].get(key) for key in ("mean", "std", "min", "max")},
            **_bounds("return_ci95_over_episodes", result["return"]["ci95"]),
            "length_mean": result["length"]["mean"],
            "warnings": " ".join(result["warnings"]),
            "weights": result["weights"],
            **settings,
            "scenario_settings": assignments(result["scenario_settings"]),
            **result["metrics"],
            **(_verdict(run.best) if is_best else {}),
        }


def ranking_rows(rankings: Sequence[Ranking]) -> Iterator[Row]:
    """A row for each run."""
    for number, ranking in enumerate(rankings, 1):
        for run in ranking.runs:
            yield {
                **{"ranking": number, "rank": ranking.place(run), "run": run.name, "seed": run.seed},
                **{key: run.best.get(key) for key in ("checkpoint", "epoch", "rank_by")},
                "mean": run.measure.mean,
                **_bounds("ci95_over_episodes", run.measure.ci95),
                "episodes": run.measure.episodes,
                "confirmed": int(run.best["confirmed"]),
                "tied_with_first": int(run in ranking.tied),
                "caveats": " ".join(run.best["caveats"]),
                **_verdict(run.best),
                "test": assignments(ranking.differences),
            }


def recipe_rows(rankings: Sequence[Ranking]) -> Iterator[Row]:
    """A row for each set of runs that were trained alike."""
    for number, ranking in enumerate(rankings, 1):
        for recipe in ranking.recipes:
            yield {
                "ranking": number,
                "settings": " ".join(f"{key}={value}" for key, value in recipe.differences.items()),
                "runs": len(recipe.runs),
                "iqm": recipe.iqm,
                **_bounds("ci95_over_runs", recipe.ci95),
                "names": " | ".join(run.name for run in recipe.runs),
            }


def _place_in_training(result: Result) -> tuple[float, int]:
    return (result["frame"], result["epoch"]) if result["status"] == "ok" else (math.inf, 0)
