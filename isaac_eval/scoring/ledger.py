"""What is known about a run under one set of settings, on disk and in memory alike.

Writes go in an order that a kill cannot harm: the kept copy, the line of results.jsonl, then best.pth and best.json.
Whatever comes after the line is derived from it, and is made again at the next start. best.json says that work is owed
before that work begins, so that it is true whenever the scorer dies.
"""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING, Callable, Collection, Iterator, Mapping

from isaac_eval.formats.checkpoint import Checkpoint
from isaac_eval.results.best_keeper import BestKeeper, change_of_terms, refuse_foreign_best
from isaac_eval.results.copies import Copies
from isaac_eval.results.kept import Kept
from isaac_eval.results.reader import RunResults
from isaac_eval.results.series import Conditions, with_scenarios
from isaac_eval.results.writer import ResultsWriter
from isaac_eval.scoring.race import Race
from isaac_eval.scoring.standings import Standings
from isaac_eval.settings import NOMINAL, EvalSettings, Scenario
from isaac_eval.store.best_record import BestRecord, Leader, Provenance
from isaac_eval.store.files import remove_drafts
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.records import Result, ScoreLine, is_nominal_score
from isaac_eval.store.same_run import SameRunCheck
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.store.seen import SeenFiles, Signature
from isaac_eval.store.watching.unscored import file_version
from isaac_eval.store.working import why_not_working
from isaac_eval.task_spec import TaskSpec
from isaac_eval.trees import fingerprint

if TYPE_CHECKING:
    from isaac_eval.scoring.recheck import Recheck

log = logging.getLogger(__name__)


