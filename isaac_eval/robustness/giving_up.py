"""Which episodes are lost, and the early end of one that can no longer be saved."""

from __future__ import annotations

import numpy as np
import torch

from isaac_eval.rollout.statistics import Episodes
from isaac_eval.rollout.stepper import Slot
from isaac_eval.store.working import least_quality

_TELLING = 0.6  # an episode's idle quality, above which one disturbed robot cannot be told from one that has given up
_LOOK_EVERY = 16  # steps


def lost(episodes: Episodes) -> np.ndarray:
    """Whether each episode is lost: it fell, or the robot stayed up and gave up its task.

    Each is judged alone, since the margin's interval takes them to be independent.
    """
    return episodes.lost() | gave_up(episodes)


def shows_giving_up(episodes: Episodes) -> np.ndarray:
    """Whether each episode asks enough of a robot to show if it has given up."""
    return episodes.metrics.get(episodes.task.idle_quality, np.ones(len(episodes.returns))) < _TELLING


def gave_up(episodes: Episodes, share_left: float = 0.0) -> np.ndarray:
    """Whether the robot gave up its task in each episode, whatever happens in the share of it that is still to come."""
    metrics, task, played = episodes.metrics, episodes.task, 1 - share_left
    if task.idle_quality not in metrics:
        return np.zeros(len(episodes.returns), bool)
    best_quality, least_idle = metrics[task.quality] * played + share_left, metrics[task.idle_quality] * played
    return (least_idle + share_left < _TELLING) & (best_quality < least_quality(least_idle))


class EndHopeless:
    """Watches a rollout, and ends each episode that would be lost even if the rest of it were perfect.

    `lost` then holds for it as it stands. Its other figures are of only a part. A fall ends an episode by itself.
    """

    def see(self, slot: Slot, step: int) -> None:
        spec = slot.stepper.env.spec
        if step % _LOOK_EVERY or not (spec.task.idle_quality and spec.episode_length) or spec.num_agents > 1:
            return
        share_left = 1 - step / spec.episode_length
        if share_left < least_quality(0.0):  # before that, the rest alone could earn enough
            hopeless = gave_up(slot.episodes(slot.size), share_left)
            slot.alive.masked_fill_(torch.from_numpy(hopeless).to(spec.device), False)

    def round_ended(self, episodes: Episodes) -> None:
        pass
