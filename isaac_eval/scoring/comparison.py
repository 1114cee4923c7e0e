"""How checkpoints compare, given their episodes: which leads, and which could still beat it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Sequence

from isaac_eval.rollout.statistics import Pool, separation_needed
from isaac_eval.store.best_record import Reported, reported
from isaac_eval.store.records import EarlyEnd, Measurement

# In standard errors. tools/simulate_race.py shows what a change does.
_OPTIMISM = 1.5  # above its mean, to choose which to keep and to retest
_CAUTION = 1.5  # below its mean, to choose the leader among the retested
_REAL_CHANCE = 1.64  # one in twenty

_BORROWED_EPISODES = 32  # the weight of the run's usual variance against a smaller one of a checkpoint's own


class KeptLine(Reported, total=False):
    """What is kept of a score or a retest: a long record is replayed at each start, and whole lines are large."""

    early_ends: list[EarlyEnd]  # where the task plays a clip


class FirstLine(KeptLine):
    """What is kept of a first score."""

    written: float


def kept_of(line: Measurement) -> KeptLine:
    kept: KeptLine = {**reported(line)}
    if "along_clip" in line:
        kept["early_ends"] = line["along_clip"]["ends"]
    return kept


@dataclass
class Entrant:
    """A checkpoint in the race."""

    spent_before: int  # retest episodes that had been played when it arrived
    retested: bool = False
    divergence: float = 0.0  # the largest share of a batch of its nominal episodes that diverged, unless only strays
    firsts: dict[str, FirstLine] = field(default_factory=dict)  # by scenario, as are the next two
    pools: dict[str, Pool] = field(default_factory=dict)
    confirmations: dict[str, KeptLine] = field(default_factory=dict)

    @property
    def scenario(self) -> str:
        """The one that it is ranked by: its worst."""
        return min(self.pools, key=lambda name: self.pools[name].mean)

    @property
    def pool(self) -> Pool:
        pools = self.pools
        return next(iter(pools.values())) if len(pools) == 1 else pools[self.scenario]

    @property
    def first(self) -> FirstLine:
        return self.firsts[self.scenario]


class Comparison:
    """What it knows of the run comes from all first scores, so it does not depend on which entrants were kept."""

    def __init__(self, tolerance: float, can_retest: bool) -> None:
        self.arrivals = 0
        self._tolerance = tolerance
        self._can_retest = can_retest
        self._lowest, self._highest = math.inf, -math.inf
        self._variances = Pool()

    def note_first_score(self, pool: Pool) -> None:
        self._lowest, self._highest = min(self._lowest, pool.mean), max(self._highest, pool.mean)
        if pool.count > 1:
            self._variances.add(1, pool.variance, 0.0)

    def leader(self, entrants: Sequence[Entrant]) -> Entrant | None:
        """The favourite, or else the favourite of those that are ahead of it beyond any luck."""
        leader, needed = None, separation_needed(self.arrivals)
        while entrants:
            leader = self._favourite(entrants)
            entrants = [entrant for entrant in entrants if _lead(entrant, leader) >= needed]
        return leader

    def _favourite(self, entrants: Sequence[Entrant]) -> Entrant:
        retested = [entrant for entrant in entrants if entrant.retested]
        if not retested:
            return max(entrants, key=_by_mean)
        if not self._can_retest:
            retested.append(max(entrants, key=_by_mean))
        highest = max(retested, key=_by_mean)
        if highest.confirmations:  # it has led, and none has done better since
            return highest
        return max(retested, key=self.by_evidence)

    def rivals(self, leader: Entrant, entrants: Sequence[Entrant]) -> list[Entrant]:
        """Those that cannot be told from the leader, the closest first."""
        needed, pool = separation_needed(self.arrivals), leader.pool

        def separation(other: Entrant) -> float:
            return _in_errors(pool.mean - other.pool.mean, math.hypot(pool.error, other.pool.error))

        close = [entrant for entrant in entrants if entrant is not leader and separation(entrant) < needed]
        return sorted(close, key=lambda entrant: (separation(entrant), entrant.first["weights"]))

    def could_beat(self, rival: Entrant, leader: Entrant) -> bool:
        """Whether it has a real chance of being better by more than the tolerance."""
        ours, theirs = rival.pool, leader.pool
        if not (ours.variance or theirs.variance):
            return False  # more episodes would only repeat these
        margin = self._tolerance * (self._highest - self._lowest)
        return ours.mean + _REAL_CHANCE * math.hypot(self._error(ours), self._error(theirs)) > theirs.mean + margin

    def by_hope(self, entrant: Entrant) -> tuple[float, float]:
        """A sort key: how good it may be."""
        pool = entrant.pool
        return pool.mean + _OPTIMISM * self._error(pool), pool.mean

    def by_evidence(self, entrant: Entrant) -> tuple[float, float, float, int, int, str]:
        """A sort key: how good it has shown itself to be."""
        pool = entrant.pool
        return (pool.mean - _CAUTION * self._error(pool), *_by_mean(entrant))

    def _error(self, pool: Pool) -> float:
        """A sample that happens to hold no fall has both too high a mean and far too small a variance."""
        variance = pool.variance
        shortfall = max(0.0, self._variances.mean - variance)
        return math.sqrt((variance + shortfall * _BORROWED_EPISODES / (_BORROWED_EPISODES + pool.count)) / pool.count)


def _by_mean(entrant: Entrant) -> tuple[float, float, int, int, str]:
    first = entrant.first
    return entrant.pool.mean, first["return"]["mean"], first["frame"], first["epoch"], first["weights"]


def _lead(entrant: Entrant, leader: Entrant) -> float:
    """By how many standard errors it is ahead, or 0. Where the ranked figure ties, as rates do, the return decides."""
    ours, theirs = entrant.pool, leader.pool
    if ours.mean == theirs.mean:
        ours, theirs = _first_return(entrant), _first_return(leader)
    if ours.mean <= theirs.mean:
        return 0.0
    # If it were no better than the leader, it would fall as often, whatever its own sample shows.
    error = math.sqrt(max(ours.variance, theirs.variance) / ours.count)
    return _in_errors(ours.mean - theirs.mean, math.hypot(error, theirs.error))


def _first_return(entrant: Entrant) -> Pool:
    pool, first = Pool(), entrant.first
    pool.add(first["episodes"], first["return"]["mean"], first["return"]["std"])
    return pool


def _in_errors(gap: float, error: float) -> float:
    if error == 0:
        return math.inf if gap > 0 else 0.0
    return gap / error
