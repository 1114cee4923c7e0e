"""Records the last seconds of the worst episode: its poses, its joints, and what ended it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.protocol import Instrumented, Jointed, Skippable, Visible, ability
from isaac_eval.results.failures import Traces
from isaac_eval.rollout.last_terminations import LastTerminations
from isaac_eval.rollout.statistics import ENDINGS, Episodes
from isaac_eval.rollout.stepper import Slot
from isaac_eval.scene.shapes import Episode, frame_stride
from isaac_eval.spaces import EnvSpec

_SECONDS = 3.0
_MOST_POINTS = 150  # of a trace


class Ending(NamedTuple):
    """The last moments of an episode."""

    episode: Episode  # with the poses of its last seconds only
    ended_by: list[str]
    traces: Traces | None


class WorstEpisode:
    """A RolloutObserver for a Visible env. The worst is the lowest return of those that end early, or else of all."""

    def __init__(self, spec: EnvSpec) -> None:
        self.ending: Ending | None = None
        self._step_time = spec.step_time
        self._kept = max(2, round(_SECONDS / spec.step_time))  # steps
        self._rank = (True, np.inf)

    def see(self, slot: Slot, step: int) -> None:
        env = slot.stepper.env
        jointed, visible, instrumented = ability(env, Jointed), ability(env, Visible), ability(env, Instrumented)
        assert visible
        seen = [
            jointed.configuration() if jointed else visible.poses(),
            *([instrumented.joint_readings()] if instrumented else []),
        ]
        seen, active = [each[slot.envs] for each in seen], slot.stepper.tally.active[slot.envs]
        if not step:
            self._env, self._was_active = env, active.clone()
            self._recent: list[Tensor] = [each.new_zeros(self._kept, *each.shape) for each in seen]
            self._terminations = LastTerminations(slot)
        for recent, now in zip(self._recent, seen):
            place = recent[step % self._kept]
            torch.where(self._was_active.view(-1, *[1] * (now.dim() - 1)), now, place, out=place)
        self._terminations.update()
        self._was_active.copy_(active)

    def round_ended(self, episodes: Episodes) -> None:
        early = episodes.ended_early()
        ranks = [(early is None or not early[env], float(total)) for env, total in enumerate(episodes.returns)]
        env = ranks.index(min(ranks))
        if self.ending and ranks[env] >= self._rank:
            return
        self._rank, length, ending = ranks[env], int(episodes.lengths[env]), ENDINGS[episodes.endings[env]]
        jointed, instrumented = ability(self._env, Jointed), ability(self._env, Instrumented)
        # After its last step, another simulator shows the next episode, and one that diverged shows nothing.
        last = length if ability(self._env, Skippable) and ending != "diverged" else length - 1
        steps = np.arange(max(0, length - self._kept + 1), last + 1)
        states, *readings = (np.nan_to_num(each[:, env].cpu().numpy()[steps % self._kept]) for each in self._recent)
        stride = frame_stride(self._step_time)
        states = states[::-stride][::-1]
        poses = jointed.poses_at(np.ascontiguousarray(states)) if jointed else states
        traces: Traces | None = None
        if instrumented:
            points = np.arange(len(steps))[:: -max(1, len(steps) // _MOST_POINTS)][::-1]
            targets, positions, torques = readings[0][points].astype(float).round(3).transpose(1, 2, 0).tolist()
            seconds = (steps[points] * self._step_time).round(4).tolist()
            traces = {
                "joints": list(instrumented.joint_names),
                "actions": list(instrumented.joint_actions),
                "seconds": seconds,
                "targets": targets,
                "positions": positions,
                "torques": torques,
            }
        episode = Episode("worst", ranks[env][1], length, ending, poses, stride * self._step_time)
        self.ending = Ending(episode, list(self._terminations.of(env)), traces)
