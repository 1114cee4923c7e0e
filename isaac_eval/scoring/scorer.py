"""Decides what to play next: the newest waiting checkpoint, then older ones, then retests."""

from __future__ import annotations

import functools
import hashlib
import logging
import time
from typing import Any, Callable, Mapping

from isaac_eval.policy.policy import StagedWeights
from isaac_eval.reporting.protocol import Reporter
from isaac_eval.run_folder.layout import RunFolder
from isaac_eval.run_folder.presence import this_process
from isaac_eval.run_folder.results import Result, is_first_score
from isaac_eval.run_folder.watcher import Arrival, Miss, Watcher
from isaac_eval.scoring.diagnosis import CollapseWatch, ObservationCheck
from isaac_eval.scoring.evaluator import Evaluator
from isaac_eval.scoring.ledger import Ledger
from isaac_eval.scoring.pacing import Pace
from isaac_eval.scoring.race import Retest
from isaac_eval.scoring.rollout import Witness
from isaac_eval.scoring.statistics import Durations, figures
from isaac_eval.settings import NOMINAL, EvalSettings

log = logging.getLogger(__name__)

_WAIT_SECONDS = 0.5


class Superseded(Exception):
    """The output folder is gone, or the run's config is no longer the one that this scorer was built for."""


class _Preempted(Exception):
    pass


