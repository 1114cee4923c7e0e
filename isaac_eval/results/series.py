"""A run's results in memory, apart by their settings and by each definition of a scenario."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping, NamedTuple

from isaac_eval.settings import NOMINAL
from isaac_eval.store.best_record import Leader
from isaac_eval.store.device_kinds import gpu_id
from isaac_eval.store.records import Result, ScoreLine
from isaac_eval.store.score_point import ScorePoint
from isaac_eval.store.watching.unscored import FileVersion


@dataclass
class Series:
    """The results of one scenario, as it was once defined."""

    changes: dict[str, object]
    scores: dict[str, ScorePoint] = field(default_factory=dict)  # by weights, as is the next
    confirmed_means: dict[str, float] = field(default_factory=dict)

    def gave(self, best: Leader) -> bool:
        """Whether the best's return is one of these results."""
        score = self.scores.get(best["weights"])
        return best["return"]["mean"] in (score and score.mean, self.confirmed_means.get(best["weights"]))


@dataclass
class Group:
    """The results of one set of settings, between two uses of eval.rescore."""

    scenarios: dict[str, list[Series]] = field(default_factory=dict)  # the one that was used last is last
    rejections: dict[FileVersion, str] = field(default_factory=dict)
    newest: ScoreLine | None = None
    has_raced: bool = False

    def scores(self, scenario: str, changes: dict[str, object] | None) -> Mapping[str, ScorePoint]:
        """First scores by weights, under this definition of the scenario."""
        for series in self.scenarios.get(scenario, ()):
            if series.changes == changes:
                return series.scores
        return {}


def with_scenarios(best: Leader, scenarios: Mapping[str, dict[str, object]]) -> Leader:
    """The best with its scenarios' definitions.

    A scorer that restores an earlier definition adds no line, so only best.json can tell of it.
    """
    defined = {name: changes for name, changes in scenarios.items() if name != NOMINAL}
    return {**best, "scenarios": defined} if defined else best


class Conditions(NamedTuple):
    """Results may be compared only within one set of settings, and one definition of each scenario."""

    settings_id: str
    scenarios: Mapping[str, dict[str, object]]  # what each changes, by its name
    rescored: int = 0  # how often eval.rescore has set aside all earlier scores

    def include(self, result: Result) -> bool:
        if result["status"] != "ok":  # such a line names no device
            return self.settings_id in (result["settings_id"], gpu_id(result["settings_id"]))
        same_scenario = self.scenarios.get(result["scenario"]) == result["scenario_settings"]
        return same_scenario and (result["settings_id"], result.get("rescored", 0)) == self.key

    @property
    def key(self) -> tuple[str, int]:
        return self.settings_id, self.rescored
