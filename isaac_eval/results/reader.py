"""The one reader of results.jsonl and best.json, so that the scorer and every output give the same answers."""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from typing import Callable, Iterator, Mapping

from isaac_eval.results import caveats
from isaac_eval.results.checks import is_unfinished, last_check, notes_on_files
from isaac_eval.results.invocation import diagnose_command, play_command
from isaac_eval.results.margins import BestMargins, margins_of
from isaac_eval.results.older.best import current_best, lacks_nominal_figures, was_cut_off
from isaac_eval.results.older.copies import kept_for_reading
from isaac_eval.results.older.settings import inferred_invocation
from isaac_eval.results.series import Conditions, Group, Series
from isaac_eval.results.validation import checked_best, valid_lines
from isaac_eval.results.verdict import Evidence, verdict_on_best
from isaac_eval.settings import NOMINAL
from isaac_eval.store.best_record import BestRecord, Caveat, Leader
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.files import JsonLines, read_json
from isaac_eval.store.layout import SNAPSHOT_PREFIX, OutFolder
from isaac_eval.store.records import Measurement, Result, ScoreLine
from isaac_eval.store.same_run import refuse_other_run
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.store.watching.recency import Age, Recency
from isaac_eval.store.watching.unscored import FileVersion, UnscoredFiles, file_version
from isaac_eval.store.working import why_not_working
from isaac_eval.task_spec import TaskSpec

_TO_DIAGNOSE = " Look for the cause with: "
_DOES_NOT_TRANSFER = "The policy does far worse here than it did in training."


