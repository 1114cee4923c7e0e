"""The table of scores, and the closing summary."""

from __future__ import annotations

from pathlib import Path
from typing import Callable, Sequence

from isaac_eval.outputs.survival import interval_in_words
from isaac_eval.results.margins import in_words
from isaac_eval.results.reader import RunResults
from isaac_eval.scoring.rank_by import RankBy
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import NOMINAL
from isaac_eval.store.best_record import BestRecord, ScorerStatus, ScorerSummary, Verdict
from isaac_eval.store.early_ends import early_ends
from isaac_eval.store.layout import OutFolder
from isaac_eval.store.records import Result, Spread, TableRow, is_first_score
from isaac_eval.store.working import falls_in_words
from isaac_eval.task_spec import TaskSpec
from isaac_eval.terminal import Terminal, duration, number, short_path

_ROW = "{:>6} {:>7} {:>9} {:>8} {:>8} {:>8} {:>8} {:>7} {:>6}  {}"
_HEADER = _ROW.format("epoch", "frames", "return", "95% +-", "std", "min", "max", "length", "falls", "checkpoint")
_HEADER_EVERY = 30
_BAR = 12
_VERDICT_STYLES = {"ship": "bold green", "do_not_ship": "bold red", "best_so_far": "bold yellow", "not_checked": "bold"}
# A healthy run has these on many rows, so they are told only of the closing figure. results.jsonl has them all.
_ABOUT_THE_INTERVAL = ("identical", "no_interval")
_ABOUT_THE_FIGURE = (*_ABOUT_THE_INTERVAL, "capped", "diverged")


def margin(mean: float, interval: Sequence[float]) -> float:
    """What follows a +-. It is the longer side, since rare falls make an interval reach further down than up."""
    return max(interval[1] - mean, mean - interval[0])


def with_interval(figures: Spread) -> str:
    spread = f" +- {number(margin(figures['mean'], figures['ci95']))}" if figures["ci95"] else ""
    return number(figures["mean"]) + spread


def best_figure(best: BestRecord) -> str:
    basis = "fresh episodes that took no part in choosing it" if best["confirmed"] else "episodes, its first score"
    under = "" if best["scenario"] == NOMINAL else f" under {best['scenario']}"
    return f"return {with_interval(best['return'])}{under} (95%), over {best['episodes']} {basis}"


def caveat_lines(best: BestRecord, of: str = "") -> list[str]:
    """The best's caveats, for wherever it is named. `of` names the run, if there are several."""
    return [f"Caveat{of and f' of {of}'} ({caveat}): {note}" for caveat, note in best["caveat_notes"].items()]


def show_caveats(terminal: Terminal, best: BestRecord, of: str = "") -> None:
    for line in caveat_lines(best, of):
        terminal.line(line, "yellow")


def show_verdict(terminal: Terminal, verdict: Verdict, of: str = "") -> None:
    """Prints a verdict, with its first reason beside it. `of` names the run, if there are several."""
    first, *others = verdict["reasons"] or [""]
    title = f"{verdict['title']} ({of})" if of else verdict["title"]
    terminal.line(f"{title}. {first}".strip(), _VERDICT_STYLES[verdict["kind"]])
    for reason in others:
        terminal.line(f"  {reason}")


def show_standing(terminal: Terminal, best: BestRecord, of: str = "") -> None:
    """Prints the verdict on a best, and each caveat that the verdict does not give as a reason."""
    show_verdict(terminal, _with_caveats_named(best), of)
    if "incomplete" in best["caveats"]:
        terminal.line(f"  Caveat (incomplete): {best['caveat_notes']['incomplete']}", "yellow")


def _with_caveats_named(best: BestRecord) -> Verdict:
    named = {note: f"Caveat ({caveat}): {note}" for caveat, note in best["caveat_notes"].items()}
    return {**best["verdict"], "reasons": [named.get(reason, reason) for reason in best["verdict"]["reasons"]]}


def _count(frames: float) -> str:
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if frames >= size:
            return f"{frames / size:.1f}{unit}"
    return f"{frames:.0f}"


