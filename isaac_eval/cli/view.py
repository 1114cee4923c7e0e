"""`isaac-eval view`: look at a run, without scoring it or writing to it."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Sequence

from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.jobs import job_for, targets
from isaac_eval.errors import UsageError
from isaac_eval.processes.own_session import move_to_own_session
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Job
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.protocol import NoConfig
from isaac_eval.trainers.registry import load_config


def main(argv: Sequence[str], terminal: Terminal) -> int:
    job = _job(argv)
    if job.gives_way:
        move_to_own_session()

    from isaac_eval.app.view import check_twin_task, twin_factory, view

    # Mistakes on the command line are told now, and not when a browser first connects.
    settings = job.viewer
    if job.imports or job.source or job.simulator != "auto" or job.eval.task or settings.twin or settings.twin_task:
        with contextlib.suppress(NoConfig):
            check_twin_task(resolve(job, load_config(job), settings.native))
            if settings.twin:
                twin_factory(settings.twin)
    with contextlib.suppress(KeyboardInterrupt):
        view(job)
    return 0


def _job(argv: Sequence[str]) -> Job:
    arguments = sort_arguments(argv, "view")
    paths = targets(arguments.paths, arguments.verbatim, waits=True)
    if len(paths) != 1:
        cause = f"Cannot view {' and '.join(paths)} at once" if paths else "Nothing to view"
        raise UsageError(f"{cause}. Name one run or one checkpoint: isaac-eval view RUN [key=value ...].")
    job = job_for(paths[0], arguments)
    return dataclasses.replace(job, follow=not job.single)