class Scorer:
    """`measured` says under what the scores are measured. `is_current` turns False when that no longer holds."""

    def __init__(
        self,
        run: RunFolder,
        settings: EvalSettings,
        measured: Mapping[str, Any],
        evaluator: Evaluator,
        ledger: Ledger,
        reporter: Reporter,
        pace: Pace,
        follow: bool,
        is_current: Callable[[], bool],
    ) -> None:
        self._run = run
        self._settings = settings
        self._measured = measured
        self._evaluator = evaluator
        self._ledger = ledger
        self._reporter = reporter
        self._pace = pace
        self._follow = follow
        self._is_current = is_current
        done = {} if run.only else ledger.finished_files()
        self._watcher = Watcher(run, settings, evaluator.verify, follow, done, pace.alive)
        self._counts = {"ok": 0, "rejected": 0, "skipped": 0}
        self._lags, self._started = Durations(), this_process()["started"]
        self._any_scored = not run.only and ledger.scored > 0
        self._at_rest = False  # the last step found no work, so the race has not moved
        self._status: dict[str, Any] = {}
        self._best: dict[str, Any] | None = None

    @functools.cached_property
    def _collapses(self) -> CollapseWatch:
        """Not built at the start, which would read a long record twice."""
        return CollapseWatch(() if self._run.only else self._ledger.results())

    def run(self) -> None:
        """Until nothing is left; when following, until that holds after training has ended."""
        while True:
            ending = not self._follow or self._pace.finishing.is_set()
            if self.step():
                continue
            if ending and self.is_drained():
                return
            self._watcher.wait(min(_WAIT_SECONDS, self._settings.poll_seconds))

    def is_drained(self) -> bool:
        """After a `step` that found no work: whether waiting would bring none either, short of a new file."""
        self._watcher.refresh(rescan=True)
        return not self._watcher.backlog or self._ledger.is_overflowing

    def step(self) -> bool:
        """Do the most urgent piece of work. False if there was none."""
        self._pace.alive()
        ledger = self._ledger
        job = None if ledger.is_overflowing else self._watcher.pull()
        if not self._is_current():
            raise Superseded
        if self._at_rest and not job:
            self._reporter.idle()
            self._announce("waiting")
            return False
        retest = None if job or self._run.only or not ledger.is_written() else ledger.race.next_retest()
        if isinstance(job, Miss):
            self._note(job)
        elif job:
            self._score(job)
        else:
            self._reporter.idle()
            if retest:
                self._retest(retest)
            else:
                self._announce("waiting")
        if job or retest or ledger.best != ledger.race.best():
            ledger.settle()
        if ledger.owns_folder and ledger.best and ledger.best != self._best:
            self._best = ledger.best
            self._reporter.best(ledger.best)
        self._at_rest = not (job or retest) and ledger.is_written() and ledger.best == ledger.race.best()
        return bool(job or retest)

    def _note(self, miss: Miss) -> None:
        result: Result = {"kind": "score", "status": miss.status, "checkpoint": miss.name, "reason": miss.reason}
        if miss.signature:
            result.update(written=miss.signature.modified_ns / 1e9, bytes=miss.signature.size)
        self._publish(result)

    def _score(self, arrival: Arrival[StagedWeights]) -> None:
        checkpoint, weights, ledger = arrival.checkpoint, arrival.verified, self._ledger
        written = arrival.signature.modified_ns / 1e9
        identity = {
            "checkpoint": checkpoint.name,
            "weights": weights.digest,
            "epoch": checkpoint.epoch,
            "frame": checkpoint.frame,
            "written": written,
        }
        ledger.note_file(arrival.path, arrival.signature, weights.digest, checkpoint)
        if self._run.only:
            for earlier in ledger.results():
                if is_first_score(earlier) and earlier["weights"] == weights.digest:
                    log.info("These weights already have a score under these settings:")
                    self._reporter.recalled(earlier)
        for scenario in ledger.missing(weights.digest):
            self._announce("scoring", checkpoint=checkpoint.name)
            recorder = self._evaluator.recorder() if scenario == NOMINAL else None
            # A scenario differs from training on purpose.
            check = ObservationCheck(checkpoint, self._evaluator.stepper()) if scenario == NOMINAL else None
            witnesses: list[Witness] = [witness for witness in (recorder, check) if witness]
            played = self._play(weights, scenario, self._settings.episodes, self._settings.seed, witnesses)
            if check:
                check.annotate(played)
                self._collapses.annotate({**identity, **played})
            ledger.keep(weights.digest, checkpoint, recorder.replays() if recorder else None)
            played["cost"]["lag_seconds"] = lag = round(max(0.0, time.time() - written), 3)
            if self._follow and scenario == NOMINAL and written >= self._started:  # an older file's lag is only its age
                self._lags.add(lag)
            self._publish({"kind": "score", "status": "ok", **identity, **played})
        self._any_scored = True

    def _retest(self, retest: Retest) -> None:
        first, settings = retest.first, self._settings
        checkpoint = self._ledger.fetch(first["weights"])
        if not checkpoint:
            return
        racing = retest.purpose == "race"
        spent = self._ledger.race.spent() if racing else settings.retest_episodes
        total = settings.retest_episodes + settings.confirm_episodes
        self._announce("retesting" if racing else "confirming", checkpoint=first["checkpoint"], done=spent, total=total)
        origin = (settings.seed, first["weights"], first["scenario"], retest.purpose, retest.played)
        seed = int.from_bytes(hashlib.sha256(repr(origin).encode()).digest()[:4], "big") >> 2
        try:
            weights = self._evaluator.verify(checkpoint)
            played = self._play(weights, first["scenario"], retest.episodes, seed, [], preemptible=not racing)
        except _Preempted:
            return  # it is played again later from the same seed, so giving way favours no outcome
        identity = {key: first[key] for key in ("checkpoint", "weights", "epoch", "frame", "written")}
        self._publish({"kind": "retest", "status": "ok", "purpose": retest.purpose, **identity, **played})

    def _play(
        self,
        weights: StagedWeights,
        scenario: str,
        episodes: int,
        seed: int,
        witnesses: list[Witness],
        preemptible: bool = False,
    ) -> dict[str, Any]:
        def pause() -> None:
            self._pace.pause()
            if preemptible and self._follow and self._watcher.has_ready():
                raise _Preempted

        self._pace.start_burst()
        played = self._evaluator.play(weights, episodes, seed, scenario, witnesses, pause)
        if not self._is_current():
            raise Superseded
        spec = self._evaluator.stepper(scenario).env.spec
        return {
            "scenario": scenario,
            **figures(played),
            "settings": {
                **self._measured,
                "num_envs": spec.num_envs,
                "num_agents": spec.num_agents,
                "device": spec.device,
            },
            "scenario_settings": self._ledger.scenarios[scenario],
            "episode_seed": seed,
            "cost": self._pace.cost(),
        }

    def _publish(self, result: Result) -> None:
        result.update(settings_id=self._ledger.settings_id, time=round(time.time(), 3))
        self._ledger.add(result)
        if result["kind"] == "score" and result.get("scenario", NOMINAL) == NOMINAL:
            self._counts[result["status"]] += 1
        self._reporter.result(result)
        self._announce(self._status.get("state", "waiting"), self._status.get("checkpoint", ""))

    def _announce(self, state: str, checkpoint: str = "", **progress: int) -> None:
        newest = self._ledger.newest
        status = {
            "state": state,
            "checkpoint": checkpoint,
            "backlog": self._watcher.backlog,
            "scored": self._ledger.scored,
            "newest": newest and {key: newest[key] for key in ("checkpoint", "weights", "epoch", "frame", "return")},
            "settings_id": self._ledger.settings_id,
            **progress,
        }
        if status != self._status:
            self._status = status
            self._reporter.status(status)

    def summary(self) -> dict[str, Any]:
        ledger = self._ledger
        return {
            "succeeded": self._any_scored and ledger.is_written(),
            "new": self._counts,
            "scored": ledger.scored,
            "best": None if self._run.only else ledger.best,
            "out": str(self._run.out.root),
            "cost": self._pace.cost(),
            "lag_seconds": self._lags.describe(),
        }

    def close(self) -> None:
        self._announce("stopped")
        self._watcher.close()
