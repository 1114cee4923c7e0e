"""`isaac-eval export`: a run's best policy, or one checkpoint, as ONNX."""

from __future__ import annotations

import logging
from typing import Sequence

from isaac_eval.app.export import export
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.jobs import one_job, unused_settings
from isaac_eval.outputs.console import best_figure, show_standing, show_verdict
from isaac_eval.terminal import Terminal, short_path

log = logging.getLogger(__name__)


def main(argv: Sequence[str], terminal: Terminal) -> int:
    arguments = sort_arguments(argv, "export")
    job = one_job(arguments, "export")
    if unused := unused_settings(arguments, ("out", "limits", "task")):
        log.info("Export scores nothing, so it makes no use of %s.", ", ".join(unused))
    summary = export(job, terminal, arguments.verbatim.get("out", ""))
    terminal.answer.update(summary)
    model, best, what = summary["model"], summary["best"], f"{summary['checkpoint']}, epoch {summary['epoch']}"
    terminal.line(f"Exported {what}, to {short_path(summary['file'])}", "bold")
    if best:
        terminal.line(f"  {best_figure(best)}")
    for side, entries in (("in ", model["inputs"]), ("out", model["outputs"])):
        for entry, form in entries.items():
            terminal.line(f"  {side} {entry}: {form}")
    terminal.line(f"ONNX Runtime gives the actor's actions to within {model['difference']:.1e}.")
    if summary["has_contract"]:
        terminal.line("Its metadata holds the joints, default pose, gains, scales, observations and control period.")
    if best and best["verdict"] == summary["verdict"]:
        show_standing(terminal, best)
    else:
        show_verdict(terminal, summary["verdict"])
    return 0
