"""A preflight, from the user's own script or notebook."""

from __future__ import annotations

import os
from typing import Any, Sequence

from isaac_eval.api.jobs import Config, PathLike, check_plain, make_job
from isaac_eval.app import preflight as job_of_command
from isaac_eval.errors import UsageError
from isaac_eval.run.memory import with_own_code
from isaac_eval.run.request import absolute_path
from isaac_eval.terminal import Terminal


def preflight(
    run: PathLike,
    run_config: Config = None,
    *,
    scenario: str = "",
    baseline: PathLike = "",
    imports: Sequence[str] = (),
    trainer: str = "auto",
    activation: str = "",
    trust_code: bool = False,
    **settings: object,
) -> dict[str, Any]:
    """Does what `isaac-eval preflight` does for a run or a checkpoint. `settings` are those under `eval.`.

    Returns what preflight.json holds, without its plots and with the paths of the `files` that were written. The
    caller's random streams are left as they were.
    """
    check_plain(run_config, settings)
    target = absolute_path(run)
    if not os.path.exists(target):
        raise UsageError(f"{run} does not exist. Give a run's folder, or a checkpoint.")
    flags = {"trainer": trainer, "activation": activation, "trust_code": trust_code}
    job = with_own_code(make_job(target, run_config, "auto", imports, settings, single=os.path.isfile(target), **flags))

    import torch

    from isaac_eval.rollout.isolation import isolated

    threads, name = torch.get_num_threads(), job_of_command.chosen_scenario(scenario, settings)
    try:
        with isolated("cpu"):
            return job_of_command.preflight(job, name, absolute_path(baseline) if baseline else "", Terminal())
    finally:
        torch.set_num_threads(threads)
