"""The first scores that are under way or wait for a slot. The newest checkpoint goes first."""

from __future__ import annotations

import time
from typing import Iterator, Sequence

from isaac_eval.policy.policy import StagedWeights
from isaac_eval.robustness.diagnosis import ObservationCheck
from isaac_eval.rollout.evaluator import Evaluator
from isaac_eval.rollout.loop import Rollout, RolloutObserver
from isaac_eval.rollout.recorder import Recorder
from isaac_eval.scoring.first_scores.order import BacklogOrder, place_of
from isaac_eval.scoring.ledger import Ledger
from isaac_eval.settings import NOMINAL, EvalSettings
from isaac_eval.store.records import Identity
from isaac_eval.store.watching.recency import Age
from isaac_eval.store.watching.watcher import Arrival, ReadyFile, Watcher

_YIELDING_SHARE = 0.1  # of eval.target_lag
_LASTING_SHARE = 0.2  # of eval.target_lag: a file that stays may be this much older than one that it goes ahead of
_HELD_BACK = 3  # checkpoints in memory besides those that play


class FirstScore:
    """A checkpoint's first score under one scenario, from its arrival until it is recorded.

    `is_newest`: it is the nominal score of a checkpoint that was the newest when it arrived.
    """

    def __init__(
        self,
        arrival: Arrival[StagedWeights],
        scenario: str,
        is_newest: bool,
        evaluator: Evaluator,
        settings: EvalSettings,
    ) -> None:
        self.checkpoint = checkpoint = arrival.checkpoint
        self.weights = arrival.verified.digest
        self.written = arrival.signature.modified_ns / 1e9
        self.identity: Identity = {
            "checkpoint": checkpoint.name,
            "weights": self.weights,
            "epoch": checkpoint.epoch,
            "frame": checkpoint.frame,
            "written": self.written,
        }
        self.is_newest = is_newest
        self.awaited_since = self.written  # or when the newest before it was written, if it went ahead of that
        # A newer checkpoint may go ahead of it until then, since little is lost.
        self.yields_until = time.monotonic() + _YIELDING_SHARE * settings.target_lag
        self.recorder: Recorder | None = None
        self.check: ObservationCheck | None = None
        self.rollout = Rollout(arrival.verified, settings.episodes, settings.seed, scenario)
        if scenario == NOMINAL:  # a scenario differs from training on purpose
            self.rollout.make_observers = lambda: self._make_observers(evaluator)

    def _make_observers(self, evaluator: Evaluator) -> list[RolloutObserver]:
        self.recorder, self.check = evaluator.recorder(), ObservationCheck(self.checkpoint, evaluator.stepper())
        return [self.recorder, self.check] if self.recorder else [self.check]

    def release(self) -> None:
        """Frees the file and the poses now. It and its rollout refer to each other, and would wait for a collection."""
        self.rollout.make_observers = tuple


