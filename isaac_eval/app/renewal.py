"""Brings a run's report and exports up to date with its verdict, after a command that may have changed it."""

from __future__ import annotations

import contextlib
import importlib.util
import logging

from isaac_eval.app.report import report
from isaac_eval.errors import UsageError
from isaac_eval.formats.onnx_metadata import read_metadata
from isaac_eval.outputs.export_metadata import replace_verdict
from isaac_eval.outputs.outdated import our_exports, set_aside, set_report_aside
from isaac_eval.outputs.report.files import is_ours, verdict_stamp
from isaac_eval.results.reader import RunResults
from isaac_eval.results.verdict import verdict_on_export
from isaac_eval.settings import Job
from isaac_eval.store.layout import OutFolder
from isaac_eval.trainers.registry import run_folder

log = logging.getLogger(__name__)


def renew_outputs(job: Job) -> None:
    """Brings the run's exports and report up to its verdict. The command's own outcome stands, whatever fails here."""
    out = run_folder(job).out
    try:
        _renew_exports(out)
        if is_ours(out.root / "report.html"):
            report([job])
    except (UsageError, OSError) as error:
        log.warning("The report or an export in %s may give an earlier verdict. %s", out.root, error)


def outdate_reports_above(job: Job) -> None:
    """Sets aside a report on a folder of runs that still gives this run's best the verdict Ship."""
    run = run_folder(job)
    best = RunResults.read(run.out).best
    if not best or best["verdict"]["kind"] == "ship":
        return
    shipped = verdict_stamp({**best, "verdict": {**best["verdict"], "kind": "ship"}}).encode()
    for page in (folder / "report.html" for folder in run.root.parents):
        with contextlib.suppress(OSError):
            if is_ours(page) and shipped in page.read_bytes() and not (page.parent / "outdated").is_symlink():
                set_report_aside(OutFolder(page.parent))


def _renew_exports(out: OutFolder) -> None:
    exports = our_exports(out)
    if not importlib.util.find_spec("onnx"):
        set_aside(out, exports)
        return
    best = RunResults.read(out).best if exports else None
    for path in exports:
        metadata = read_metadata(path.read_bytes())
        if "verdict" not in metadata:
            continue
        own = best if best and best["weights"] == metadata.get("weights") else None
        wiring = metadata.get("wiring", "")
        is_wired_as_best = bool(own and wiring == own.get("wiring"))
        replace_verdict(path, verdict_on_export(out, metadata.get("weights", ""), wiring, own, is_wired_as_best))