class ScoreTable(Reporter):
    """Prints a row for each score, and at the end the best.

    While `shows_progress` is off, the live line is somebody else's. `follows`: more checkpoints may yet come.
    `has_ended` tells whether training is known to be over, given the time at which the last checkpoint was written.
    """

    def __init__(
        self,
        terminal: Terminal,
        shows_progress: bool = True,
        follows: bool = True,
        has_ended: Callable[[float], bool] = lambda last_written: False,
    ) -> None:
        self.shows_progress = shows_progress
        self.last_status: ScorerStatus | None = None
        self.summary: ScorerSummary | None = None  # once all is scored
        self._terminal = terminal
        self._follows = follows
        self._has_ended = has_ended
        self._last_written = 0.0
        self._rows = 0
        self._explained_order = False
        self._warned = {"assumed"}  # told when the scorer starts
        self._last_nominal: TableRow | None = None
        self._has_earlier_nominal = False

    def result(self, result: Result) -> None:
        if result["status"] == "skipped" and result["reason"].startswith("overwritten"):
            return  # a trainer may overwrite its best at nearly every epoch
        if result["status"] != "ok":
            style = "yellow" if result["status"] == "rejected" else "dim"
            self._terminal.line(f"{result['status'].capitalize()} {result['checkpoint']}: {result['reason']}", style)
        elif is_first_score(result):
            self._last_written = max(self._last_written, result["written"])
            self.recalled(result)

    def recalled(self, result: TableRow) -> None:
        if self._rows % _HEADER_EVERY == 0:
            self._terminal.line(_HEADER, "bold")
        self._rows += 1
        returns, nominal = result["return"], result["scenario"] == NOMINAL
        if nominal:
            self._has_earlier_nominal, self._last_nominal = bool(self._last_nominal), result
        row = _ROW.format(
            result["epoch"],
            _count(result["frame"]) if result["frame"] or not result["epoch"] else "-",  # some trainers count none
            number(returns["mean"]),
            number(margin(returns["mean"], returns["ci95"])) if returns["ci95"] else "-",
            *map(number, (returns["std"], returns["min"], returns["max"])),
            number(result["length"]["mean"]),
            f"{result['metrics']['fall_rate']:.0%}",
            result["checkpoint"] if nominal else f"  under {result['scenario']}",
        )
        self._terminal.line(row, "" if nominal else "dim")
        for kind, warning in result["warnings"].items():
            topic = f"{kind} {result['scenario']}" if kind == "no_effect" else kind
            if topic not in self._warned and kind not in _ABOUT_THE_INTERVAL:
                self._warned.add(topic)
                self._terminal.line(f"Warning, first at epoch {result['epoch']}: {warning}", "yellow")

    def status(self, status: ScorerStatus) -> None:
        self.last_status, newest, row = status, status.get("newest"), self._last_nominal
        is_filled_in = newest and row and self._has_earlier_nominal and row.get("weights") != newest["weights"]
        if is_filled_in and not self._explained_order:
            self._explained_order = True
            self._terminal.line("The newest is scored first, and then older checkpoints from coarse to fine.", "dim")
        if not self.shows_progress:
            return
        if "total" in status:
            self._bar(status["done"], status["total"], f"episodes, {status['state']} {status['checkpoint']}")
        elif status["state"] == "scoring":
            # A checkpoint whose score is in stays the current one while its scenarios or an idle policy play.
            is_counted = bool(row and row["checkpoint"] == status["checkpoint"] and status["scored"])
            total = status["scored"] + status["backlog"] + (0 if is_counted else 1)
            self._bar(status["scored"], total, f"scored, now {status['checkpoint']}")
        elif status["state"] == "measuring":
            self._terminal.progress(f"Measuring the margin of {status['checkpoint']}")
        elif status["state"] == "waiting" and self._follows:
            self.idle()
        elif status["state"] in ("waiting", "stopped"):
            self._terminal.end_progress()

    def idle(self) -> None:
        """Says what a follower waits for. The end of training changes that, though no status tells of it."""
        status = self.last_status
        if self.shows_progress and self._follows and status and status["state"] == "waiting":
            ended = self._has_ended(self._last_written)
            then = "Training has ended; Ctrl-C stops following." if ended else "Waiting for the next checkpoint."
            self._terminal.progress(f"{status['scored']} scored. {then}", waits=True)

    def _bar(self, done: int, total: int, text: str) -> None:
        filled = _BAR * done // total
        self._terminal.progress(f"[{'#' * filled}{'.' * (_BAR - filled)}] {done}/{total} {text}")

    def finish(self, summary: ScorerSummary) -> None:
        line, best, out = self._terminal.line, summary["best"], OutFolder(Path(summary["out"]), summary["suffix"])
        self.summary = summary
        self._terminal.end_progress()
        if not summary["succeeded"]:
            line("No checkpoint could be scored and recorded.", "red")
            return
        line("")
        if best:
            self._describe_best(best, out)
        # The best's line may be an earlier scorer's. Without a best, the job was one checkpoint.
        shown = RunResults.read(out).best_line() if best else self._last_nominal
        metrics = shown["metrics"] if shown else {}
        terms = [
            f"{name[len('reward/') :]} {number(value)}" for name, value in metrics.items() if name.startswith("reward/")
        ]
        if terms:
            line("  reward terms: " + ", ".join(terms))
        headlines = [metric for metric in TaskSpec.of(shown or {}).headlines if metric.name in metrics]
        if headlines:
            figures = (f"{metric.label} {metric.text(metrics[metric.name])}" for metric in headlines)
            line(f"  falls {falls_in_words(metrics)}, {', '.join(figures)}")
        if shown and not best and (ends := early_ends(shown)):  # a best has it in its verdict
            line(f"  {ends}", "yellow")
        if "success_rate" in metrics:
            line(f"  success rate: {metrics['success_rate']:.0%}")
        for kind, warning in shown["warnings"].items() if shown else ():
            if kind in _ABOUT_THE_FIGURE and kind not in self._warned:
                line(f"  note: {warning}", "dim")
        if best:
            show_standing(self._terminal, best)
        for caveat in ("not_working", "transfer"):
            if summary[caveat]:
                line(f"Caveat ({caveat}): {summary[caveat]}", "yellow")
        self._describe_work(summary, out)

    def _describe_best(self, best: BestRecord, out: OutFolder) -> None:
        line = self._terminal.line
        line(f"Best: {short_path(out.best_checkpoint)}", "bold")
        line(f"  {best_figure(best)}")
        line(
            f"  from {best['checkpoint']}, epoch {best['epoch']}"
            + ("" if best["rank_by"] == "return" else f", ranked by {best['rank_by']}")
        )
        if "margin" in best:
            survived = in_words(RankBy.parse(best["rank_by"]).axis, best["margin"])
            interval = "" if best["margin"]["fails_undisturbed"] else f" (95%: {interval_in_words(best['margin'])})"
            line(f"  survives {survived}{interval}")
        rivals = best["rivals"]
        if rivals:
            others = f"{len(rivals)} other checkpoints" if rivals[1:] else f"epoch {rivals[0]['epoch']}"
            line(f"  cannot be told from {others}, which may be as good")

    def _describe_work(self, summary: ScorerSummary, out: OutFolder) -> None:
        line, new, cost = self._terminal.line, summary["new"], summary["cost"]
        missed = f", {new['rejected']} rejected" if new["rejected"] else ""
        missed += f", {new['skipped']} skipped (overwritten or deleted first)" if new["skipped"] else ""
        line(f"{summary['scored']} scored ({new['ok']} new){missed}. Results: {short_path(out.results)}", "dim")
        if summary["lag_seconds"]:
            median, worst = (number(summary["lag_seconds"][key]) for key in ("median", "worst"))
            line(f"Lag from the newest checkpoint to its score: median {median} s, worst {worst} s.", "dim")
        spent = [f"{duration(cost['cpu_seconds'])} of CPU time", f"{cost['memory_mb']:.0f} MB"]
        spent += [f"{duration(cost['gpu_seconds'])} of GPU time"] if cost["gpu_seconds"] else []
        line(f"The scorer used {', '.join(spent)}.", "dim")

    def close(self) -> None:
        self._terminal.end_progress()
