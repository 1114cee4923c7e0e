"""A run's results in memory, apart by their settings and by each definition of a scenario."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Mapping

from isaac_eval.results.unscored import FileVersion
from isaac_eval.settings import NOMINAL
from isaac_eval.store.records import Leader, ScoreLine
from isaac_eval.store.score_point import ScorePoint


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
