"""The command line of `isaac-eval check`."""

from __future__ import annotations

import contextlib
import os
from typing import Sequence

from isaac_eval.app.check import Gate, check, withdraw_pass
from isaac_eval.cli.arguments import sort_arguments
from isaac_eval.cli.jobs import one_job
from isaac_eval.errors import UsageError
from isaac_eval.terminal import Terminal

NOT_MET = 3
_TOLERANCE = 0.05
_PLACES = ("checkpoint", "dir_to_monitor", "eval.out", "trainer")  # all that says where check.json is


def main(argv: Sequence[str], terminal: Terminal) -> int:
    _withdraw_pass(argv)
    arguments = sort_arguments(argv, "check")
    given = arguments.verbatim
    limits = {key: given.pop(key) for key in list(given) if key.partition(".")[0] in ("min", "max")}
    baseline, tolerance = given.pop("baseline", None), given.pop("tolerance", _TOLERANCE)
    if baseline == "":  # as where a script's variable is not set
        raise UsageError("baseline= is empty. Give a checkpoint, or leave it out.")
    deploy = given.pop("deploy", None)
    if deploy == "":
        raise UsageError("deploy= is empty. Give a deploy.yaml or an rl_sar config.yaml, or leave it out.")
    if type(tolerance) not in (int, float) or not 0 <= tolerance < 1:
        raise UsageError(f"tolerance={tolerance} is no share of the baseline's return. For 5%, write 0.05.")
    gate: Gate = {"limits": limits, "baseline": baseline or "", "tolerance": tolerance, "deploy": deploy or ""}
    record = check(one_job(arguments, "check"), gate, terminal)
    terminal.answer.update(record)
    return 0 if record["passed"] else NOT_MET


def _withdraw_pass(argv: Sequence[str]) -> None:
    """Withdraws the run's pass before the other words are read, since a mistake in them must not leave it standing."""
    sound = []
    for word in argv:
        with contextlib.suppress(UsageError):
            if sort_arguments([word], "check").paths and not os.path.exists(os.path.expanduser(word)):
                continue
            sound.append(word)
    with contextlib.suppress(UsageError):
        arguments = sort_arguments(sound, "check")
        arguments.verbatim = {key: value for key, value in arguments.verbatim.items() if key in _PLACES}
        withdraw_pass(one_job(arguments, "check", recalls=False))