class Ledger:
    """The scorer's record of a run: its results, its race and its best.

    Only the holder of the folder's lock may make one. `identify` gives a checkpoint's weights, or raises.
    """

    def __init__(
        self,
        run: RunFolder,
        settings: EvalSettings,
        settings_id: str,
        scenarios: Mapping[str, Scenario],
        identify: Callable[[Checkpoint], str],
        provenance: Provenance | None = None,
        recheck: Recheck | None = None,
    ) -> None:
        out = run.out
        refuse_foreign_best(out)
        remove_drafts(out.root)
        self.settings_id = settings_id
        self.scenarios = {name: scenario.changes() for name, scenario in scenarios.items()}
        self.kept = Kept(out, settings_id)
        self.seen = SeenFiles(out.seen, run.root)
        self.copies = Copies(run, self.kept, self.seen, settings.limits, identify)
        self.writer = ResultsWriter(out)
        self._run = run
        self._settings = settings
        self._same_run = SameRunCheck(run, self.seen, settings.limits, self.copies.weights_in)
        self._results = results = RunResults(out)
        self._incumbents: set[str] = set()  # the best so far, while it lacks the scores that rank
        self._stressed: set[str] = set()  # those that play the scenarios, under eval.stress_top
        self.needs_idle = False  # whether what doing nothing earns has to be played
        asked = Conditions(settings_id, self.scenarios)
        self.standings = Standings(out, settings, asked, results, self.writer, self.copies, recheck)
        self.conditions = self.standings.conditions
        if not run.only:
            self._same_run.check(results.furthest, results.ever_scored)

        found, self._earlier_scenarios = results.best, results.under(settings_id).scenarios
        change = change_of_terms(found, self.conditions, settings.rank_by, self.standings.rule) if found else ""
        redefines = any(self._earlier_scenarios.get(name, own) != own for name, own in self.scenarios.items())
        # One file scored otherwise is no reason to give up the best, and the curves, of many.
        self.owns_folder = not (run.only and found and (change or redefines))
        self._keeper = BestKeeper(out, self.kept, self.copies, results, self.owns_folder)
        is_lent = found and found["settings_id"] == settings_id and not self.owns_folder
        self._lent = self.kept.weights() if is_lent else None  # the copies, where they are those of another race
        self._found = None if change else found
        self._provenance = provenance or {}
        if run.only and self._found and "scored_with" in self._found:  # the command for the whole run stays
            self._provenance = {**self._provenance, "scored_with": self._found["scored_with"]}
        if self.owns_folder:
            is_measured = bool(found and NOMINAL not in self.missing(found["weights"]))
            self._incumbents = self._keeper.take_over(change, is_measured)
            self._keeper.standing = self._found if self._found and not self._is_blocked() else None
        self._unscored = dict.fromkeys(filter(self.missing, [*sorted(self._incumbents), *Kept.everywhere(out)]))
        self._trim_to_available()
        was_incomplete = not run.only and bool(found and "incomplete" in found["caveats"])
        self.settle(is_waiting=was_incomplete or results.has_unscored(self.conditions))

    @property
    def race(self) -> Race:
        return self.standings.race

    def _trim_to_available(self) -> None:
        self.race.trim(self.copies.available(self.race.weights()) | self._incumbents)

    def results(self) -> Iterator[Result]:
        return self._results.lines(self.conditions)

    def curves(self) -> Iterator[Result]:
        """The results, and those of scenarios that were asked for only earlier."""
        return self._results.lines(self.conditions._replace(scenarios=self._shown_scenarios()))

    def _shown_scenarios(self) -> dict[str, dict[str, object]]:
        return {**self._earlier_scenarios, **self.scenarios}

    @property
    def best(self) -> BestRecord | None:
        return self._keeper.best

    @property
    def newest(self) -> ScoreLine | None:
        return self._results.newest(self.conditions)

    @property
    def scored(self) -> int:
        return len(self._results.scores(self.conditions))

    @property
    def lacks_idle(self) -> bool:
        return self.needs_idle and self.scored > 0 and not self.standings.idle

    def not_working_note(self, score: ScoreLine) -> str:
        return why_not_working(score, TaskSpec.of(score), self.standings.idle, self._settings.rank_by)

    def transfer_note(self) -> str:
        return self._results.transfer_note(self.conditions)

    def tally(self) -> str:
        """Changes whenever the first scores do."""
        counts = {name: len(self._results.scores(self.conditions, name)) for name in self.scenarios}
        return fingerprint({**self.conditions._asdict(), "counts": counts, "all": self.writer.flush()})

    def nominal(self, weights: str) -> ScorePoint | None:
        return self._results.scores(self.conditions).get(weights)

    def missing(self, weights: str) -> list[str]:
        """The scenarios that these weights are due, and have no score in."""
        is_due_all = not self._settings.stress_top or self._run.only or weights in self._stressed | self._incumbents
        return self._lacking(weights, self.scenarios if is_due_all else [NOMINAL])

    def _lacking(self, weights: str, scenarios: Collection[str]) -> list[str]:
        return [name for name in scenarios if weights not in self._results.scores(self.conditions, name)]

    def _unstressed_leaders(self) -> list[str]:
        leading = self.race.leading(self._settings.stress_top) if self._settings.stress_top else []
        weights = (each.firsts[NOMINAL]["weights"] for each in leading)
        return [each for each in weights if each not in self._stressed and self._lacking(each, self.scenarios)]

    def stress_leaders(self) -> bool:
        """Make the leading checkpoints due their scenarios. False if they all are already."""
        new = self._unstressed_leaders()
        self._stressed.update(new)
        self._unscored.update(dict.fromkeys(new))
        return bool(new)

    def finished_scores(self) -> list[ScorePoint]:
        """The nominal scores of the checkpoints that lack none, in the order in which they were recorded."""
        return [score for weights, score in self._results.scores(self.conditions).items() if not self.missing(weights)]

    def finished_files(self) -> dict[str, Signature]:
        return {
            path: signature for path, (signature, weights) in self.seen.entries.items() if not self.missing(weights)
        }

    def add(self, result: Result) -> None:
        """Record a line, unless it is a rejection that is already there."""
        if is_nominal_score(result):
            result["assumptions"] = self._provenance.get("assumptions", [])
        rejections = self._results.rejections(self.conditions)
        if result["status"] != "rejected" or rejections.get(file_version(result)) != result["reason"]:
            self.writer.append(result)
            self._results.add(result)
            if self.standings.add(result):
                self._trim_to_available()
            self.race.check_metric()

    def note_file(self, path: str, signature: Signature, weights: str, checkpoint: Checkpoint) -> None:
        """A file was read. In a run that was copied, this may be the first news that a contender still exists."""
        if not self._run.only or weights not in self._results.ever_scored():
            self._same_run.check(self._results.furthest, self._results.ever_scored)
        self.seen.add(path, signature, weights)
        if self.race.readmit(weights):
            self.copies.keep(weights, checkpoint)

    def next_copy(self, queued: Collection[str], only_the_best: bool) -> tuple[Checkpoint, float] | None:
        """A kept copy that lacks a score, with the name and the time of the file that it was made from."""
        if self._run.only:
            return None
        for weights in [each for each in self._unscored if each in self._incumbents or not only_the_best]:
            del self._unscored[weights]
            if weights in queued or not self.missing(weights):
                continue
            checkpoint = self.copies.find(weights)
            if checkpoint:
                name, written = self._origin(weights) or (checkpoint.name, 0.0)
                # Some trainers tell the epoch only by the name.
                return self._run.format.parse(name, checkpoint.content, self._settings.limits), written
            self.copies.spared.add(weights)
            if weights in self._incumbents:
                self._incumbents.remove(weights)
                log.warning("The best so far cannot be loaded under these settings. Its copy stays in kept/.")
        return None

    def _origin(self, weights: str) -> tuple[str, float] | None:
        score, found = self._results.ever_scored().get(weights), self._results.best
        if score:
            return score.checkpoint, score.written
        files = [
            (os.path.basename(path), at.modified_ns / 1e9)
            for path, (at, held) in self.seen.entries.items()
            if held == weights
        ]
        if found and found["weights"] == weights:
            return found["checkpoint"], dict(files).get(found["checkpoint"], 0.0)
        return files[0] if files else None

    def find(self, weights: str) -> Checkpoint | None:
        return self.copies.find(weights)

    def fetch(self, weights: str) -> Checkpoint | None:
        """The weights of a contender. If no copy is left anywhere, it leaves the race."""
        checkpoint = self.copies.fetch(weights)
        if not checkpoint:
            self.race.trim(self.race.weights() - {weights})
        return checkpoint

    def _is_blocked(self) -> bool:
        """Nothing takes the place of the best before that has been measured under the same settings."""
        return any(self.race.scenarios.intersection(self.missing(weights)) for weights in self._incumbents)

    def _leader(self) -> Leader | None:
        leader = self.standings.leader()
        while leader and not self._keeper.holds(leader["weights"]) and not self.fetch(leader["weights"]):
            leader = self.standings.leader()
        if not leader:
            return None
        # The run remembers its scenarios, so one that is missing was removed. A scorer of one file removes none.
        earlier = self._found.get("scenarios", {}) if self._found and self._run.only else {}
        return with_scenarios({**leader, **self._provenance}, {**earlier, **self.scenarios})

    def _is_owing(self, leader: Leader | None) -> bool:
        """Whether work is owed besides the files that wait for this scorer."""
        if not self._run.only:
            leaders_owed = self._unstressed_leaders() or self.race.lacking_margin() or self.lacks_idle
            return any(map(self.missing, self._unscored)) or bool(self.race.next_retest() or leaders_owed)
        # A scorer of one file does none of the rest, and the run may have been scored with other budgets and scenarios.
        found, has_fewer_scenarios = self._found, self.scenarios != self._shown_scenarios()
        was_incomplete = bool(found and "incomplete" in found["caveats"])
        is_unsettled = was_incomplete or not (found and leader and found["weights"] == leader["weights"])
        lacks_retests = is_unsettled and bool(self.race.next_retest() or self.race.lacking_margin())
        return lacks_retests or (was_incomplete and has_fewer_scenarios) or self._results.has_unscored(self.conditions)

    def is_settled(self) -> bool:
        """Whether the last `settle` achieved all that it should, and its files are still in place."""
        return self.writer.flush() and self._keeper.is_in_place()

    def settle(self, unfinished: Collection[str] = (), is_waiting: bool = False) -> None:
        """Bring best.pth, best.json and kept/ in line with the results.

        `unfinished` weights have scores to come. `is_waiting`: so have files that have not been read yet.
        """
        self.race.trim()
        if not self.writer.flush():
            self._keeper.fall_behind()
            return
        if not self._is_blocked():
            self._incumbents.clear()
            leader = self._leader()
            self._keeper.publish(leader, bool(unfinished or is_waiting or self._is_owing(leader)))
        needed = {*self.race.weights(), *unfinished, *self._incumbents, *self.copies.spared}
        needed |= {line["weights"] for line in (self.newest, self._keeper.standing) if line}
        self.kept.retain(needed | set(filter(self.missing, self._unscored)) if self._lent is None else self._lent)
