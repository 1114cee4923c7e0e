"""The worker, started from the user's own training script."""

from __future__ import annotations

import contextlib
from typing import Sequence

from isaac_eval.api.jobs import Config, PathLike, check_plain, make_job
from isaac_eval.app.worker.ending import Ending
from isaac_eval.app.worker.supervised import Worker
from isaac_eval.processes.ranks import is_first_rank
from isaac_eval.run.given_config import save_given_config
from isaac_eval.store.guard import refuse_unsafe
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.protocol import NoCheckpointYet
from isaac_eval.trainers.registry import load_config, run_folder


def start_worker(
    run_dir: PathLike,
    run_config: Config = None,
    *,
    simulator: str = "auto",
    imports: Sequence[str] = (),
    trainer: str = "auto",
    activation: str = "",
    trust_code: bool = False,
    viewer: bool = False,
    capture_video: bool = False,
    usd: bool = False,
    **settings: object,
) -> Worker:
    """Score the checkpoints that appear in `run_dir`, in another process. `settings` are those under `eval.`.

    Use what is returned in a `with`, or call its `stop()`: both wait for the backlog, and write the report.
    The process starts afresh, so the modules that register your envs and networks must be named in `imports`.
    """
    check_plain(run_config, settings)
    flags = {"trainer": trainer, "activation": activation, "trust_code": trust_code}
    job = make_job(
        run_dir, run_config, simulator, imports, settings, follow=True, capture_video=capture_video, usd=usd, **flags
    )
    refuse_unsafe(run_folder(job).out)
    if job.run_config or job.inline_config:
        with contextlib.suppress(NoCheckpointYet):
            load_config(job)  # a mistake is raised here, where the caller can see it
        if is_first_rank():
            save_given_config(job)
    terminal = Terminal().show_log()
    return Worker(job, terminal, viewer, ending=Ending(job, terminal))
