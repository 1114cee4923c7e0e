"""The eval worker as the trainer sees it. Importing this loads no torch."""

from __future__ import annotations

from types import TracebackType
from typing import Sequence

from isaac_eval.reporting.console import ScoreTable, with_interval
from isaac_eval.reporting.protocol import Reporter, Reporters
from isaac_eval.run_folder.layout import RunFolder
from isaac_eval.run_folder.presence import announce_trainer
from isaac_eval.settings import Job
from isaac_eval.terminal import Terminal
from isaac_eval.training.ranks import is_first_rank
from isaac_eval.training.supervisor import Supervised


def start_viewer(job: Job, own_session: bool = False) -> Supervised:
    return Supervised("viewer", "isaac_eval.cli.viewer", job, own_session=own_session)


class Worker:
    """A scorer, and perhaps a viewer, in processes of their own. On any rank but the first it does nothing.

    As a context manager it finishes the backlog at a normal end, and stops at once after an exception.
    """

    def __init__(self, job: Job, terminal: Terminal, viewer: bool, reporters: Sequence[Reporter] = ()) -> None:
        self._out = RunFolder.of(job).out
        self._table = ScoreTable(terminal, shows_progress=False)
        self._scorer: Supervised | None = None
        self._viewer: Supervised | None = None
        if not is_first_rank():
            return
        announce_trainer(self._out, "training")
        receive, settings = Reporters([self._table, *reporters]).send, job.eval
        self._scorer = Supervised(
            "eval worker", "isaac_eval.cli.worker", job, receive, settings.max_restarts, settings.hang_seconds
        )
        self._viewer = start_viewer(job) if viewer else None

    def headline(self) -> str:
        """The newest score, for a progress line."""
        status = self._table.last_status
        newest = status.get("newest")
        score = f"eval {with_interval(newest['return'])} at epoch {newest['epoch']}" if newest else "eval -"
        return score + (f" ({status['backlog']} behind)" if status.get("backlog") else "")

    def stop(self, finish: bool = True) -> None:
        """With `finish`, first wait until every checkpoint is scored and the best is chosen."""
        scorer, self._scorer = self._scorer, None
        if not scorer:
            return
        try:
            announce_trainer(self._out, "finished" if finish else "stopped")
            if finish:
                self._table.shows_progress = True
                scorer.finish()
        finally:
            scorer.stop()
            if self._viewer:
                self._viewer.stop()
            self._table.close()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.stop(finish=error is None)
