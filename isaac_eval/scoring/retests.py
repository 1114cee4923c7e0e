"""Plays the retests that the race is likely to ask for, side by side, and hands one over only when it does ask.

A retest's seed follows from the race alone. So the record is the same however many are played at once, and the unused
ones favour no outcome.
"""

from __future__ import annotations

import hashlib
from typing import Callable

from isaac_eval.policy.policy import StagedWeights
from isaac_eval.rollout.loop import Rollout
from isaac_eval.rollout.statistics import Episodes
from isaac_eval.scoring.race import Retest

_REMEMBERED = 32  # retests that were played and not yet asked for


class Retests:
    """The retests that are planned, under way or played.

    `fetch` gives the weights of a digest, or None if they are gone. `num_envs` is that of one round.
    """

    def __init__(self, seed: int, num_envs: int, fetch: Callable[[str], StagedWeights | None]) -> None:
        self._seed = seed
        self._num_envs = num_envs
        self._fetch = fetch
        self._planned: dict[tuple[object, ...], list[Rollout]] = {}  # the most urgent first
        self._wanted = 0  # of those

    def _origin(self, retest: Retest) -> tuple[object, ...]:
        return self._seed, retest.first["weights"], retest.first["scenario"], retest.purpose, retest.played

    def seed(self, retest: Retest) -> int:
        return int.from_bytes(hashlib.sha256(repr(self._origin(retest)).encode()).digest()[:4], "big") >> 2

    def plan(self, upcoming: list[Retest]) -> None:
        wanted = {}
        for retest in upcoming:
            key = (*self._origin(retest), retest.episodes)
            wanted[key] = self._planned.pop(key, []) or self._rounds(retest)
        self._wanted = len(wanted)
        self._planned = {**wanted, **dict(list(self._planned.items())[:_REMEMBERED])}

    def _rounds(self, retest: Retest) -> list[Rollout]:
        weights, scenario = self._fetch(retest.first["weights"]), retest.first["scenario"]
        return (
            Rollout(weights, retest.episodes, self.seed(retest), scenario).by_round(self._num_envs) if weights else []
        )

    def unfinished(self) -> list[Rollout]:
        """The most urgent first. One that is no longer expected is played on only if it has begun."""
        if not self._wanted:
            return []
        planned = list(self._planned.values())
        rollouts = [rollout for rounds in planned[: self._wanted] for rollout in rounds]
        rollouts += [rollout for rounds in planned[self._wanted :] for rollout in rounds if rollout.has_begun]
        return [rollout for rollout in rollouts if not rollout.result]

    def take(self, retest: Retest) -> Episodes | None:
        """Hands over a retest's episodes, if all have been played."""
        key = (*self._origin(retest), retest.episodes)
        results = [rollout.result for rollout in self._planned.get(key, ()) if rollout.result]
        if not results or len(results) < len(self._planned[key]):
            return None
        self._wanted -= list(self._planned).index(key) < self._wanted
        del self._planned[key]
        return Episodes.joined(results)
