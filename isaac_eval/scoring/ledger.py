"""What is known about a run under one set of settings, on disk and in memory alike.

Writes go in an order that a kill cannot harm: the kept copy, the line of results.jsonl, then best.pth and best.json.
Whatever comes after the line is derived from it, and is made again at the next start.
"""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.run_folder.checkpoint import Checkpoint, read_checkpoint
from isaac_eval.run_folder.files import read_json, remove_drafts
from isaac_eval.run_folder.kept import Kept
from isaac_eval.run_folder.layout import RunFolder
from isaac_eval.run_folder.replays import save_replays
from isaac_eval.run_folder.results import Record, Result, is_first_score, measured_under, read_results
from isaac_eval.run_folder.seen import SeenFiles, Signature
from isaac_eval.run_folder.watcher import Recency
from isaac_eval.scene import Replays
from isaac_eval.scoring.race import Race
from isaac_eval.settings import NOMINAL, EvalSettings, Scenario
from isaac_eval.trees import fingerprint

log = logging.getLogger(__name__)


class Ledger:
    """Only the holder of the folder's lock may make one. `identify` gives a checkpoint's weights, or raises."""

    def __init__(
        self,
        run: RunFolder,
        settings: EvalSettings,
        settings_id: str,
        scenarios: Mapping[str, Scenario],
        identify: Callable[[Checkpoint], str],
    ) -> None:
        self.settings_id = settings_id
        self.scenarios = {name: scenario.changes() for name, scenario in scenarios.items()}
        self.kept = Kept(run.out, settings_id)
        self.race = Race(settings, scenarios)
        self.seen = SeenFiles(run.out.seen, run.root)
        self.newest: Result | None = None
        self.best: dict[str, Any] | None = None
        self._run = run
        self._limits = settings.limits
        self._identify = identify
        self._record = Record(run.out)
        self._recency = Recency(run)
        self._scored: dict[str, set[str]] = {name: set() for name in scenarios}
        self._rejections: set[tuple[Any, ...]] = set()
        self._complained = False

        remove_drafts(run.out.root)
        for result in self.results():
            self._take_in(result)
        standing = read_json(run.out.best_record).get("settings_id", settings_id)
        # One file scored under other settings is no reason to give up the best, and the curves, of many.
        self.owns_folder = standing == settings_id or not run.only
        if standing != settings_id and self.owns_folder:
            log.info(
                "These settings are new here, so best.pth starts afresh. The earlier one stays in kept/%s.", standing
            )
        available = self.kept.weights() | self.seen.locate(self.race.weights()).keys()
        self.race.trim(available | {read_json(run.out.best_record).get("weights", "")})
        self.settle()

    def results(self) -> Iterator[Result]:
        return measured_under(read_results(self._run.out), self.settings_id, self.scenarios)

    @property
    def scored(self) -> int:
        return len(self._scored[NOMINAL])

    def tally(self) -> str:
        """Changes whenever the first scores do."""
        counts = {name: len(scored) for name, scored in self._scored.items()}
        return fingerprint(
            {"settings": self.settings_id, "scenarios": self.scenarios, "counts": counts, "all": self.is_written()}
        )

    def missing(self, weights: str) -> list[str]:
        """The scenarios that these weights have no score in."""
        return [name for name, scored in self._scored.items() if weights not in scored]

    def finished_files(self) -> dict[str, Signature]:
        return {
            path: signature for path, (signature, weights) in self.seen.entries.items() if not self.missing(weights)
        }

    def add(self, result: Result) -> None:
        """Record a line, unless it is a rejection that is already there."""
        if result["status"] != "rejected" or _rejection(result) not in self._rejections:
            self._record.append(result)
            self._take_in(result)

    def _take_in(self, result: Result) -> None:
        if result["status"] == "rejected":
            self._rejections.add(_rejection(result))
        if result["status"] == "ok":
            self.race.add(result)
        if is_first_score(result):
            self._scored[result["scenario"]].add(result["weights"])
            if result["scenario"] == NOMINAL and (not self.newest or self._age(result) >= self._age(self.newest)):
                self.newest = result

    def _age(self, result: Result) -> tuple[Any, ...]:
        return self._recency.key(result["written"], result["frame"], result["epoch"])

    def keep(self, weights: str, checkpoint: Checkpoint, replays: Replays | None = None) -> None:
        self._recency.refresh()
        try:
            self.kept.add(weights, checkpoint.content)
            if replays:
                save_replays(self.kept.replays(weights), replays)
        except OSError as error:
            self._complain(error)

    def fetch(self, weights: str) -> Checkpoint | None:
        """A verified copy of a contender. If none is left anywhere, it leaves the race."""
        copy = self.kept.checkpoint(weights)
        checkpoint = self._read_if_holds(copy, weights)
        if checkpoint:
            return checkpoint
        copy.unlink(missing_ok=True)
        for path in (self._run.out.best_checkpoint, *self.seen.locate({weights}).values()):
            checkpoint = self._read_if_holds(path, weights)
            if checkpoint:
                self.keep(weights, checkpoint)
                return checkpoint
        self.race.trim(self.race.weights() - {weights})
        return None

    def _read_if_holds(self, path: Path, weights: str) -> Checkpoint | None:
        with contextlib.suppress(InvalidCheckpoint, OSError):
            checkpoint = read_checkpoint(path, self._limits)
            return checkpoint if self._identify(checkpoint) == weights else None
        return None

    def is_written(self) -> bool:
        return self._record.flush()

    @property
    def is_overflowing(self) -> bool:
        return self._record.is_overflowing and not self._record.flush()

    def settle(self) -> None:
        """Bring best.pth, best.json and kept/ in line with the results."""
        self.race.trim()
        if not self._record.flush():
            return
        best = self.race.best()
        while best and best["weights"] != (self.best or {}).get("weights") and not self.fetch(best["weights"]):
            best = self.race.best()
        if best and best != self.best:
            try:
                if self.owns_folder:
                    self.kept.publish_best(best)
                self.best = best
            except OSError as error:
                self._complain(error)
        needed = self.race.weights() | {line["weights"] for line in (self.newest, self.best) if line}
        self.kept.retain(needed)

    def _complain(self, error: OSError) -> None:
        if not self._complained:
            log.error(
                "Cannot write to %s: %s. Scoring goes on, and best.pth catches up once there is room.",
                self._run.out.root,
                error.strerror,
            )
        self._complained = True


def _rejection(result: Result) -> tuple[Any, ...]:
    return result["checkpoint"], result["reason"], result.get("written"), result.get("bytes")
