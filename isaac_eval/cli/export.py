"""`isaac-eval export`: a run's best policy, or one checkpoint, as ONNX or as a controller's files."""

from __future__ import annotations

import logging
from typing import Sequence

from isaac_eval.app.export import ExportSummary, export
from isaac_eval.app.export_unitree import export_unitree
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.jobs import one_job, unused_settings
from isaac_eval.errors import UsageError
from isaac_eval.outputs.console import best_figure, show_standing, show_verdict
from isaac_eval.settings import Job
from isaac_eval.terminal import Terminal, short_path

log = logging.getLogger(__name__)


def main(argv: Sequence[str], terminal: Terminal) -> int:
    arguments = sort_arguments(argv, "export")
    form, out = arguments.verbatim.pop("format", "onnx"), arguments.verbatim.get("out", "")
    if form not in ("onnx", "unitree"):
        raise UsageError(f"format={form} is not known. Write format=onnx or format=unitree.")
    job = one_job(arguments, "export")
    if form == "unitree":
        _export_unitree(job, terminal, out)
        return 0
    if unused := unused_settings(arguments, ("out", "limits", "task")):
        log.info("Export scores nothing, so it makes no use of %s.", ", ".join(unused))
    summary = export(job, terminal, out)
    lines = [f"ONNX Runtime gives the actor's actions to within {summary['model']['difference']:.1e}."]
    if summary["has_contract"]:
        lines.append("Its metadata holds the joints, default pose, gains, scales, observations and control period.")
    _show(terminal, summary, summary["file"], lines)
    return 0


def _export_unitree(job: Job, terminal: Terminal, out: str) -> None:
    summary = export_unitree(job, terminal, out)
    lines = [
        f"It holds {', '.join(summary['files'])}. Name the folder as policy_dir in the controller's config.yaml.",
        f"Read back and played as the controller would, they give the scored policy's "
        f"targets to within {summary['target_difference']:.1e} rad. That is no test on a robot.",
    ]
    _show(terminal, summary, summary["folder"], lines)


def _show(terminal: Terminal, summary: ExportSummary, place: str, lines: Sequence[str]) -> None:
    terminal.answer.update(summary)
    model, best, what = summary["model"], summary["best"], f"{summary['checkpoint']}, epoch {summary['epoch']}"
    terminal.line(f"Exported {what}, to {short_path(place)}", "bold")
    if best:
        terminal.line(f"  {best_figure(best)}")
    for side, entries in (("in ", model["inputs"]), ("out", model["outputs"])):
        for entry, form in entries.items():
            terminal.line(f"  {side} {entry}: {form}")
    for line in lines:
        terminal.line(line)
    if best and best["verdict"] == summary["verdict"]:
        show_standing(terminal, best)
    else:
        show_verdict(terminal, summary["verdict"])
