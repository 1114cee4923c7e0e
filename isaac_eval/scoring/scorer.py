"""Decides what to play next: the newest waiting checkpoint, then the backlog, then retests."""

from __future__ import annotations

import functools
import logging
import time
from typing import Callable, Literal

from isaac_eval.policy.policy import StagedWeights
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.isolation import generators_restored
from isaac_eval.rollout.loop import Rollout, playing
from isaac_eval.scoring.first_scores.queue import ScoreQueue
from isaac_eval.scoring.lag import LagWatch
from isaac_eval.scoring.leaders import Leaders
from isaac_eval.scoring.ledger import Ledger
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.publishing.publisher import Publisher
from isaac_eval.scoring.publishing.result_lines import ResultLines
from isaac_eval.scoring.publishing.status import StatusUpdates
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.scoring.retests import Retests
from isaac_eval.settings import Job
from isaac_eval.store.best_record import ScorerSummary
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.presence import this_process
from isaac_eval.store.records import ScoreSettings
from isaac_eval.store.seen import Signature
from isaac_eval.store.watching.watcher import Arrival, Miss, Watcher

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.5
_LOOK_SECONDS = 0.1  # between two looks for a new checkpoint while others play


class Superseded(Exception):
    """The output folder or its results are gone, or the run's config is not the one that this scorer was built for."""


