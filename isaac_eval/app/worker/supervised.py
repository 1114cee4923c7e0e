"""The eval worker as the trainer sees it. Importing this loads no torch."""

from __future__ import annotations

from types import TracebackType
from typing import Callable, NamedTuple, Sequence

from isaac_eval.outputs.console import ScoreTable, with_interval
from isaac_eval.processes.ranks import is_first_rank
from isaac_eval.processes.supervisor import Supervised
from isaac_eval.scoring.reporter import Reporter, Reporters
from isaac_eval.settings import Job
from isaac_eval.store.best_record import ScorerSummary
from isaac_eval.store.presence import announce_trainer
from isaac_eval.terminal import Terminal
from isaac_eval.trainers.registry import run_folder

_URL_PREFIX = "Viewer: "


class ViewerProcess(Supervised):
    """A viewer in a process of its own."""

    def __init__(self, job: Job, own_session: bool = False) -> None:
        self._url = ""
        super().__init__("viewer", "isaac_eval.app.view", job, own_session=own_session)

    def url(self) -> str | None:
        """Waits until the page is served. None if the viewer has ended."""
        while not self.wait(0.05):
            if self._url:
                return self._url
        return None

    def _log(self, level: int, text: str) -> None:
        super()._log(level, text)
        if text.startswith(_URL_PREFIX):
            self._url = text[len(_URL_PREFIX) :]


class Outcome(NamedTuple):
    """How things stand once training has reached its end and the scorer has gone."""

    summary: ScorerSummary | None  # the scorer's, if it scored all
    interrupted: bool
    viewer: ViewerProcess | None  # still running


class Worker:
    """A scorer, and perhaps a viewer, in processes of their own. On any rank but the first it does nothing.

    As a context manager it finishes the backlog at a normal end, and stops at once after an exception.
    `ending` is called once, between the scorer's end and the viewer's, if training reached its end.
    """

    def __init__(
        self,
        job: Job,
        terminal: Terminal,
        viewer: bool,
        reporters: Sequence[Reporter] = (),
        ending: Callable[[Outcome], None] | None = None,
    ) -> None:
        self.training_ended = False
        self._ending = ending
        self._out = run_folder(job).out
        self._table = ScoreTable(terminal, shows_progress=False, follows=False)
        self._scorer: Supervised | None = None
        self._viewer: ViewerProcess | None = None
        if not is_first_rank():
            return
        announce_trainer(self._out, "training")
        receive, settings = Reporters([self._table, *reporters]).send, job.eval
        self._scorer = Supervised(
            "eval worker", "isaac_eval.app.worker.process", job, receive, settings.max_restarts, settings.hang_seconds
        )
        self._viewer = ViewerProcess(job) if viewer else None

    def headline(self) -> str:
        """The newest score, for a progress line."""
        status = self._table.last_status
        newest = status["newest"] if status else None
        score = f"eval {with_interval(newest['return'])} at epoch {newest['epoch']}" if newest else "eval -"
        return score + (f" ({status['backlog']} queued)" if status and status["backlog"] else "")

    def is_scoring(self) -> bool:
        """Whether a first score is under way, as far as the scorer has told."""
        status = self._table.last_status
        return bool(status and status["state"] == "scoring")

    def stop_scorer(self, finish: bool) -> None:
        """The first half of `stop`, for a caller that has something to release before the ending."""
        scorer, self._scorer = self._scorer, None
        if not scorer:
            return
        try:
            announce_trainer(self._out, "finished" if finish else "stopped")
            if finish:
                self.training_ended = self._table.shows_progress = True
                scorer.finish()
        finally:
            scorer.stop()
            self._table.close()

    def stop(self, finish: bool = True) -> None:
        """With `finish`, first wait until every checkpoint is scored and the best is chosen."""
        interrupted = True
        try:
            self.stop_scorer(finish)
            interrupted = not finish
        finally:
            ending, self._ending = self._ending, None
            try:
                if ending and self.training_ended:
                    ending(Outcome(self._table.summary, interrupted, self._viewer))
            finally:
                if self._viewer:
                    self._viewer.stop()

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self.stop(finish=error is None)
