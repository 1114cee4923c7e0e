"""The table of scores, and the closing summary."""

from __future__ import annotations

import os
from typing import Any

from isaac_eval.reporting.protocol import Reporter
from isaac_eval.run_folder.results import Result, is_first_score
from isaac_eval.settings import NOMINAL
from isaac_eval.terminal import Terminal, duration, number

_ROW = "{:>6} {:>7} {:>9} {:>8} {:>8} {:>8} {:>8} {:>7} {:>6}  {}"
_HEADER = _ROW.format("epoch", "frames", "return", "95% +-", "std", "min", "max", "length", "falls", "checkpoint")
_HEADER_EVERY = 30
_BAR = 24
_NAMED_RIVALS = 5


def with_interval(figures: dict[str, Any]) -> str:
    spread = f" +- {number(figures['ci95'][1] - figures['mean'])}" if figures["ci95"] else ""
    return number(figures["mean"]) + spread


def _count(frames: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if frames >= size:
            return f"{frames / size:.1f}{unit}"
    return f"{frames:.0f}"


def _short(path: str) -> str:
    inside = os.path.relpath(path)
    return path if inside.startswith("..") else inside


class ScoreTable(Reporter):
    """While `shows_progress` is off, the live line is somebody else's."""

    def __init__(self, terminal: Terminal, shows_progress: bool = True) -> None:
        self.shows_progress = shows_progress
        self.last_status: dict[str, Any] = {}
        self._terminal = terminal
        self._rows = 0
        self._last_skipped = ""
        self._warned: set[str] = set()
        self._newest: Result | None = None

    def result(self, result: Result) -> None:
        if result["status"] == "skipped" and result["checkpoint"] == self._last_skipped:
            return  # rl_games overwrites its best at nearly every epoch
        if result["status"] != "ok":
            self._last_skipped = result["checkpoint"] if result["status"] == "skipped" else self._last_skipped
            style = "yellow" if result["status"] == "rejected" else "dim"
            self._terminal.line(f"{result['status'].capitalize()} {result['checkpoint']}: {result['reason']}", style)
        elif is_first_score(result):
            self.recalled(result)

    def recalled(self, result: Result) -> None:
        if self._rows % _HEADER_EVERY == 0:
            self._terminal.line(_HEADER, "bold")
        self._rows += 1
        returns, nominal = result["return"], result["scenario"] == NOMINAL
        if nominal and (not self._newest or result["frame"] >= self._newest["frame"]):
            self._newest = result
        row = _ROW.format(
            result["epoch"],
            _count(result["frame"]),
            number(returns["mean"]),
            number(returns["ci95"][1] - returns["mean"]) if returns["ci95"] else "-",
            *(number(returns[key]) for key in ("std", "min", "max")),
            number(result["length"]["mean"]),
            f"{result['metrics']['fall_rate']:.0%}",
            result["checkpoint"] if nominal else f"  under {result['scenario']}",
        )
        self._terminal.line(row, "" if nominal else "dim")
        for kind, warning in result["warnings"].items():
            if kind not in self._warned:  # results.jsonl has them all
                self._warned.add(kind)
                self._terminal.line(f"Warning, first at epoch {result['epoch']}: {warning}", "yellow")

    def status(self, status: dict[str, Any]) -> None:
        self.last_status = status
        if not self.shows_progress:
            return
        if "total" in status:
            self._bar(status["done"], status["total"], f"episodes, {status['state']} {status['checkpoint']}")
        elif status["state"] == "scoring":
            total = status["scored"] + status["backlog"] + 1
            self._bar(status["scored"], total, f"scored, {status['backlog']} behind, now {status['checkpoint']}")
        elif status["state"] == "waiting":
            self._terminal.progress(f"{status['scored']} scored. Waiting for the next checkpoint.")

    def _bar(self, done: int, total: int, text: str) -> None:
        filled = _BAR * done // total
        self._terminal.progress(f"[{'#' * filled}{'.' * (_BAR - filled)}] {done}/{total} {text}")

    def finish(self, summary: dict[str, Any]) -> None:
        line, best = self._terminal.line, summary["best"]
        self._terminal.end_progress()
        if not summary["succeeded"]:
            line("No checkpoint could be scored and recorded.", "red")
            return
        missed = "".join(f", {summary['new'][how]} {how}" for how in ("rejected", "skipped") if summary["new"][how])
        line(f"\n{summary['scored']} scored ({summary['new']['ok']} new){missed}. Results: {_short(summary['out'])}")
        if best:
            self._describe_best(best, os.path.join(_short(summary["out"]), "best.pth"))
        metrics = (best or self._newest or {}).get("metrics", {})
        terms = [
            f"{name[len('reward/') :]} {number(value)}" for name, value in metrics.items() if name.startswith("reward/")
        ]
        if terms:
            line("  reward terms: " + ", ".join(terms))
        if "success_rate" in metrics:
            line(f"  success rate: {metrics['success_rate']:.0%}")
        cost = summary["cost"]
        spent = [f"{duration(cost['cpu_seconds'])} of CPU time", f"{cost['memory_mb']:.0f} MB"]
        spent += [f"{duration(cost['gpu_seconds'])} of GPU time"] if cost["gpu_seconds"] else []
        line(f"The scorer used {', '.join(spent)}.", "dim")
        if summary["lag_seconds"]:
            median, worst = (number(summary["lag_seconds"][key]) for key in ("median", "worst"))
            line(f"Lag from a checkpoint to its score: median {median} s, worst {worst} s.", "dim")

    def _describe_best(self, best: dict[str, Any], path: str) -> None:
        line = self._terminal.line
        line(f"Best: {path}", "bold green")
        line(
            f"  from {best['checkpoint']}, epoch {best['epoch']}"
            + ("" if best["rank_by"] == "return" else f", ranked by {best['rank_by']}")
        )
        basis = "fresh episodes that took no part in choosing it" if best["confirmed"] else "episodes, its first score"
        under = "" if best["scenario"] == NOMINAL else f" under {best['scenario']}"
        line(f"  return {with_interval(best['return'])}{under} (95%), over {best['episodes']} {basis}")
        if best["rivals"]:
            epochs = ", ".join(str(rival["epoch"]) for rival in best["rivals"][:_NAMED_RIVALS])
            more = len(best["rivals"]) - _NAMED_RIVALS
            line(f"  cannot be told from epoch {epochs}" + (f" and {more} more" if more > 0 else ""))

    def close(self) -> None:
        self._terminal.end_progress()
