"""`isaac-eval margins`: for each disturbance, the harshest level that a policy survives."""

from __future__ import annotations

import contextlib
from typing import Sequence

from isaac_eval.app.renewal import renew_outputs
from isaac_eval.app.scorer.evaluators import Evaluators
from isaac_eval.app.subject import open_subject, score_if_needed
from isaac_eval.errors import UsageError
from isaac_eval.outputs.console import show_caveats
from isaac_eval.outputs.survival import show_margins
from isaac_eval.progress import doing
from isaac_eval.results.axes import AXES, axis_named
from isaac_eval.results.margins import add_margins, trial_id
from isaac_eval.robustness.margin_search import MOST_ROUNDS, MarginSearch
from isaac_eval.settings import Job
from isaac_eval.store.trial_records import MarginsRecord
from isaac_eval.terminal import Terminal

_AXES_NAMED = 3  # at most, in a line of progress


@doing("Measuring the margins")
def margins(job: Job, names: Sequence[str], terminal: Terminal) -> MarginsRecord:
    """Measures, prints and stores the policy's margins on the named axes, or else on all."""
    axes = [axis_named(name, "axes") for name in dict.fromkeys(names or AXES)]
    score_if_needed(job, terminal)
    with contextlib.closing(Evaluators(scores=False)) as evaluators, open_subject(job, evaluators) as subject:
        from isaac_eval.robustness.margins import Margins, obstacle

        trials, about = subject.trials("margins"), subject.about
        left_out = {axis.name: cause for axis in axes if (cause := obstacle(axis, subject.evaluator))}
        if len(left_out) == len(axes):
            raise UsageError(f"No margin can be measured on {', '.join(left_out)}: {left_out[axes[0].name]}.")
        terminal.progress(f"Playing {about['checkpoint']} with no disturbance")
        search = Margins(trials, [axis for axis in axes if axis.name not in left_out])
        found = search.measure(MarginSearch.is_known, lambda round, axes: terminal.progress(_searching(round, axes)))
        terminal.end_progress()
    trial = trial_id(subject.resolved.measured())
    record: MarginsRecord = {**about, "trial_id": trial, "margins": found, "left_out": left_out}
    show_margins(terminal, record)
    if subject.best:
        show_caveats(terminal, subject.best)
    with subject.writing(subject.resolved.run.out.margins) as out:
        add_margins(out, record)
    renew_outputs(job)
    return record


def _searching(round: int, axes: Sequence[str]) -> str:
    which = ", ".join(axes) if len(axes) <= _AXES_NAMED else f"{len(axes)} axes"
    return f"Searching {which}, round {round} of at most {MOST_ROUNDS}"
