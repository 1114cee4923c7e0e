"""Finds the changes that make a failing policy work. Short episodes sort them, and fresh ones confirm a few."""

from __future__ import annotations

import dataclasses
import math
from typing import Callable, Dict, NamedTuple, Sequence

import numpy as np
from scipy import stats

from isaac_eval.errors import UsageError
from isaac_eval.robustness.mistakes import Repair
from isaac_eval.robustness.trials import Trials
from isaac_eval.rollout.statistics import Episodes, figures
from isaac_eval.settings import Scenario
from isaac_eval.store.working import means_of, why_not_working
from isaac_eval.trees import Tree, nest

# Each stage: the seconds of an episode, the episodes of each repair, and how many repairs go on.
_STAGES = ((2.0, 6, 14), (6.0, 16, 3))
_CONFIRMING = 48  # episodes
_CHANCE = 0.001  # at most, that luck made a repair look better
_GOOD = 0.85  # a quality
_CHUNK = 12  # repairs between two signs of progress


# `episodes`, and the means of `fall_rate`, `length`, the task's quality and its headline metrics.
Figures = Dict[str, float]


class Outcome(NamedTuple):
    """How a policy did with one set of changes."""

    episodes: Episodes

    @property
    def qualities(self) -> np.ndarray:
        """From 0 to 1 for each episode: the task's quality, less up to a third for each error that it leaves out."""
        episodes, task = self.episodes, self.episodes.task
        qualities = episodes.metrics[task.quality] if task.quality else episodes.lengths / episodes.longest()
        for metric in task.metrics:
            if metric.large_error:
                qualities = qualities * (2 + np.exp(-np.square(episodes.metrics[metric.name] / metric.large_error))) / 3
        return qualities

    @property
    def quality(self) -> float:
        return float(self.qualities.mean())

    @property
    def fall_rate(self) -> float:
        return float(self.episodes.lost().mean())

    @property
    def works(self) -> bool:
        is_good = self.fall_rate <= 0.1 and self.quality >= 0.7
        return is_good and not why_not_working(figures(self.episodes), self.episodes.task, None)

    @property
    def is_flawless(self) -> bool:
        """Whether it does so well that no search could find anything."""
        return self.fall_rate <= 0.05 and self.quality >= 0.9

    def repairs(self, before: Outcome, has_evidence: bool, is_of_family: bool = False) -> bool:
        """Whether this outcome shows that its changes repair `before`, which is from the same starts.

        Some change always suits a half-trained policy a little, and is no cause.
        """
        gain, shortfall = self.quality - before.quality, 1 - before.quality
        least = 0.02 if has_evidence or is_of_family else 0.05
        is_much_better = gain >= max(least, (0.2 if has_evidence else 0.5) * shortfall)
        is_good = self.works and (self.quality >= _GOOD or before.fall_rate > 0.1 or has_evidence)
        if not (is_good and is_much_better):
            return False
        return stats.wilcoxon(self.qualities, before.qualities, alternative="greater").pvalue < _CHANCE

    def figures(self) -> Figures:
        played, task = figures(self.episodes), self.episodes.task
        names = ["fall_rate", "length", *filter(None, [task.quality]), *(metric.name for metric in task.headlines)]
        return {"episodes": played["episodes"], **{name: means_of(played)[name] for name in names}}


def play(trials: Trials, changes: Sequence[Tree], episodes: int, seconds: float) -> list[Outcome | None]:
    """Plays each set of changes from the same starts. None stands for one that gives no task."""
    scenarios = [(Scenario(task=nest({**each, "episode_seconds": seconds})), episodes) for each in changes]
    try:
        return [Outcome(played) for played in trials.play(scenarios, same_starts=True)]
    except UsageError:
        return [play(trials, [each], episodes, seconds)[0] for each in changes] if changes[1:] else [None]


def find_causes(
    trials: Trials, repairs: Sequence[Repair], seconds: float, progress: Callable[[str], None]
) -> tuple[Outcome, list[tuple[Repair, Outcome]]]:
    """The policy as it is, and each repair that is confirmed, the likeliest first. `seconds` is a whole episode."""
    likely = [repair for repair in repairs if repair.evidence or repair.is_of_family]
    if any(repair.is_of_family for repair in likely) and len(likely) < len(repairs):
        before, causes = _search(trials, likely, seconds, progress)
        if causes and causes[0][1].quality >= _GOOD:  # which spares the many others
            return before, causes
    return _search(trials, repairs, seconds, progress)


def _search(
    trials: Trials, repairs: Sequence[Repair], seconds: float, progress: Callable[[str], None]
) -> tuple[Outcome, list[tuple[Repair, Outcome]]]:
    for stage_seconds, episodes, kept in _STAGES:
        qualities: list[float] = []
        for start in range(0, len(repairs), _CHUNK):
            progress(f"Trying {len(repairs)} changes on {stage_seconds:g} s episodes: {start} done")
            changes = [repair.changes for repair in repairs[start : start + _CHUNK]]
            # A copy for each chunk, so that all begin from the same starts.
            outcomes = play(
                dataclasses.replace(trials, purpose=f"{trials.purpose} {stage_seconds}"),
                changes,
                episodes,
                min(seconds, stage_seconds),
            )
            qualities += [outcome.quality if outcome else -1.0 for outcome in outcomes]
        order = [index for index in np.argsort(qualities, kind="stable")[::-1] if qualities[index] > 0.4]
        # A fault that shows only now and then is lost in short episodes, so what has other evidence always goes on.
        repairs = [repairs[index] for rank, index in enumerate(order) if rank < kept or repairs[index].evidence]
    progress(f"Confirming {len(repairs)} changes on fresh episodes")
    before, *after = play(trials, [{}, *(repair.changes for repair in repairs)], _CONFIRMING, seconds)
    assert before
    causes = [
        (repair, outcome)
        for repair, outcome in zip(repairs, after)
        if outcome and outcome.repairs(before, bool(repair.evidence), repair.is_of_family)
    ]
    top = max((outcome.quality for _, outcome in causes), default=0.0)

    def likelihood(cause: tuple[Repair, Outcome]) -> tuple[bool, float, float]:
        repair, outcome = cause
        is_as_good = outcome.quality >= top - 0.03
        return bool(repair.evidence) and is_as_good, -len(repair.changes) if is_as_good else -math.inf, outcome.quality

    return before, sorted(causes, key=likelihood, reverse=True)
