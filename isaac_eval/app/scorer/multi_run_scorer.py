"""Scores several runs in one process, a turn at a time, on simulators that they share."""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import traceback
from typing import TYPE_CHECKING, Callable, Iterator

from isaac_eval.app.scorer.evaluators import Evaluators
from isaac_eval.app.scorer.score import open_scorer
from isaac_eval.errors import UsageError
from isaac_eval.processes.pool import Turn
from isaac_eval.run.resolve import resolve
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import Job
from isaac_eval.store.records import Result

if TYPE_CHECKING:
    from isaac_eval.scoring.scorer import Scorer

log = logging.getLogger(__name__)


class _TurnLog(Reporter, logging.Handler):
    """Takes down a turn's results and log, which are shown elsewhere under the run's name."""

    def __init__(self) -> None:
        logging.Handler.__init__(self, logging.INFO)
        self._turn = Turn("idle")

    def result(self, result: Result) -> None:
        self._turn.results.append(result)

    def emit(self, record: logging.LogRecord) -> None:
        self._turn.log.append((record.levelno, record.getMessage()))

    @contextlib.contextmanager
    def taking(self) -> Iterator[Turn]:
        self._turn = Turn("idle")
        logger = logging.getLogger("isaac_eval")
        before = logger.handlers, logger.propagate
        logger.handlers, logger.propagate = [self], False
        logger.setLevel(logging.INFO)
        try:
            yield self._turn
        finally:
            logger.handlers, logger.propagate = before


class MultiRunScorer:
    """The RunScorer in each worker of a pool.

    `threads` caps those of CPU physics; 0 leaves that to the cores. `beat` is called at each sign of life.
    """

    def __init__(self, threads: int = 0, beat: Callable[[], None] = lambda: None) -> None:
        self._pace = Pace(beat, threads)
        self._turn_log = _TurnLog()
        self._evaluators = Evaluators(threads)
        self._open: dict[str, tuple[Scorer, contextlib.ExitStack]] = {}  # by target

    def turn(self, job: Job) -> Turn:
        """Does one piece of work on the job's run. A failure becomes the turn's outcome."""
        with self._turn_log.taking() as turn:
            try:
                self._work(job, turn)
            except UsageError as error:
                turn.outcome, turn.reason = "refused", str(error)
            except Exception as error:  # one run's trouble must not stop the others
                place = traceback.extract_tb(error.__traceback__)[-1]
                turn.outcome = "crashed"
                turn.reason = f"{type(error).__name__}: {error} (at {place.filename}:{place.lineno})"
            if turn.outcome not in ("worked", "idle") and job.target in self._open:
                self._close_run(job.target)
        return turn

    def _work(self, job: Job, turn: Turn) -> None:
        if job.target not in self._open:
            self._open_run(job)
        scorer = self._open[job.target][0]
        turn.outcome = scorer.turn()
        turn.summary = None if turn.outcome == "over" else scorer.summary()

    def _open_run(self, job: Job) -> None:
        if not os.path.isdir(job.target):
            raise UsageError(
                f"{job.target} does not exist on {socket.gethostname()}. "
                "On a cluster, put the runs on a disk that every node has at the same path."
            )
        with contextlib.ExitStack() as stack:
            resolved, evaluator = stack.enter_context(self._evaluators.lend(resolve(job)))
            # File events take threads and inotify instances for each run, and Linux allows a user 128 of those.
            scorer, _ = stack.enter_context(open_scorer(resolved, evaluator, self._turn_log, self._pace, polling=True))
            if job.follow:
                self._pace.give_way(resolved, evaluator.spec)
            self._open[job.target] = scorer, stack.pop_all()

    def _close_run(self, target: str) -> None:
        try:
            self._open.pop(target)[1].close()
        except Exception as error:
            log.warning("Could not close its files: %s", error)

    def close(self) -> None:
        for target in list(self._open):
            self._close_run(target)
        self._evaluators.close()
