"""Which checkpoint is the best, and where further episodes would tell most.

All of it follows from the results alone, so a restart takes up the race where it was. Episodes are of two sorts: first
scores and `race` retests choose the winner; the `confirm` retest reports it, and never takes part in choosing.
"""

from __future__ import annotations

import copy
import logging
import math
from dataclasses import replace
from typing import Collection, Mapping, NamedTuple

from isaac_eval.errors import UsageError, suggest
from isaac_eval.results.axes import AXES
from isaac_eval.rollout.statistics import Pool
from isaac_eval.scoring.comparison import Comparison, Entrant, FirstLine, kept_of
from isaac_eval.scoring.rank_by import RankBy
from isaac_eval.settings import NOMINAL, EvalSettings
from isaac_eval.store.best_record import Contender, Leader, reported
from isaac_eval.store.records import Idle, Measurement, Purpose, means
from isaac_eval.store.trial_records import Margin
from isaac_eval.store.working import diverges, why_not_working
from isaac_eval.task_spec import TaskSpec

log = logging.getLogger(__name__)

# Optimal computing budget allocation says 1. In simulated races, less leaves more episodes to find a better one.
_LEADERS_SHARE = 0.7
_MOSTLY = 0.5  # of its episodes
_MARGINS = 3  # leading checkpoints that get one, unless eval.stress_top says
_NEARLY_AS_GOOD = 0.2  # of the leader's return: one that stands still has wide margins, and must not win by them


class Retest(NamedTuple):
    """Further episodes that the race asks for."""

    first: FirstLine  # the first score of the checkpoint and scenario to play
    purpose: Purpose
    episodes: int
    played: int  # episodes that it has had so far; with the purpose, this decides the seed


