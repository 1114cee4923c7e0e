"""The episode clock of Isaac Gym's VecTask, whose `reset()` resets nothing. This imports no Isaac Gym."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from isaac_eval.envs.common.conversion import layers_of
from isaac_eval.envs.common.episode_clock import after_each_call, rewind
from isaac_eval.envs.common.task_snapshot import TaskSnapshot, attributes_of
from isaac_eval.errors import UsageError
from isaac_eval.spaces import EnvSpec

# A new episode's observation can hold sensor readings from the physics step before it. After two restarts, those too
# depend on the seed alone.
_RESTARTS = 2
# What one checkpoint's episodes would leave to the next: IndustReal's difficulty, and the time to AnymalTerrain's push.
_CARRIED_OVER = ("curr_max_disp", "common_step_counter")
# What a task notes about the simulator, which is not put back: its properties from before any randomisation.
_OF_THE_SIMULATOR = {"first_randomization", "original_props"}
_LONG_AGO = 2**30  # steps


class VecTaskClock:
    """Starts and times the episodes of a VecTask.

    Most tasks reset an env in the step after its episode's last. Some, like AnymalTerrain, do so at once.

    HumanoidAMP never does, and waits for a call of `reset_done`.

    If the task `is_private`, all that it holds is put back before a restart. In one that a user's program has built,
    and may read its own counts from, only what is known to carry over is.
    """

    def __init__(self, task: Any, is_private: bool) -> None:
        self.task = task
        self.resets_late = True
        self.resets_when_told = False
        self._is_private = is_private
        self._snapshot: TaskSnapshot | None = None
        # OmniIsaacGymEnvs' tasks spell it with an underscore.
        self._limit = int(getattr(task, "max_episode_length", None) or getattr(task, "_max_episode_length", 0))

    @classmethod
    def inside(cls, env: object, is_private: bool = False) -> VecTaskClock | None:
        for layer in layers_of(env):
            if all(name in getattr(layer, "__dict__", {}) for name in ("reset_buf", "progress_buf")):
                return cls(layer, is_private)
        return None

    def timing(self) -> tuple[int | None, float]:
        """An EnvSpec's episode length and step time."""
        task = self.task
        # The hand tasks wind their clock back at each goal, so the limit does not bound an episode.
        length = None if getattr(task, "max_consecutive_successes", 0) else self._limit or None
        steps = getattr(task, "control_freq_inv", 1) + getattr(task, "decimation", 0)
        return length, task.sim_params.dt * steps if hasattr(task, "sim_params") else EnvSpec.step_time

    def restore(self) -> None:
        """Undo what playing has done to the task since the first call."""
        if not self._snapshot:
            names = attributes_of(self.task).keys() - _OF_THE_SIMULATOR if self._is_private else _CARRIED_OVER
            self._snapshot = TaskSnapshot(self.task, names)
        self._snapshot.restore()
        self._make_all_due()  # DeXtreme's `reset` takes a step, which must not go on from the last episode

    def restart(self, env: Any) -> object:
        """Start a new episode everywhere by stepping `env`, which wraps the task. Returns its observation."""
        task, steps = self.task, _RESTARTS
        still = torch.zeros(len(task.reset_buf), task.num_actions, device=getattr(task, "rl_device", task.device))
        if hasattr(task, "apply_reset_buf"):  # DeXtreme's ADR takes two steps to reset, and no env may be one ahead
            task.apply_reset_buf[:] = 0
            steps *= 2
        with after_each_call(task, "reset_idx", lambda: rewind(task.progress_buf, task.progress_buf < self._limit)):
            for _ in range(steps):
                self._make_all_due()
                observation, _, done, _ = env.step(still)
                if self.resets_when_told:
                    observation, _ = env.reset_done()
        if self._is_overdue() and not self.resets_when_told and hasattr(env, "reset_done"):
            self.resets_when_told = True
            return self.restart(env)
        if self._is_overdue():
            raise UsageError(
                f"{type(task).__name__} did not start new episodes when its reset_buf was set, so it cannot be scored. "
                "Its step must reset those envs, and set their progress_buf to 0."
            )
        self.resets_late = not self.resets_when_told and not bool(done.all())
        if task.progress_buf.max() > 1:  # it has drawn its clocks, and not in `reset_idx`
            rewind(task.progress_buf)
            task.reset_buf[:] = 0
        return observation

    def _make_all_due(self) -> None:
        """Marks every env for a reset, a new goal and new randomisation.

        Whatever the last episodes left undone is done for every env, so that the same random numbers are drawn.
        """
        task = self.task
        task.reset_buf[:] = 1
        task.progress_buf[:] = self._limit  # a task that works out `reset_buf` afresh in each step heeds only its clock
        if hasattr(task, "reset_goal_buf"):
            task.reset_goal_buf[:] = 1
        if hasattr(task, "randomize_buf"):  # domain randomisation, for each env and for the whole simulator
            task.randomize_buf[:] = _LONG_AGO
            task.last_rand_step = -_LONG_AGO

    def _is_overdue(self) -> bool:
        """Whether a clock has missed its reset.

        One that was drawn at random may stand at the limit, but not past it.
        """
        progress = self.task.progress_buf
        return bool(self._limit and (progress.max() > self._limit or progress.min() >= max(self._limit, 2)))

    def runs_out(self) -> Tensor:
        """Which envs reach the limit in the coming step. One that resets within the step never reports a time-out."""
        if self.resets_late or not self._limit:
            return torch.zeros_like(self.task.progress_buf, dtype=torch.bool)
        return self.task.progress_buf >= self._limit - 2