class ScoreQueue:
    """The first scores in the order in which they play. `width` is always how many rollouts can play at once."""

    def __init__(
        self,
        evaluator: Evaluator,
        ledger: Ledger,
        watcher: Watcher[StagedWeights],
        settings: EvalSettings,
        follow: bool,
    ) -> None:
        self._evaluator = evaluator
        self._ledger = ledger
        self._watcher = watcher
        self._settings = settings
        self._follow = follow
        self._scores: list[FirstScore] = []
        scored = ((score.weights, place_of(score.frame, score.epoch)) for score in ledger.finished_scores())
        # A follower's order depends on when files appear, and a GPU's scores do not repeat, so neither waits for one.
        self._order = BacklogOrder(scored, ledger.standings.figures, not follow and evaluator.device == "cpu")

    @property
    def first(self) -> FirstScore | None:
        return self._scores[0] if self._scores else None

    @property
    def urgent(self) -> FirstScore | None:
        return self.first if self.first and self.first.is_newest else None

    def weights(self) -> set[str]:
        return {score.weights for score in self._scores}

    def unfinished(self) -> list[Rollout]:
        return [score.rollout for score in self._scores if not score.rollout.result]

    def take_finished(self) -> Iterator[FirstScore]:
        """Removes the finished scores in the queue's order, so that the record is the same in any batch."""
        while self._scores and self._scores[0].rollout.result:
            yield self._scores.pop(0)

    def has_room(self, width: int) -> bool:
        """Whether the next file can be taken. The newest may go ahead of a score that is under way."""
        under_way = len(self.weights())
        if not self._order.can_choose(under_way):
            return False
        spare = width + _HELD_BACK - under_way
        if spare <= 0 or len(self.unfinished()) < width:
            return spare > 0
        if not self._evaluator.simulators.can_batch or self._newer_waiting() is None:
            return False
        if not self.urgent:
            return True
        files = self._watcher.ready()
        return (
            time.monotonic() < self.urgent.yields_until and spare > 1 and not files[self._freshest(files)].is_fleeting
        )

    def choose(self, files: Sequence[ReadyFile]) -> int:
        """The index of the next of these files: the freshest, unless a newer checkpoint has had its turn."""
        age = self._watcher.age(files[-1])
        return self._freshest(files) if all(age >= other for other in self._known_ages()) else self._order.choose(files)

    def _freshest(self, files: Sequence[ReadyFile]) -> int:
        """The index of the newest file, or of one nearly as new if the newest is likely to be overwritten.

        Every file that stays must be scored. Versions that go ahead of it only put that off until the user waits.
        """
        last = len(files) - 1
        lasting = next((index for index in range(last, -1, -1) if not files[index].is_fleeting), last)
        is_recent = files[last].written - files[lasting].written <= _LASTING_SHARE * self._settings.target_lag
        return lasting if is_recent and self._is_newer(self._watcher.age(files[lasting])) else last

    def add(self, arrival: Arrival[StagedWeights], width: int) -> None:
        """Queues a checkpoint for each scenario in which it has no score."""
        checkpoint, weights = arrival.checkpoint, arrival.verified.digest
        if any(score.weights == weights for score in self._scores):
            return
        age = self._watcher.recency.key(arrival.signature.modified_ns / 1e9, checkpoint.frame, checkpoint.epoch)
        is_newest = self._is_newer(age)
        self._order.add(weights, place_of(checkpoint.frame, checkpoint.epoch))
        for scenario in self._ledger.missing(weights):
            score = FirstScore(arrival, scenario, is_newest and scenario == NOMINAL, self._evaluator, self._settings)
            if score.is_newest and self.urgent and len(self.unfinished()) >= width:
                score.awaited_since = self.urgent.awaited_since
                self.urgent.is_newest = False
                score.yields_until = 0.0  # or a trainer that saves often would keep every score from ending
            self._scores.sort(key=lambda other: not other.is_newest)
            place = sum(other.is_newest for other in self._scores) if score.is_newest else len(self._scores)
            self._scores.insert(place, score)

    def unanswered_since(self) -> float | None:
        """When a checkpoint was written that is newer than any with a score, if there is one."""
        return self.urgent.awaited_since if self.urgent else self._newer_waiting()

    def _newer_waiting(self) -> float | None:
        files = self._watcher.ready()
        return files[-1].written if files and self._is_newer(self._watcher.age(files[-1])) else None

    def _is_newer(self, age: Age) -> bool:
        """Than every checkpoint that has a score, or is about to."""
        return self._follow and all(age > other for other in self._known_ages())

    def _known_ages(self) -> Iterator[Age]:
        """Of the newest checkpoint that has a score, and of those that are about to have one."""
        newest = self._ledger.newest
        known = [*(score.identity for score in self._scores), *([newest] if newest else [])]
        return (self._watcher.recency.key(each["written"], each["frame"], each["epoch"]) for each in known)
