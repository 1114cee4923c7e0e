"""Records the poses of scored episodes, and keeps the worst, the median and the best."""

from __future__ import annotations

import dataclasses
from typing import Callable

import numpy as np
import torch
from torch import Tensor

from isaac_eval.capture.cpu_graph import cpu_capture
from isaac_eval.envs.protocol import Jointed, Visible, ability
from isaac_eval.rollout.last_terminations import LastTerminations
from isaac_eval.rollout.statistics import ENDINGS, Episodes
from isaac_eval.rollout.stepper import Slot
from isaac_eval.scene.shapes import Episode, Replays, frame_stride
from isaac_eval.spaces import EnvSpec

_MAX_FRAMES = 1000


class Recorder:
    """A RolloutObserver. Over several rounds, the median is the nearest of the last round and the earlier picks."""

    def __init__(self, env: Visible, spec: EnvSpec, max_steps: int) -> None:
        self._env = env
        self._stride = frame_stride(spec.step_time)
        self._frame_time = self._stride * spec.step_time
        self._jointed = ability(env, Jointed)
        seen = self._look_at(env)()
        self._frame_count = min(_MAX_FRAMES, max_steps // self._stride + 1)
        self._frames = seen.new_empty(self._frame_count, *seen.shape)
        self._returns: list[float] = []
        self._picks: list[Episode] = []

    def _look_at(self, env: object) -> Callable[[], Tensor]:
        jointed, visible = ability(env, Jointed), ability(env, Visible)
        assert visible
        return jointed.configuration if jointed else visible.poses

    def see(self, slot: Slot, step: int) -> None:
        if not step:  # the episodes may be played in another simulator of the same task
            self._note = self._noting(slot)
            self._terminations = LastTerminations(slot)
        self._terminations.update()
        frame, between = divmod(step, self._stride)
        if not between and frame < self._frame_count:
            self._note(frame)

    def _noting(self, slot: Slot) -> Callable[[int], object]:
        """A function that keeps the slot's poses as a frame. It is replayed where the CPU replays the step."""
        look = self._look_at(slot.stepper.env)
        if not (self._jointed and self._frames.is_cpu and slot.stepper.uses_graphs):
            each_frame = self._frames.unbind()
            return lambda frame: each_frame[frame].copy_(look()[slot.envs])
        latest = torch.empty_like(self._frames[0])

        def take_poses() -> None:
            latest.copy_(look()[slot.envs])

        update = cpu_capture(take_poses)
        frames, seen = self._frames.numpy(), latest.numpy()

        def note(frame: int) -> None:
            update()
            frames[frame] = seen

        return note

    def round_ended(self, episodes: Episodes) -> None:
        self._returns += episodes.returns.tolist()
        targets = {"worst": min(self._returns), "median": np.median(self._returns), "best": max(self._returns)}
        nearest = [int(np.abs(episodes.returns - target).argmin()) for target in targets.values()]
        candidates = self._picks + [self._cut(episodes, env) for env in nearest]
        self._picks = [
            dataclasses.replace(min(candidates, key=lambda pick: abs(pick.total_return - target)), label=label)
            for label, target in targets.items()
        ]

    def _cut(self, episodes: Episodes, env: int) -> Episode:
        length = int(episodes.lengths[env])
        # The pose after an episode's last step may already be the next one's.
        frames = np.nan_to_num(self._frames[: (length - 1) // self._stride + 1, env].cpu().numpy())
        poses = self._jointed.poses_at(frames) if self._jointed else frames
        total, ending = float(episodes.returns[env]), ENDINGS[episodes.endings[env]]
        return Episode("", total, length, ending, poses, self._frame_time, self._terminations.of(env))

    def replays(self) -> Replays:
        return Replays(self._env.scene(), tuple(self._picks))
