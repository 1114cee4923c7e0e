"""One policy under conditions that are made up as a question is pursued. Nothing played here is a score."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Sequence

from isaac_eval.envs.protocol import Env
from isaac_eval.rollout.statistics import Episodes

if TYPE_CHECKING:
    from isaac_eval.policy.policy import StagedWeights
    from isaac_eval.rollout.evaluator import Evaluator
    from isaac_eval.settings import Scenario


@dataclass
class Trials:
    """Every call plays fresh episodes. They follow from `purpose` and the order of the calls, so a question repeats."""

    evaluator: Evaluator
    weights: StagedWeights
    purpose: str  # with eval.seed in it
    threads: int
    pause: Callable[[float], None] = lambda gpu_seconds: None
    _seeds_drawn: int = 0

    @property
    def env(self) -> Env:
        return self.evaluator.stepper().env

    def fresh_seed(self) -> int:
        """The seed of episodes that have not been played yet."""
        self._seeds_drawn += 1
        return int.from_bytes(hashlib.sha256(f"{self.purpose} {self._seeds_drawn}".encode()).digest()[:4], "big") >> 2

    def play(self, trials: Sequence[tuple[Scenario, int]], same_starts: bool = False) -> list[Episodes]:
        """Plays each scenario for so many episodes."""
        shared = self.fresh_seed()
        seeded = [(scenario, count, shared if same_starts else self.fresh_seed()) for scenario, count in trials]
        return self.evaluator.play_trials(self.weights, seeded, self.threads, self.pause)

    def play_for_losses(self, trials: Sequence[tuple[Scenario, int]]) -> list[Episodes]:
        """As `play`, but faster, and good only for telling which episodes are lost.

        The trials share rollouts, and an episode ends once it is lost.
        """
        from isaac_eval.robustness.giving_up import EndHopeless  # these load torch
        from isaac_eval.robustness.mixing import mixed, unmixed

        mixes = mixed(trials, self.env.spec.num_envs, self.evaluator.tunes_blocks(self.weights))
        seeded = [(mix.scenario, mix.episodes, self.fresh_seed()) for mix in mixes]
        played = self.evaluator.play_trials(self.weights, seeded, self.threads, self.pause, [EndHopeless()])
        return unmixed(mixes, played)


class Sample:
    """The episodes of one policy under one scenario, which grow as more are needed."""

    def __init__(self, trials: Trials, scenario: Scenario) -> None:
        self._trials, self.scenario = trials, scenario
        self._parts: list[Episodes] = []

    @property
    def _played(self) -> int:
        return sum(len(part.returns) for part in self._parts)

    def of(self, count: int) -> Episodes:
        """The first so many."""
        if count > self._played:
            self._parts += self._trials.play([(self.scenario, count - self._played)])
        return Episodes.joined(self._parts).part(slice(count))

    def so_far(self, least: int) -> Episodes:
        """All that have been played, and at least so many."""
        return self.of(max(self._played, least))