class Race:
    """The checkpoints that may be the best, with their episodes so far. `rule` goes into best.json."""

    def __init__(self, settings: EvalSettings, scenarios: Collection[str], rule: str = "") -> None:
        self._settings = settings
        self._rank_by = RankBy.parse(settings.rank_by)
        self._rule = rule
        self.scenarios = set(scenarios) if self._rank_by.is_worst else {NOMINAL}  # those that rank
        self._entrants: dict[str, Entrant] = {}
        self._absent: dict[str, Entrant] = {}  # out of the race until a file with their weights is read
        self._comparison = Comparison(settings.tolerance, can_retest=settings.retest_episodes > 0 and settings.keep > 1)
        self._spent = 0
        self.margins: Mapping[str, Margin] = {}  # by weights, on the axis that ranks
        self.idle: Idle | None = None  # what doing nothing earns, once that is known
        self._task = TaskSpec()
        self._lacking: Measurement | None = None  # the first line without the metric that ranks
        self._warned = False

    def add(self, result: Measurement) -> None:
        scenario, weights = result["scenario"], result["weights"]
        if scenario not in self.scenarios:
            return
        measured = self._measure(result)
        if not measured:
            self._lacking = self._lacking or result
        elif result["kind"] == "score" and weights not in self._entrants:
            self._entrants[weights] = Entrant(self._spent)
            self._comparison.arrivals += 1
        if result.get("purpose") == "race":
            self._spent += result["episodes"]
        entrant = self._entrants.get(weights)
        if entrant and scenario == NOMINAL and diverges(result["metrics"]):
            self._task = TaskSpec.of(result)
            entrant.divergence = max(entrant.divergence, result["metrics"]["diverged_rate"])
        if entrant and result.get("purpose") == "confirm":
            entrant.confirmations[scenario] = kept_of(result)
            entrant.retested = True
        elif entrant and measured and scenario in entrant.firsts:
            entrant.pools[scenario].add(result["episodes"], *measured)
            entrant.retested |= result["kind"] == "retest"
        elif entrant and measured and result["kind"] == "score":
            entrant.firsts[scenario] = {**kept_of(result), "written": result["written"]}
            entrant.pools.setdefault(scenario, Pool()).add(result["episodes"], *measured)
            if self._is_complete(entrant):
                self._comparison.note_first_score(entrant.pool)

    def _measure(self, result: Measurement) -> tuple[float, float] | None:
        """Signed, so that the highest is the best."""
        measured = self._rank_by.measure(result)
        return (self._rank_by.sign * measured[0], measured[1]) if measured else None

    def check_metric(self) -> None:
        """Raise UsageError if no score so far has the metric that ranks. Warn once if only some do."""
        line, rank_by = self._lacking, self._rank_by
        if line and not self._comparison.arrivals:
            offer = suggest(rank_by.name, ["return", "worst", "length", *line["metrics"]])
            raise UsageError(f"eval.rank_by={rank_by}: this task reports no such metric. {offer}")
        if line and not self._warned:
            self._warned = True
            log.warning(
                "eval.rank_by=%s: a score of %s lacks that metric. Such scores take no part in choosing the best.",
                *(rank_by, line["checkpoint"]),
            )

    def weights(self) -> set[str]:
        return set(self._entrants)

    def trim(self, available: Collection[str] | None = None) -> None:
        """Drop those whose weights are gone, and all but `eval.keep`.

        A third of the places go to the leader and its best measured rivals, whom a run of lucky first scores must not
        push out. The others go to the most hopeful, which leaves room for newcomers.
        """
        entrants, keep, comparison = self._entrants, self._settings.keep, self._comparison
        if available is not None:
            self._absent.update({key: entrants.pop(key) for key in list(entrants) if key not in available})
        if len(entrants) <= keep:
            return
        # Under eval.stress_top, only one that is in the race gets the scenarios that would let it win a place there.
        leading = self.leading(self._settings.stress_top) if self._settings.stress_top else []
        exempt = {each.firsts[NOMINAL]["weights"] for each in leading if not self._is_complete(each)}
        safe = {entrant.first["weights"] for entrant in self._best_measured()[: math.ceil(keep / 3)]}

        def claim(key: str) -> tuple[bool, bool, bool, tuple[float, float]]:
            entrant = entrants[key]
            return key in safe, entrant.divergence < _MOSTLY, self._is_complete(entrant), comparison.by_hope(entrant)

        for key in sorted((key for key in entrants if key not in exempt), key=claim)[:-keep]:
            dropped = entrants.pop(key)
            if not self._is_complete(dropped):  # it may yet be the best, once it has every scenario
                self._absent[key] = dropped

    def _best_measured(self) -> list[Entrant]:
        leader = self.leader()
        if not leader:
            return []
        rivals = self._comparison.rivals(leader, [entrant for entrant in self._field() if entrant.retested])
        return [leader, *sorted(rivals, key=self._comparison.by_evidence, reverse=True)]

    def readmit(self, weights: str) -> bool:
        """A file holds these weights. True if that brings them back into the race."""
        entrant = self._absent.pop(weights, None)
        if entrant:
            self._entrants[weights] = entrant
        return bool(entrant)

    def _is_complete(self, entrant: Entrant) -> bool:
        return len(entrant.pools) == len(self.scenarios)

    def _field(self) -> list[Entrant]:
        return self._without_divergers([entrant for entrant in self._entrants.values() if self._is_complete(entrant)])

    def _without_divergers(self, entrants: list[Entrant]) -> list[Entrant]:
        """One that diverges gives way to any that works. To one that does not, only if it mostly diverges."""
        sound = [entrant for entrant in entrants if not entrant.divergence]
        if len(sound) == len(entrants) or any(map(self._works, sound)):
            return sound
        return [entrant for entrant in entrants if entrant.divergence < _MOSTLY] or entrants

    def _works(self, entrant: Entrant) -> bool:
        return not why_not_working(entrant.firsts[NOMINAL], self._task, self.idle, self._settings.rank_by)

    def leader(self) -> Entrant | None:
        return self._comparison.leader(self._field())

    def leading(self, count: int) -> list[Entrant]:
        """The leader, and the highest with no scenario. Where the worst scenario ranks, the leader is one more."""
        leader = self.leader()
        scored = self._without_divergers([each for each in self._entrants.values() if NOMINAL in each.pools])
        ahead = sorted(
            scored, key=lambda each: (each is leader and not self._rank_by.is_worst, each.pools[NOMINAL].mean)
        )[::-1][:count]
        return [*ahead, leader] if leader and not any(each is leader for each in ahead) else ahead

    def _margin_contenders(self) -> list[Entrant]:
        leading = self.leading(self._settings.stress_top or _MARGINS) if self._rank_by.axis else []
        return [
            each
            for each in leading
            if leading[0].pool.mean - each.pool.mean <= _NEARLY_AS_GOOD * abs(leading[0].pool.mean)
        ]

    def lacking_margin(self) -> list[Entrant]:
        return [each for each in self._margin_contenders() if each.first["weights"] not in self.margins]

    def _strengths(self, entrant: Entrant) -> list[float]:
        """The low end of its margin's interval, the margin, and the high end."""
        margin = self.margins[entrant.first["weights"]]
        return sorted(map(AXES[self._rank_by.axis].strength, (margin["value"], *margin["interval"])))

    def _by_margin(self) -> list[Entrant]:
        """The widest first. Of equal ones, the higher return."""
        measured = [each for each in self._margin_contenders() if each.first["weights"] in self.margins]
        return sorted(measured, key=lambda each: -self._strengths(each)[1])

    def _chosen(self) -> Entrant | None:
        return next(iter(self._by_margin()), None) or self.leader()

    def rivals(self, leader: Entrant) -> list[Entrant]:
        """Those that cannot be told from the leader, the closest first."""
        return self._comparison.rivals(leader, self._field())

    def spent(self) -> int:
        """Retest episodes since the last arrival that could be the best. Each such arrival renews the budget."""
        leader = self.leader()
        contenders = [leader, *self.rivals(leader)] if leader else []
        return self._spent - max((entrant.spent_before for entrant in contenders), default=self._spent)

    def next_retest(self) -> Retest | None:
        settings, leader = self._settings, self.leader()
        if not leader or self._comparison.arrivals < 2 or not settings.retest_episodes:
            return None
        left = settings.retest_episodes - self.spent()
        challengers = [rival for rival in self.rivals(leader) if self._comparison.could_beat(rival, leader)]
        if challengers and left > 0:
            # The leader is in every comparison, so it is due more episodes the more challengers it has. It also goes
            # first, or a challenger would take its place just by being the one retested.
            due = _LEADERS_SHARE * math.hypot(*(rival.pool.count for rival in challengers))
            is_measured = leader.retested and leader.pool.count >= due
            chosen = max(challengers, key=self._comparison.by_hope) if is_measured else leader
            return Retest(chosen.first, "race", min(left, max(settings.episodes, 16)), chosen.pool.count)
        chosen = self._chosen() or leader
        if settings.confirm_episodes and chosen.scenario not in chosen.confirmations and not self.lacking_margin():
            return Retest(chosen.first, "confirm", settings.confirm_episodes, 0)
        return None

    def upcoming(self, count: int) -> list[Retest]:
        """What `next_retest` will most likely ask for, starting with what it asks for now. Changes nothing.

        The race is run forward on a copy in which every mean stays. A confirmation is named only when it is next.
        """
        retest = self.next_retest()
        if not retest or retest.purpose == "confirm":
            return [retest][:count] if retest else []
        planned: list[Retest] = []
        ahead = copy.copy(self)
        ahead._entrants = dict(self._entrants)
        while retest and retest.purpose == "race" and len(planned) < count:
            planned.append(retest)
            weights, scenario = retest.first["weights"], retest.first["scenario"]
            entrant = ahead._entrants[weights]
            pool = replace(entrant.pools[scenario])
            pool.add(retest.episodes, pool.mean, math.sqrt(pool.variance) if pool.count > 1 else 0.0)
            ahead._entrants[weights] = replace(entrant, retested=True, pools={**entrant.pools, scenario: pool})
            ahead._spent += retest.episodes
            retest = ahead.next_retest()
        return planned

    def best(self) -> Leader | None:
        """What best.json is made from."""
        leader, by_margin = self._chosen(), self._by_margin()
        if not leader:
            return None
        rivals = self.rivals(leader)
        if by_margin:
            rivals = [each for each in by_margin[1:] if self._strengths(each)[2] >= self._strengths(leader)[0]]
        line = leader.confirmations.get(leader.scenario, leader.first)
        best: Leader = {
            **reported(line),
            "confirmed": line is not leader.first,
            "rank_by": self._settings.rank_by,
            "selection": self._selection(leader),
            "rivals": [self._selection(rival) for rival in rivals],
        }
        if leader.scenario != NOMINAL:
            best["nominal"] = means(leader.firsts[NOMINAL])
        if "early_ends" in line:
            best["early_ends"] = line["early_ends"]
        if self.idle:
            best["idle"] = self.idle
        if by_margin:
            best["margin"] = self.margins[leader.first["weights"]]
        return {**best, "rule": self._rule} if self._rule else best

    def _selection(self, entrant: Entrant) -> Contender:
        first, pool, margin = entrant.first, entrant.pool, self.margins.get(entrant.first["weights"])
        return {
            "checkpoint": first["checkpoint"],
            "epoch": first["epoch"],
            "weights": first["weights"],
            "mean": margin["value"] if margin else self._rank_by.sign * pool.mean,
            "episodes": sum(level["episodes"] for level in margin["levels"]) if margin else pool.count,
        }
