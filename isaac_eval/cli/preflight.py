"""The command line of `isaac-eval preflight`."""

from __future__ import annotations

from typing import Sequence

from isaac_eval.app.preflight import chosen_scenario, preflight
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.jobs import one_job
from isaac_eval.errors import UsageError
from isaac_eval.terminal import Terminal


def main(argv: Sequence[str], terminal: Terminal) -> int:
    arguments = sort_arguments(argv, "preflight")
    named, baseline = arguments.verbatim.pop("scenario", None), arguments.verbatim.pop("baseline", None)
    for key, value in (("scenario", named), ("baseline", baseline)):
        if value == "":  # as where a script's variable is not set
            raise UsageError(f"{key}= is empty. Give it a value, or leave it out.")
    job = one_job(arguments, "preflight")
    scenario = chosen_scenario("" if named is None else str(named), arguments.under("eval"))
    terminal.answer.update(preflight(job, scenario, baseline or "", terminal))
    return 0
