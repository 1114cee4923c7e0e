"""Scores one checkpoint, a run or a folder of runs, and perhaps follows it, with a viewer beside it."""

from __future__ import annotations

import contextlib
import functools
import logging

from isaac_eval.app.scorer.answer import Answer
from isaac_eval.app.scorer.score import score
from isaac_eval.app.sweep import is_sweep, score_many
from isaac_eval.app.worker.supervised import ViewerProcess
from isaac_eval.errors import UsageError
from isaac_eval.outputs.console import ScoreTable
from isaac_eval.scoring.reporter import Reporters
from isaac_eval.settings import Job
from isaac_eval.store.presence import FolderTaken, has_training_ended
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.registry import run_folder
from isaac_eval.trees import Tree

log = logging.getLogger(__name__)


def play(job: Job, terminal: Terminal, headless: bool, wandb_flags: Tree | None = None) -> int:
    """Scores the job's target. Returns the exit status. With `wandb_flags`, the scores also go to W&B."""
    viewer: ViewerProcess | None = None
    status, outputs = 0, contextlib.ExitStack()
    if headless and job.viewer.stay:
        log.warning("viewer.stay=True has no effect, since headless=True starts no viewer.")

    def show() -> None:
        nonlocal viewer
        if not headless and not viewer:
            # This session may get the lowest weight before the viewer has done its imports.
            viewer = ViewerProcess(job, own_session=True)

    def ready() -> None:
        show()
        if wandb_flags:
            from isaac_eval.outputs.wandb import wandb_run

            reporters.append(outputs.enter_context(wandb_run(wandb_flags, run_folder(job), training=None)))

    try:
        if is_sweep(job, waiting=show):
            if viewer:
                viewer.stop()
                viewer = None
            if wandb_flags:
                log.warning("Nothing is sent to W&B from a folder of runs, or from Ray. Play one run for that.")
            status = score_many(job, headless, terminal)
            _renew_report(job)
            return status
        has_ended = functools.partial(has_training_ended, run_folder(job).out)
        reporters = [ScoreTable(terminal, follows=job.follow, has_ended=has_ended), Answer(job, terminal.answer)]
        try:
            with outputs:
                summary = score(job, Reporters(reporters), ready=ready, waiting=show)
            status = 0 if summary["succeeded"] and summary["complete"] else 1
        except FolderTaken as taken:
            if headless:
                raise
            log.warning("%s Only viewing.", taken)
        if viewer and status == 0:
            log.info("The viewer stays up until Ctrl-C.")
            viewer.wait()
    except KeyboardInterrupt:
        if not job.follow and not viewer:
            raise
    finally:
        if viewer:
            viewer.stop()
    return status


def _renew_report(job: Job) -> None:
    from isaac_eval.app.report import renew_report

    try:
        renew_report(job)
    except (UsageError, OSError) as error:  # the scores stand
        log.warning("The report on these runs may be out of date. %s", error)
