"""The episodes of checkpoints that have a score, for the outputs that show them. Nothing played here is a result."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Collection

import numpy as np

from isaac_eval.envs.protocol import Pixels, ability
from isaac_eval.scene.shapes import Replays
from isaac_eval.settings import EvalSettings
from isaac_eval.store.replays import load_replays

if TYPE_CHECKING:
    from isaac_eval.rollout.evaluator import Evaluator
    from isaac_eval.rollout.loop import Pause, RolloutObserver
    from isaac_eval.rollout.statistics import Episodes
    from isaac_eval.rollout.stepper import Slot
    from isaac_eval.scoring.ledger import Ledger

_MAX_FILMED_EPISODES = 10


class _Enough(Exception):
    pass


class _PixelObserver:
    """A RolloutObserver that films the first env, and ends the rollout when it has its pictures."""

    def __init__(self, stride: int, count: int, show: Callable[[np.ndarray, int], None]) -> None:
        self._episode = 1
        self._stride = stride
        self._left = count
        self._show = show

    def see(self, slot: Slot, step: int) -> None:
        env = ability(slot.stepper.env, Pixels)
        # After an episode's last step, the picture may already be the next one's.
        if env and step % self._stride == 0 and slot.stepper.tally.active[0]:
            self._show(env.pixels(0), self._episode)
            self._left -= 1
            if not self._left:
                raise _Enough

    def round_ended(self, episodes: Episodes) -> None:
        self._episode += 1


@dataclass(frozen=True)
class ReplaySource:
    """The EpisodeSource of a scorer."""

    evaluator: Evaluator
    ledger: Ledger
    pause: Pause
    settings: EvalSettings

    def available(self, weights: Collection[str]) -> set[str]:
        return (self.ledger.kept.weights() & set(weights)) | set(self.ledger.seen.locate(weights))

    def replays(self, weights: str) -> Replays | None:
        """The recorded episodes of these weights. If that file has been pruned, they are played again."""
        replays = load_replays(self.ledger.kept.replays(weights))
        if replays:
            return replays
        recorder = self.evaluator.recorder()
        return recorder.replays() if recorder and self._play(weights, self.settings.episodes, recorder) else None

    def pictures(self, weights: str, stride: int, count: int, show: Callable[[np.ndarray, int], None]) -> None:
        observer = _PixelObserver(stride, count, show)
        with contextlib.suppress(_Enough):
            for episode in range(_MAX_FILMED_EPISODES):
                self._play(weights, 1, observer, episode)

    def _play(self, weights: str, episodes: int, observer: RolloutObserver, round_number: int = 0) -> bool:
        """Plays these weights from the start states of their score. False if they are gone."""
        checkpoint = self.ledger.find(weights)
        if checkpoint:
            staged = self.evaluator.verify(checkpoint)
            seed = self.settings.seed + round_number
            self.evaluator.play(staged, episodes, seed, observers=[observer], pause=self.pause)
        return bool(checkpoint)
