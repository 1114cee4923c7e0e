"""`isaac-eval play` on a folder of runs, or on Ray."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import os
import shlex
import time
from typing import Callable

from isaac_eval.app.scorer.answer import summarised
from isaac_eval.app.scorer.multi_run_scorer import MultiRunScorer
from isaac_eval.errors import UsageError
from isaac_eval.outputs.console import ScoreTable, with_interval
from isaac_eval.processes.local_pool import LocalPool
from isaac_eval.processes.pool import WorkerPool
from isaac_eval.processes.run_schedule import Run, RunSchedule
from isaac_eval.progress import doing
from isaac_eval.run.run_jobs import jobs_in
from isaac_eval.settings import Job
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.registry import load_config

log = logging.getLogger(__name__)


def is_sweep(job: Job, waiting: Callable[[], None]) -> bool:
    """Whether `score_many` should do this job. A follower waits here until its folder holds a run, or runs."""
    if job.eval.ray and job.single:
        raise UsageError("Ray shares out runs, and checkpoint= names one file. Use dir_to_monitor=, or no eval.ray.")
    announced = False
    while not (jobs := jobs_in(job)) and job.follow:
        with contextlib.suppress(UsageError):
            load_config(job)
            if not job.eval.ray:
                return False  # one run, which has a config and nothing else yet
        if not announced:
            log.info("Waiting for a run to appear in %s.", job.target)
            waiting()
        announced = True
        time.sleep(job.eval.poll_seconds)
    return bool(jobs) and (bool(job.eval.ray) or job not in jobs.values())


def score_many(job: Job, headless: bool, terminal: Terminal) -> int:
    """Scores each run in a folder of runs, and returns the exit status."""
    if not headless:
        log.info("The viewer shows one run, so none is started. To watch one, name it in dir_to_monitor=.")
    table, said = ScoreTable(terminal, shows_progress=False), set()

    def hear(run: Run) -> None:
        for level, text in run.last.log:
            if level > logging.INFO or text not in said:  # most of it holds for every run
                said.add(text)
                log.log(level, "%s: %s", run.name, text)
        for result in run.last.results:
            shown = result.copy()
            shown["checkpoint"] = f"{run.name}: {result['checkpoint']}"
            table.result(shown)
        runs = schedule.runs.values()
        done = "" if job.follow else f"{len(runs) - len(schedule.unfinished())} of "
        scored = sum(each.summary["scored"] for each in runs if each.summary)
        state = "followed" if job.follow else "done"
        terminal.progress(f"{done}{len(runs)} runs {state}, {scored} checkpoints scored", waits=job.follow)

    with doing("" if job.follow else "Scoring the runs"), contextlib.closing(_pool(job)) as pool:
        schedule = RunSchedule(pool, functools.partial(jobs_in, job), job.eval, job.follow, hear)
        try:
            schedule.run()
        except KeyboardInterrupt:
            if not job.follow:
                raise
    return _conclude(job, list(schedule.runs.values()), terminal)


def _pool(job: Job) -> WorkerPool:
    if not job.eval.ray:
        return LocalPool(MultiRunScorer())
    from isaac_eval.processes.ray_pool import RayPool

    return RayPool(job.eval, functools.partial(MultiRunScorer, math.ceil(job.eval.ray_cpus)))


def _conclude(job: Job, runs: list[Run], terminal: Terminal) -> int:
    terminal.end_progress()
    terminal.answer["runs"] = {run.name: run.summary and summarised(run.summary) for run in runs}
    terminal.line("\nThe best of each run, with its 95% interval over episodes:", "bold")
    width = max((len(run.name) for run in runs), default=0)
    for run in runs:
        best = run.summary["best"] if run.summary else None
        if best:
            figure = f"{with_interval(best['return'])} at epoch {best['epoch']}"
            terminal.line(f"  {run.name:<{width}}  {figure}. {best['verdict']['title']}.")
            for note in best["caveat_notes"].values():
                terminal.line(f"    {note}", "yellow")
        else:
            terminal.line(f"  {run.name:<{width}}  {'failed, see above' if run.failure else 'no score'}", "yellow")
    if any(run.summary and run.summary["succeeded"] for run in runs):
        words = [os.path.relpath(job.target), *([f"eval.out={job.eval.out}"] if job.eval.out else [])]
        terminal.line(f"To rank them: isaac-eval report {shlex.join(words)}")
        return 0 if job.follow or all(run.summary["complete"] for run in runs if run.summary) else 1
    if job.follow:
        return 0
    return 2 if all(run.last.outcome == "refused" for run in runs) else 1
