"""Writes the report on one run or many: a page, and CSV files beside it."""

from __future__ import annotations

import dataclasses
import logging
import os
from pathlib import Path
from typing import Sequence, TypedDict

from isaac_eval.errors import UsageError
from isaac_eval.outputs.outdated import is_outdated
from isaac_eval.outputs.report import page, tables
from isaac_eval.outputs.report.comparison import Ranking, rank
from isaac_eval.outputs.report.files import write_report
from isaac_eval.outputs.report.runs import ScoredRun
from isaac_eval.progress import doing
from isaac_eval.results.reader import RunResults
from isaac_eval.run.run_jobs import jobs_in
from isaac_eval.settings import Job
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.terminal import short_path
from isaac_eval.trainers.registry import run_folder, with_export_named

log = logging.getLogger(__name__)


class RankedRun(TypedDict):
    """A run's place in a ranking."""

    run: str
    rank: int
    tied: bool  # it leads, or cannot be told from the run that does, and it is not alone in that
    path: str | None  # of the best's copy; None if that has been deleted
    best: BestRecord


class ReportSummary(TypedDict):
    """What `isaac-eval report` wrote and found, as json=True prints it."""

    files: list[str]  # the page first
    rankings: list[list[RankedRun]]  # one for each set of runs that were scored alike, the best first
    contrasts: list[list[str]]  # for each ranking: where its first is clearly behind another run, or was not scored
    unscored: list[str]


@doing("Writing the report")
def report(jobs: Sequence[Job], out: str = "") -> ReportSummary:
    """Writes the report on these jobs' runs to `out`, or beside the runs. The jobs differ only in their targets."""
    roots = {run_folder(job).root: with_export_named(job) for job in jobs}  # a file stands for its run
    jobs = [dataclasses.replace(job, target=str(root), single=False) for root, job in roots.items()]
    if jobs[0].eval.out and len(jobs) > 1:
        raise UsageError("eval.out= goes with one run, or one folder of runs. Or name each output folder as a RUN.")
    target = Path(out or _home(jobs) / "report.html")
    if target.suffix != ".html":
        raise UsageError(f"out={target} does not end in .html. Give a file's name, such as out=report.html.")

    found = {name: ScoredRun.read(name, job) for name, job in _runs(jobs).items()}
    runs, unscored = [run for run in found.values() if run], [name for name, run in found.items() if not run]
    if not runs:
        raise UsageError(
            f"Found no scores in {', '.join(job.target for job in jobs)}. Score it first, with "
            "isaac-eval play DIR headless=True; if that wrote elsewhere, give the same eval.out=DIR here."
        )
    for run in runs:
        if run.folder.out.root in Path(os.path.abspath(target)).parents:
            refuse_unsafe(run.folder.out)
    rankings = rank(runs)
    try:
        files = _write(target, runs, rankings, unscored)
    except OSError as error:
        cause = f"Cannot write {short_path(target)}: {error.strerror}."
        raise UsageError(f"{cause} Write elsewhere with isaac-eval report RUN out=FILE.") from None
    ranked = [[_summarised(run, ranking) for run in ranking.runs] for ranking in rankings]
    return {
        "files": list(map(os.path.abspath, files)),
        "rankings": ranked,
        "contrasts": [ranking.contrasts for ranking in rankings],
        "unscored": unscored,
    }


def renew_report(job: Job) -> None:
    """Writes the report on a folder of runs again, if it has one that ranks earlier bests."""
    target = _home([job]) / "report.html"
    if target.is_file():
        bests = (RunResults.read(run_folder(run).out).best for run in _runs([job]).values())
        if is_outdated(target, filter(None, bests)):
            report([job])
            log.info("%s was out of date, and has been written again.", short_path(target))


def _runs(jobs: Sequence[Job]) -> dict[str, Job]:
    """One job for each run, named by as much of its path as tells it apart."""
    by_out = {}
    for run in (run for job in jobs for run in jobs_in(job).values()):
        if Path(run.target, "results.jsonl").is_file():  # an output folder, without its run
            run = dataclasses.replace(run, eval=dataclasses.replace(run.eval, out=run.target))
        by_out[run_folder(run).out.root.resolve()] = run
    common = os.path.commonpath([os.path.dirname(run.target) for run in by_out.values()]) if by_out else ""
    return {os.path.relpath(run.target, common): run for run in by_out.values()}


def _home(jobs: Sequence[Job]) -> Path:
    """The folder that the report goes to by default."""
    if jobs[0].eval.out or len(jobs) > 1:
        return Path(jobs[0].eval.out)
    run = run_folder(jobs[0])
    return run.out.root if run.out.results.is_file() else run.root


def _write(target: Path, runs: Sequence[ScoredRun], rankings: Sequence[Ranking], unscored: Sequence[str]) -> list[Path]:
    sheets = {
        "": [row for run in runs for row in tables.result_rows(run)],
        "-ranking": list(tables.ranking_rows(rankings)) if len(runs) > 1 else [],
        "-seeds": list(tables.recipe_rows(rankings)),
    }
    paths = {suffix: target.with_name(f"{target.stem}{suffix}.csv") for suffix in sheets}
    files = {target: page.render(rankings, unscored)}
    files.update({paths[suffix]: tables.as_csv(rows) for suffix, rows in sheets.items() if rows})
    write_report(files, unneeded=[path for path in paths.values() if path not in files])
    return list(files)


def _summarised(run: ScoredRun, ranking: Ranking) -> RankedRun:
    tied = bool(ranking.tied) and run in ranking.leaders
    path = str(run.best_file) if run.best_file else None
    return {"run": run.name, "rank": ranking.place(run), "tied": tied, "path": path, "best": run.best}
