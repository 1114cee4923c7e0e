"""Hands each result to the ledger and then to the reporters, and sums up what a scorer has done."""

from __future__ import annotations

import functools
import logging
import time

from isaac_eval.robustness.diagnosis import CollapseWatch
from isaac_eval.rollout.scenarios import note_no_effect
from isaac_eval.rollout.statistics import Durations, Episodes
from isaac_eval.scoring.first_scores.queue import FirstScore
from isaac_eval.scoring.ledger import Ledger
from isaac_eval.scoring.publishing.result_lines import ResultLines
from isaac_eval.scoring.publishing.status import StatusUpdates
from isaac_eval.scoring.race import Retest
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import NOMINAL
from isaac_eval.store.best_record import BestRecord, ScorerSummary
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import Identity, Result, ScoreLine, is_first_score, is_nominal_score, named
from isaac_eval.store.watching.watcher import Miss

log = logging.getLogger(__name__)


class Publisher:
    """Turns what a scorer has played into results. A reporter hears of one only once the ledger has it."""

    def __init__(
        self, run: RunFolder, ledger: Ledger, reporter: Reporter, lines: ResultLines, status: StatusUpdates
    ) -> None:
        self._run = run
        self._ledger = ledger
        self._reporter = reporter
        self._lines = lines
        self._status = status
        self._counts = {"ok": 0, "rejected": 0, "skipped": 0}
        self._any_scored = not run.only and ledger.scored > 0
        self._best: BestRecord | None = None
        self._only_score: ScoreLine | None = None  # the nominal one, if the job is one file

    @functools.cached_property
    def _collapses(self) -> CollapseWatch:
        """Not built at the start, which would read a long record twice."""
        return CollapseWatch(() if self._run.only else self._ledger.results())

    def first_score(self, score: FirstScore) -> None:
        """Records a finished first score, after keeping a copy of its checkpoint."""
        rollout, ledger = score.rollout, self._ledger
        assert rollout.result
        played = self._lines.played(score.identity, rollout.result, rollout.scenario, rollout.seed, score.checkpoint)
        if nominal := ledger.nominal(score.weights):
            note_no_effect(rollout.scenario, played, nominal.mean, nominal.high)
        if score.check:
            score.check.annotate(played)
            self._collapses.annotate(played)
        ledger.race.readmit(score.weights)  # it may have been trimmed between two of its scenarios
        ledger.copies.keep(score.weights, score.checkpoint, score.recorder.replays() if score.recorder else None)
        score.release()
        played["cost"]["lag_seconds"] = round(max(0.0, time.time() - score.written), 3)
        self._any_scored = True
        self._publish({"kind": "score", "status": "ok", **played, **self._lines.stamp()})

    def retest(self, retest: Retest, episodes: Episodes, seed: int) -> None:
        """Records the episodes that the race asked for."""
        identity: Identity = {**named(retest.first), "written": retest.first["written"]}
        played = self._lines.played(identity, episodes, retest.first["scenario"], seed)
        self._publish({"kind": "retest", "status": "ok", "purpose": retest.purpose, **played, **self._lines.stamp()})

    def miss(self, miss: Miss) -> None:
        """Records that a file gets no score."""
        self._publish(self._lines.missed(miss))

    def recall(self, weights: str) -> None:
        """Takes note of the scores that a file's weights have already. If the job is that one file, it shows them."""
        if self._run.only:
            for earlier in self._ledger.results():
                if is_first_score(earlier) and earlier["weights"] == weights:
                    log.info("These weights already have a score under these settings:")
                    self._reporter.recalled(earlier)
                    self._note_score(earlier)
        self._any_scored = self._any_scored or not self._ledger.missing(weights)

    def best(self) -> None:
        """Tells the reporters of the best, if it has changed."""
        best = self._ledger.best
        if self._ledger.owns_folder and best and best != self._best:
            self._best = best
            self._reporter.best(best)

    def _publish(self, result: Result) -> None:
        self._ledger.add(result)
        if result["kind"] == "score" and result.get("scenario", NOMINAL) == NOMINAL:
            self._counts[result["status"]] += 1
        self._note_score(result)
        self._reporter.result(result)
        self._status.recount()

    def _note_score(self, result: Result) -> None:
        if self._run.only and is_nominal_score(result):
            self._only_score = result

    def summary(self, cost: dict[str, float], lags: Durations) -> ScorerSummary:
        """What the scorer has achieved so far."""
        ledger = self._ledger
        best = None if self._run.only else ledger.best
        return {
            "succeeded": self._any_scored and ledger.writer.flush(),
            "complete": ledger.is_settled(),
            "new": self._counts,
            "scored": ledger.scored,
            "best": best,
            "transfer": "" if best else ledger.transfer_note(),
            "not_working": ledger.not_working_note(self._only_score) if self._only_score else "",
            "out": str(self._run.out.root),
            "suffix": self._run.out.suffix,
            "cost": cost,
            "lag_seconds": lags.describe(),
        }
