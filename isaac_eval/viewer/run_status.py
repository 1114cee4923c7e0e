"""What the scorer and the trainer have written about a run. Read only, and either may be missing."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Mapping, Sequence

import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.formats.training_curve import TrainingCurve
from isaac_eval.plain_data import from_plain
from isaac_eval.results.older.copies import kept_for_reading
from isaac_eval.results.reader import FileVersion, RunResults, ScorePoint
from isaac_eval.results.series import Conditions
from isaac_eval.settings import Scenario
from isaac_eval.store.best_record import BestRecord
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.files import read_json
from isaac_eval.store.layout import RunFolder
from isaac_eval.store.presence import is_alive
from isaac_eval.store.records import ScoreSettings
from isaac_eval.store.seen import signature_of
from isaac_eval.viewer.checkpoint_files import CheckpointFile

_CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class RunStatus:
    """The run at one moment. Never changed once made, so that threads can share it."""

    settings_id: str = ""
    settings: ScoreSettings | None = None  # of the scores
    scores: dict[str, dict[str, ScorePoint]] = field(default_factory=dict)  # by scenario, then by weights
    reported: dict[str, dict[str, ScorePoint]] = field(default_factory=dict)  # the same, with the best's own figure
    scenarios: dict[str, Scenario] = field(default_factory=dict)
    training: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    rejected: dict[FileVersion, str] = field(default_factory=dict)
    best: BestRecord | None = None
    best_file: CheckpointFile | None = None
    kept: dict[str, CheckpointFile] = field(default_factory=dict)  # by weights
    trainer: str = ""  # training, finished, stopped or died; empty if it never announced itself
    scorer: str = ""  # a state of status.json, or died; empty if there never was one
    scorers_scenarios: list[str] | None = None  # None while it has not said
    backlog: int = 0
    # The loader adds these three.
    files: dict[str, CheckpointFile] = field(default_factory=dict)  # all that can be chosen, by label
    rejections: Sequence[tuple[str, str]] = ()  # names and reasons
    trouble: str = ""  # why the folder could not be read

    def expects_score(self, scenario: str) -> bool:
        """Whether a scorer is at work on this scenario, or is about to start."""
        if not self.scorer:
            return self.trainer == "training"
        is_asked_for = self.scorers_scenarios is None or scenario in self.scorers_scenarios
        return is_asked_for and self.scorer not in ("stopped", "died")


UNREAD = RunStatus()


class RunStatusReader:
    """Makes a RunStatus from the run's files, and reads only what is new each time."""

    def __init__(self, run: RunFolder, curve: TrainingCurve) -> None:
        self._run = run
        self._results = RunResults(run.out)
        self._curve = curve
        self._training = UNREAD.training

    def read(self, own_settings: str = "") -> RunStatus:
        results, status = self._results, read_json(self._run.out.status)
        results.refresh()
        if self._curve.refresh():
            self._training = self._curve.points(_CURVE_POINTS)
        conditions, scenarios = self._conditions(own_settings), {}
        for name, changes in conditions.scenarios.items():
            with contextlib.suppress(UsageError):
                scenarios[name] = from_plain(Scenario, changes)
        newest, kept = results.newest(conditions), self._kept(conditions)
        return RunStatus(
            settings_id=conditions.settings_id,
            settings=newest["settings"] if newest else None,
            scores={name: dict(results.scores(conditions, name)) for name in scenarios},
            reported={name: results.reported(conditions, name) for name in scenarios},
            scenarios=scenarios,
            rejected=dict(results.rejections(conditions)),
            training=self._training,
            best=results.best,
            best_file=(kept.get(results.best["weights"]) or self._published(results.best)) if results.best else None,
            kept=kept,
            trainer=_state(read_json(self._run.out.trainer)),
            scorer=_state(status),
            scorers_scenarios=status.get("scenarios"),
            backlog=status.get("backlog", 0),
        )

    def _kept(self, conditions: Conditions) -> dict[str, CheckpointFile]:
        kept, scores = kept_for_reading(self._run.out, conditions.settings_id), self._results.scores(conditions)
        files = {}
        for weights in kept.weights() & scores.keys():
            path, replays, score = kept.checkpoint(weights), kept.replays(weights), scores[weights]
            if signature := signature_of(path):
                origin = score.checkpoint, score.written, score.frame, score.epoch
                recorded = replays if replays.is_file() else None
                files[weights] = CheckpointFile(path, signature, *origin, recorded, weights, score.episodes)
        return files

    def _published(self, best: BestRecord) -> CheckpointFile | None:
        path, score = self._run.out.best_checkpoint, self._results.scores(self._results.current()).get(best["weights"])
        if not (signature := signature_of(path)):
            return None
        written = score.written if score else signature.modified_ns / 1e9
        return CheckpointFile(path, signature, best["checkpoint"], written, best["frame"], best["epoch"])

    def _conditions(self, own_settings: str) -> Conditions:
        """Whose scores are shown: the run's, but for a single file those under the viewer's own settings, if any."""
        current = self._results.current()
        own = [each for each in (own_settings, gpu_id(own_settings)) if each in self._results.scored_settings()]
        return self._results.under(own[0]) if self._run.only and own and current.settings_id not in own else current


def _state(record: Mapping[str, object]) -> str:
    state = str(record.get("state", ""))
    return "died" if state not in ("", "finished", "stopped") and is_alive(record) is False else state