class RunResults:
    """A run's results and its best, as they stand on disk.

    For one thread. `refresh` reads only what is new. Mappings that are returned go on changing with it.
    """

    def __init__(self, out: OutFolder) -> None:
        self.best: BestRecord | None = None
        self._out = out
        self._recency = Recency(out)
        self._unscored = UnscoredFiles(out)
        self._inode, self._size = 0, 0  # of results.jsonl, as last seen
        self._start_over()

    def _start_over(self) -> None:
        self._file = JsonLines(self._out.results)
        self._groups: defaultdict[tuple[str, int], Group] = defaultdict(Group)
        self.furthest: ScoreLine | None = None  # the first score of the last checkpoint that the trainer itself saved
        self._last_scored = self._last_missed = ""  # settings

    @classmethod
    def read(cls, out: OutFolder) -> RunResults:
        results = cls(out)
        results.refresh()
        return results

    def refresh(self, take: Callable[[Result], object] = lambda result: None) -> None:
        """Reads what is new. `take` is given each new line, whole."""
        stored = read_json(self._out.best_record)  # first: whatever it names is by then in the results
        inode = size = 0
        with contextlib.suppress(OSError):
            status = self._out.results.stat()
            inode, size = status.st_ino, status.st_size
        if inode != self._inode or size < self._size:
            self._start_over()
        self._inode, self._size = inode, size
        self._recency.refresh()
        for result in valid_lines(self._file):
            self._index(result)
            take(result)
        if size or stored:
            refuse_other_run(self._out)
        self.best = None
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):  # a best.json that is damaged
            self.best = self._with_caveats(current_best(checked_best(stored), self._groups))

    def add(self, result: Result) -> None:
        """Takes in the scorer's own new line, which a full disk may keep from the file for a while."""
        self._recency.refresh()
        self._index(result)

    def current(self) -> Conditions:
        """The conditions that best.json stands for, or else the last ones used."""
        return self.under(self.best["settings_id"] if self.best else self._last_scored or self._last_missed)

    def under(self, settings_id: str) -> Conditions:
        """These settings, with each scenario as best.json defines it, or else as it was last scored."""
        best = self.best if self.best and self.best["settings_id"] == settings_id else None
        rescored = best.get("rescored", 0) if best else self.times_rescored(settings_id)
        scenarios = {name: series[-1].changes for name, series in self._groups[settings_id, rescored].scenarios.items()}
        return Conditions(settings_id, {**scenarios, **(best.get("scenarios", {}) if best else {})}, rescored)

    def times_rescored(self, settings_id: str) -> int:
        return max(
            (key[1] for key, group in self._groups.items() if key[0] == settings_id and group.scenarios), default=0
        )

    def scored_settings(self) -> list[str]:
        return list(dict.fromkeys(settings_id for (settings_id, _), group in self._groups.items() if group.newest))

    def ever_scored(self) -> dict[str, ScorePoint]:
        """One score of each set of weights, under whatever settings."""
        every = (series for group in self._groups.values() for known in group.scenarios.values() for series in known)
        return {weights: score for series in every for weights, score in series.scores.items()}

    def scores(self, conditions: Conditions, scenario: str = NOMINAL) -> Mapping[str, ScorePoint]:
        """First scores, by weights."""
        return self._groups[conditions.key].scores(scenario, conditions.scenarios.get(scenario))

    def reported(self, conditions: Conditions, scenario: str = NOMINAL) -> dict[str, ScorePoint]:
        """A copy of `scores` in which the best has best.json's figure: its first score helped to choose it."""
        scores, best = dict(self.scores(conditions, scenario)), self.best
        is_among_these = best and (_conditions_of(best).key, best["scenario"]) == (conditions.key, scenario)
        if best and is_among_these and best["weights"] in scores:
            scores[best["weights"]] = scores[best["weights"]].with_figures_of(best)
        return scores

    def newest(self, conditions: Conditions) -> ScoreLine | None:
        """The nominal first score of the newest checkpoint that has one."""
        return self._groups[conditions.key].newest

    def rejections(self, conditions: Conditions) -> Mapping[FileVersion, str]:
        return self._groups[conditions.settings_id, 0].rejections

    def lines(self, conditions: Conditions) -> Iterator[Result]:
        """Whole lines, read from the file again."""
        return filter(conditions.include, valid_lines(JsonLines(self._out.results)))

    def best_line(self) -> Measurement | None:
        """The line that best.json was copied from."""
        best = self.best
        if best:
            source = best["weights"], best["scenario"], best["return"], "confirm" if best["confirmed"] else None
            for line in self.lines(self.current()):
                if line["status"] != "ok":
                    continue
                if source == (line["weights"], line["scenario"], line["return"], line.get("purpose")):
                    return line
        return None

    def _index(self, result: Result) -> None:
        if result["status"] != "ok":
            self._last_missed = result["settings_id"]
            if result["status"] == "rejected":
                for settings_id in (result["settings_id"], gpu_id(result["settings_id"])):  # it names no device
                    self._groups[settings_id, 0].rejections[file_version(result)] = result["reason"]
            return
        self._last_scored, group = result["settings_id"], self._groups[result["settings_id"], result.get("rescored", 0)]
        known, changes = group.scenarios.setdefault(result["scenario"], []), result["scenario_settings"]
        known.sort(key=lambda series: series.changes == changes)
        if not known or known[-1].changes != changes:
            known.append(Series(changes))
        point = ScorePoint.of(result)
        if result["kind"] == "score":
            known[-1].scores[point.weights] = point
            if result["scenario"] == NOMINAL and (not group.newest or self._age(result) >= self._age(group.newest)):
                group.newest = result
            last = (self.furthest["frame"], self.furthest["epoch"]) if self.furthest else ()
            if point[:2] > last and not point.checkpoint.startswith(SNAPSHOT_PREFIX):
                self.furthest = result
        elif result["purpose"] == "confirm":
            known[-1].confirmed_means[point.weights] = point.mean
        else:
            group.has_raced = True

    def _age(self, score: ScoreLine) -> tuple[Age, float]:
        return self._recency.strict_key(score["written"], score["frame"], score["epoch"])

    def _with_caveats(self, best: BestRecord) -> BestRecord:
        """The best with the caveats that its scorer stored, and with those that have arisen since."""
        conditions, notes = _conditions_of(best), best.get("caveat_notes")
        owed = _stored_cause(notes.get("incomplete", ""), caveats.OWED) if notes else ""
        is_cut_off = was_cut_off(best, self._groups[conditions.key])
        if not owed and (is_cut_off or best["weights"] not in self.scores(conditions) or self.has_unscored(conditions)):
            owed = caveats.OWED
        if notes is None:
            return self.judged(best, owed)
        transfer = _stored_cause(notes.get("transfer", ""), _DOES_NOT_TRANSFER)
        if _TO_DIAGNOSE in notes.get("transfer", ""):
            transfer += _TO_DIAGNOSE + diagnose_command(self._out)
        return self.judged(best, owed, transfer)

    def has_unscored(self, conditions: Conditions) -> bool:
        """Whether a checkpoint in the run has neither a score nor a rejection."""
        return self._unscored.exist(self.scores(conditions), self.rejections(conditions))

    def judged(self, leader: Leader, owed: str, transfer: str | None = None) -> BestRecord:
        """The leader with its file, its caveats and its verdict.

        `owed` says what is left to do, and `transfer` is that note if it is known.
        """
        conditions = _conditions_of(leader)
        if (newest := self.newest(conditions)) and "task_spec" in newest:
            leader = {**leader, "task_spec": newest["task_spec"]}
        notes: dict[Caveat, str] = {
            "not_working": _not_working(leader),
            "incomplete": owed and caveats.incomplete(owed, self.play_command(leader)),
            "transfer": self.transfer_note(conditions) if transfer is None else transfer,
            "stress": self._stress(leader, conditions) if "scenarios" in leader else "",
        }
        notes = {caveat: note for caveat, note in notes.items() if note}
        evidence = Evidence(
            notes,
            last_check(self._out, leader["weights"], leader.get("wiring", ""), leader["settings_id"]),
            is_unfinished(self._out),
            self._by_scenario(leader, conditions),
            self.scores(conditions).values(),
            self.margins(leader).margins,
            list(notes_on_files(self._out, leader.get("wiring", ""))),
        )
        return {
            **leader,
            "assumptions": leader.get("assumptions", []),
            "file": self._out.best_checkpoint.name,
            "caveats": list(notes),
            "caveat_notes": notes,
            "verdict": verdict_on_best(leader, evidence),
        }

    def margins(self, best: Leader) -> BestMargins:
        """The margins that were measured for this best, and those that are about something else."""
        newest = self.newest(_conditions_of(best))
        return margins_of(self._out, best, newest["settings"] if newest else None)

    def play_command(self, best: Leader, *more: str) -> str:
        """The command that scores the run as it was scored for this best, with these words added."""
        newest = self.newest(_conditions_of(best))
        invocation = best.get("scored_with") or inferred_invocation(best, newest["settings"] if newest else None)
        return play_command(self._out, invocation, *more)

    def transfer_note(self, conditions: Conditions) -> str:
        """The caveat's note if the policy does far worse here than in training, and else nothing."""
        training, newest = self._out.source and self._out.source.training, self.newest(conditions)
        if not (training and newest):
            return ""
        settings, scores = newest["settings"], self.scores(conditions).values()
        if "rebuilt" in settings:
            if note := caveats.falls_unlike_training(scores, training.episode_length, settings):
                return note + _TO_DIAGNOSE + diagnose_command(self._out)
            if not settings["rebuilt"]["is_training_reward"]:
                return ""
        if not (own := training.replaced_simulator(settings["simulator"])):
            return ""
        kept = kept_for_reading(self._out, conditions.settings_id)
        logged = (training.reward(score, settings["num_agents"], kept.checkpoint(score.weights)) for score in scores)
        return caveats.transfer(scores, [reward for reward in logged if reward is not None], settings, own)

    def _by_scenario(self, leader: Leader, conditions: Conditions) -> dict[str, ScorePoint]:
        """The leader's score in each scenario, with its own figure in the one that chose it."""
        found = {name: self.scores(conditions, name).get(leader["weights"]) for name in conditions.scenarios}
        return {
            name: score.with_figures_of(leader) if name == leader["scenario"] else score
            for name, score in found.items()
            if score
        }

    def _stress(self, leader: Leader, conditions: Conditions) -> str:
        lowest = min((score.mean for score in self.scores(conditions).values()), default=0.0)
        return caveats.stress(self._by_scenario(leader, conditions), conditions.scenarios, lowest)


def _stored_cause(note: str, otherwise: str) -> str:
    """A stored note without its command. The folder is only data, so a note that still holds one is replaced."""
    cause = re.split(rf"{_TO_DIAGNOSE}| Unless a scorer", note)[0]
    return otherwise if re.search("=|isaac.eval", cause) else cause


def _not_working(best: Leader) -> str:
    if lacks_nominal_figures(best):  # and its scenario may be hard on purpose
        return why_not_working(best, TaskSpec(), None)
    return why_not_working(best.get("nominal", best), TaskSpec.of(best), best.get("idle"), best["rank_by"])


def _conditions_of(best: Leader) -> Conditions:
    return Conditions(best["settings_id"], {NOMINAL: {}, **best.get("scenarios", {})}, best.get("rescored", 0))
