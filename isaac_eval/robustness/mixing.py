"""Packs small trials into shared rollouts.

Apart from its physics, a step costs about as much for 4 envs as for 64, and on a GPU each rollout takes a whole slot.
"""

from __future__ import annotations

import dataclasses
import math
from typing import NamedTuple, Sequence

from isaac_eval.rollout.scenarios import MixedScenario
from isaac_eval.rollout.statistics import Episodes
from isaac_eval.settings import Scenario
from isaac_eval.trees import fingerprint

_BY_ENV = ("push", "observation_noise")  # what may differ between the envs of any simulator
_BY_BLOCK = ("friction", "motor", "payload", "delay_ms")  # and of one that tunes blocks


class Share(NamedTuple):
    """So many episodes of the trial with this index."""

    trial: int
    episodes: int


class Mix(NamedTuple):
    """One round of a simulator, in which each share has the next so many envs."""

    scenario: Scenario
    shares: Sequence[Share]

    @property
    def episodes(self) -> int:
        return sum(share.episodes for share in self.shares)


def mixed(trials: Sequence[tuple[Scenario, int]], size: int, tunes_blocks: bool) -> list[Mix]:
    """The episodes of these trials, in as few mixes of at most `size` as can be, and evenly spread over them."""
    nominal = {key: getattr(Scenario(), key) for key in (*_BY_ENV, *(_BY_BLOCK if tunes_blocks else ()))}
    commons = [dataclasses.replace(scenario, **nominal) for scenario, _ in trials]
    groups: dict[str, list[Share]] = {}
    # One env with a delay slows all the steps of its simulator, so those stay together.
    for index in sorted(range(len(trials)), key=lambda index: not trials[index][0].delay_ms):
        groups.setdefault(fingerprint(commons[index].changes()), []).append(Share(index, trials[index][1]))
    mixes = []
    for group in groups.values():
        for shares in _spread(group, size):
            parts = [(trials[share.trial][0], share.episodes) for share in shares]
            scenario = MixedScenario.of(commons[shares[0].trial], parts) if len(parts) > 1 else parts[0][0]
            mixes.append(Mix(scenario, shares))
    # A task of its own, such as terrain, is the slowest to play. Begun last, it would end alone.
    return sorted(mixes, key=lambda mix: not mix.scenario.task)


def _spread(shares: Sequence[Share], size: int) -> list[list[Share]]:
    total = sum(share.episodes for share in shares)
    each = math.ceil(total / math.ceil(total / size))
    rounds: list[list[Share]] = []
    room = 0
    for trial, left in shares:
        while left:
            if not room:
                rounds.append([])
                room = each
            taken = min(left, room)
            rounds[-1].append(Share(trial, taken))
            left, room = left - taken, room - taken
    return rounds


def unmixed(mixes: Sequence[Mix], played: Sequence[Episodes]) -> list[Episodes]:
    """The episodes of each trial, in the trials' order, from those of each mix."""
    parts: dict[int, list[Episodes]] = {}
    for mix, episodes in zip(mixes, played):
        start = 0
        for trial, count in mix.shares:
            parts.setdefault(trial, []).append(episodes.part(slice(start, start + count)))
            start += count
    return [Episodes.joined(parts[trial]) for trial in sorted(parts)]