class Scorer:
    """Scores a run's checkpoints, and runs the race among them.

    `measured` says under what the scores are measured. `is_current` turns False when that no longer holds.

    One that is `polling` shares its process with others: it uses no file events, and its steps stay short, since they
    take on no new work while other work is under way.
    """

    def __init__(
        self,
        job: Job,
        run: RunFolder,
        measured: ScoreSettings,
        evaluator: Evaluator,
        ledger: Ledger,
        reporter: Reporter,
        pace: Pace,
        is_current: Callable[[], bool],
        polling: bool,
    ) -> None:
        self._run = run
        self._settings = settings = job.eval
        self._evaluator = evaluator
        self._ledger = ledger
        self._reporter = reporter
        self._pace = pace
        self._follow = job.follow
        self._is_current = is_current
        done, is_prompt = {} if run.only else ledger.finished_files(), job.follow and not polling
        self._watcher = Watcher(run, settings, evaluator.verify, is_prompt, done, pace.alive)
        self._refills = not polling
        self._scores = ScoreQueue(evaluator, ledger, self._watcher, settings, is_prompt)
        self._retests = Retests(settings.seed, evaluator.spec.num_envs, self._fetch)
        self._leaders = Leaders(evaluator, ledger, pace.pause, lambda: pace.threads, settings, bool(run.only))
        self._threads, self._next_look = 0, 0.0
        self._lag = LagWatch(settings.target_lag, this_process()["started"], pace.hindrance)
        self._at_rest = False  # the last step found no work, so the race has not moved
        self._status = StatusUpdates(ledger, reporter, self._backlog)
        lines = ResultLines(evaluator, measured, ledger.conditions, pace.cost)
        self._publisher = Publisher(run, ledger, reporter, lines, self._status)

    def run(self) -> bool:
        """Take turns until the last. False if a new scorer must start over."""
        while (outcome := self.turn()) in ("worked", "idle"):
            if outcome == "idle":
                self._watcher.wait(min(_WAIT_SECONDS, self._settings.poll_seconds))
        return outcome == "done"

    def turn(self) -> Literal["worked", "idle", "done", "over"]:
        """One `step`. It is done once nothing is left; when following, once that holds after training has ended."""
        ending = not self._follow or self._pace.finishing.is_set()
        try:
            if self.step():
                return "worked"
        except Superseded:
            log.info("%s was deleted, or its config or its results were changed; starting over.", self._run.root)
            return "over"
        if ending:
            self._watcher.refresh(rescan=True)
        if not ending or (self._watcher.backlog and not self._ledger.writer.is_overflowing):
            return "idle"
        self._pace.run(functools.partial(self._reporter.finish, self.summary()))
        return "done"

    def step(self) -> bool:
        """Do the most urgent work, until nothing is under way. False if there was none."""
        if not self._pace.run(self._take_work):
            return False
        try:
            with generators_restored(self._evaluator.device):
                while self._unfinished():
                    self._pace.run(self._play_on)
        finally:
            self._pace.is_urgent = False
            self._evaluator.batch.clear()
        return True

    def _take_work(self) -> bool:
        self._pace.alive()
        ledger, pulled = self._ledger, self._pull()
        if not pulled:
            self._reporter.idle()
        if self._at_rest and not pulled and not self._watcher.backlog and ledger.is_settled():
            self._status.announce("waiting")
            return False
        worked = self._plan_retests() or pulled
        if not (worked or self._watcher.backlog):
            worked = self._leaders.work(functools.partial(self._status.announce, "measuring"), self._has_news)
        self._settle()
        self._announce_work(worked)
        self._at_rest = not worked and not self._watcher.backlog
        return worked

    def _has_news(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _LOOK_SECONDS
        return self._watcher.has_ready()

    def _unfinished(self) -> list[Rollout]:
        """The most urgent first."""
        return self._scores.unfinished() + self._retests.unfinished()

    def _play_on(self) -> None:
        self._threads = self._pace.threads
        self._pace.is_urgent = self._scores.urgent is not None
        unfinished = self._unfinished()
        with playing(unfinished[:1]):
            self._evaluator.batch.advance(unfinished, self._threads, self._pace.pause, self._must_replan)
        self._check_current()
        for score in self._scores.take_finished():
            self._publisher.first_score(score)
            if score.is_newest:
                self._lag.scored(score.awaited_since, time.time())
        self._record_retests()
        if self._refills and self._unfinished():
            self._pull()
            if not self._scores.first:
                self._reporter.idle()
            self._plan_retests()
            self._announce_work(True)
        elif not self._scores.first and not self._ledger.race.next_retest():
            self._retests.plan([])
        self._settle()

    def _must_replan(self) -> bool:
        if time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _LOOK_SECONDS
        if self._pace.is_on_wrong_thread or self._pace.threads != self._threads:
            return True
        ready, written = self._refills and self._watcher.has_ready(), self._scores.unanswered_since()
        if written is not None:
            self._lag.waiting(written, time.time())
        return ready and self._has_room()

    @property
    def _width(self) -> int:
        return self._evaluator.simulators.width(self._pace.threads)

    def _has_room(self) -> bool:
        return not self._ledger.writer.is_overflowing and self._scores.has_room(self._width)

    def _pull(self) -> bool:
        """Take files while there is room. False if there was none to take."""
        self._check_current()
        pulled = False
        for _ in range(self._width):
            if not self._has_room():
                break
            fair = not self._evaluator.simulators.can_batch
            job = self._take_copy(only_the_best=True) or self._watcher.pull(fair, self._scores.choose)
            self._check_current()
            job = job or self._take_copy(only_the_best=False)
            if not job:
                break
            pulled = True
            if isinstance(job, Miss):
                for miss in (job, *self._watcher.take_misses()):  # or the newest would wait a look for each
                    self._publisher.miss(miss)
            else:
                self._queue(job)
        return pulled

    def _check_current(self) -> None:
        if not (self._is_current() and self._ledger.writer.is_intact()):
            raise Superseded

    def _take_copy(self, only_the_best: bool) -> Arrival[StagedWeights] | None:
        """A kept copy may be all that is left of a checkpoint. It has no path, since it is none of the run's files."""
        copy = self._ledger.next_copy(self._scores.weights(), only_the_best)
        if not copy:
            return None
        checkpoint, written = copy
        return Arrival("", Signature(0, round(written * 1e9), 0), checkpoint, self._evaluator.verify(checkpoint))

    def _queue(self, arrival: Arrival[StagedWeights]) -> None:
        weights = arrival.verified.digest
        if arrival.path:
            self._ledger.note_file(arrival.path, arrival.signature, weights, arrival.checkpoint)
        self._publisher.recall(weights)
        self._scores.add(arrival, self._width)

    def _plan_retests(self) -> bool:
        """Record those that are ready, and plan the next. False if the race asks for none."""
        recorded, width = self._record_retests(), self._width
        if len(self._scores.unfinished()) >= width or self._watcher.has_ready():
            return recorded  # first scores come first, and retests that have begun wait
        ahead = width if self._scores.first or width == 1 else 2 * width  # some of the likeliest are played already
        upcoming = self._ledger.race.upcoming(ahead) if not self._run.only and self._ledger.writer.flush() else []
        self._retests.plan(upcoming)
        return recorded or bool(upcoming)

    def _record_retests(self) -> bool:
        recorded = False
        while not self._scores.first and (retest := self._ledger.race.next_retest()):
            episodes = self._retests.take(retest)
            if not episodes:
                break
            self._publisher.retest(retest, episodes, self._retests.seed(retest))
            recorded = True
        return recorded

    def _fetch(self, weights: str) -> StagedWeights | None:
        checkpoint = self._ledger.fetch(weights)
        return self._evaluator.verify(checkpoint) if checkpoint else None

    def _settle(self) -> None:
        self._ledger.settle(self._scores.weights(), is_waiting=bool(self._watcher.backlog))
        self._publisher.best()

    def _announce_work(self, worked: bool) -> None:
        race, settings = self._ledger.race, self._settings
        retest = race.next_retest() if self._retests.unfinished() else None
        if self._scores.first:
            self._status.announce("scoring", self._scores.first.checkpoint.name)
        elif retest:
            racing = retest.purpose == "race"
            self._status.announce(
                "retesting" if racing else "confirming",
                retest.first["checkpoint"],
                done=race.spent() if racing else settings.retest_episodes,
                total=settings.retest_episodes + settings.confirm_episodes,
            )
        elif not worked:
            self._status.announce("waiting")

    def _backlog(self) -> int:
        return self._watcher.waiting + max(0, len(self._scores.weights()) - 1)

    def summary(self) -> ScorerSummary:
        return self._publisher.summary(self._pace.cost(), self._lag.lags)

    def close(self) -> None:
        self._status.announce("stopped")
        self._watcher.close()
