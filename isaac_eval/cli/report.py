"""`isaac-eval report`: one page, and CSV, on one run or many."""

from __future__ import annotations

import logging
from typing import Sequence

from isaac_eval.app.report import RankedRun, report
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.jobs import job_for, targets, unused_settings
from isaac_eval.errors import UsageError
from isaac_eval.outputs.console import best_figure, show_standing
from isaac_eval.terminal import Terminal, short_path

log = logging.getLogger(__name__)


def main(argv: Sequence[str], terminal: Terminal) -> int:
    arguments = sort_arguments(argv, "report")
    jobs = [job_for(path, arguments) for path in targets(arguments.paths, arguments.verbatim)]
    if not jobs:
        raise UsageError("Give a run folder, several, or a folder of runs: isaac-eval report runs/NAME.")
    if unused := unused_settings(arguments, ("out", "limits")):
        log.info("The report shows the scores as they were made, so it makes no use of %s.", ", ".join(unused))
    summary = report(jobs, arguments.verbatim.get("out", ""))
    terminal.answer.update(summary)
    is_one_run = sum(map(len, summary["rankings"])) == 1
    for ranking, contrasts in zip(summary["rankings"], summary["contrasts"]):
        _show_ranking(terminal, ranking, contrasts, is_one_run)
    if summary["unscored"]:
        terminal.line(f"Left out, since they have no score: {', '.join(summary['unscored'])}", "yellow")
    terminal.line("\n".join(f"Wrote {short_path(path)}" for path in summary["files"]))
    return 0


def _show_ranking(terminal: Terminal, ranking: Sequence[RankedRun], contrasts: Sequence[str], is_one_run: bool) -> None:
    """Prints the leaders with their verdicts, and the verdict of each other run that has a check or a caveat."""
    leaders = [run for run in ranking if run["tied"]] or ranking[:1]
    if leaders[1:]:
        terminal.line(f"A tie: these cannot be told apart by {leaders[0]['best']['rank_by']}.", "bold yellow")
    for run in leaders:
        best, name = run["best"], short_path(run["path"]) if run["path"] else f"{run['run']}, whose copy is deleted"
        terminal.line(f"{'Tied' if leaders[1:] else 'Best'}: {name}, epoch {best['epoch']}", "bold")
        terminal.line(f"  {best_figure(best)}")
        show_standing(terminal, best, "" if is_one_run else run["run"])
        for sentence in best["assumptions"]:
            terminal.line(f"  Assumption: {sentence}", "yellow")
    for sentence in contrasts:
        terminal.line(sentence, "bold yellow")
    for run in ranking:
        if run not in leaders and run["best"]["verdict"]["kind"] != "not_checked":
            show_standing(terminal, run["best"], run["run"])
