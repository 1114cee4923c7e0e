"""The runs in a folder, each as a Job."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from isaac_eval.errors import UsageError
from isaac_eval.run.request import on_its_task
from isaac_eval.settings import Job
from isaac_eval.trainers.registry import run_folder, runs_in


def jobs_in(job: Job) -> dict[str, Job]:
    """A job for each run in the job's folder, by name. With `eval.out`, each writes to a folder of its name in that."""
    root, out = run_folder(job).root, Path(job.eval.out) if job.eval.out else None
    runs = [root] if job.single else runs_in(job, leave_out=out)
    if runs == [root]:
        return {root.name: job}
    jobs = {}
    for run in runs:
        name = str(run.relative_to(root))
        settings = dataclasses.replace(job.eval, out=str(out / name) if out else "")
        jobs[name] = _on_its_task(dataclasses.replace(job, target=str(run), eval=settings, recalled=None))
    return jobs


def _on_its_task(job: Job) -> Job:
    try:
        return on_its_task(job)
    except UsageError as error:  # one run's trouble must not stop the others
        return dataclasses.replace(job, recalled=[], withheld=str(error))
