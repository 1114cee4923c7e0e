"""An env in the style of legged_gym and its forks. It resets within an episode's last step."""

from __future__ import annotations

import dataclasses
import math
from types import SimpleNamespace
from typing import Any, Callable, Mapping, Sequence

import torch
from torch import Tensor

from isaac_eval.envs.common import conversion
from isaac_eval.envs.common.episode_clock import rewind
from isaac_eval.envs.common.task_snapshot import TaskSnapshot
from isaac_eval.envs.project.hooks import call_before
from isaac_eval.envs.project.step_outputs import Part, layout_of, parts_of, shape_of, value_at
from isaac_eval.envs.protocol import Step
from isaac_eval.errors import UsageError
from isaac_eval.spaces import Continuous, EnvSpec, Observation

_ATTRIBUTES = ("num_envs", "num_actions", "max_episode_length", "device")
_REST = "other"  # the term for all that the task's own do not add up to, such as a clip of their sum
_RANDOM_STEPS = 3


class LeggedEnv:
    """The project's env, inside any wrappers, as an Env.

    `inputs` names the parts that the policy observes, each with its place. Empty is the actor's observation.
    `is_projects` tells the objects whose state is put back at each reset.
    """

    def __init__(
        self,
        env: Any,
        task: Any,
        inputs: Mapping[str, Sequence[int | str]],
        device: str,
        is_projects: Callable[[object], bool],
    ) -> None:
        for name in _ATTRIBUTES:
            if not hasattr(task, name):
                raise UsageError(f"{type(task).__name__} has no {name}, which every env of legged_gym's kind has.")
        self._env, self._task = env, task
        layers = list(conversion.layers_of(env))
        self._layers = layers[: next(index for index, layer in enumerate(layers) if layer is task) + 1]
        self._limit = math.ceil(torch.as_tensor(task.max_episode_length).max())  # legged_gym's is a float
        self._action_count = int(getattr(env, "num_actions", task.num_actions))
        if env is not task and callable(getattr(env, "reset", None)):  # a wrapper may make its buffers only then
            env.reset()
        self._term_names: list[str] = []
        self._sums_at_reset: Tensor | None = None
        call_before(task, "reset_idx", self._note_sums_at_reset)
        holder = SimpleNamespace(layers=self._layers)
        self._snapshot = TaskSnapshot(
            holder, ["layers"], lambda value: is_projects(value) or any(value is layer for layer in self._layers)
        )
        returned = self._restart()
        self._layout = layout_of(returned, task)
        self.actors_place = self._layout.observation
        self._inputs = dict(inputs) or {"": self.actors_place}
        self._device = device
        self.spec = EnvSpec(
            num_envs=task.num_envs,
            observation_shape=shape_of(self._observed(returned)),
            action_space=Continuous.symmetric(self._action_count, math.inf),
            device=device,
            episode_length=self._limit + 1,  # tasks end an episode at their limit, or at the step after it
            step_time=float(getattr(task, "dt", EnvSpec.step_time)),
        )
        sums = getattr(task, "episode_sums", None)
        self._term_names = [
            name
            for name, value in (sums.items() if isinstance(sums, dict) else ())
            if isinstance(value, Tensor) and value.shape == (task.num_envs,) and name not in ("total", _REST)
        ]

    def _note_sums_at_reset(self) -> None:
        """The task clears the sums of its reward's terms in an episode's last step, which would lose that step's."""
        if self._sums_at_reset is None:
            self._sums_at_reset = self._sums()

    def observe_parts(self, inputs: Mapping[str, Sequence[int | str]]) -> None:
        self._inputs = dict(inputs)
        self.spec = dataclasses.replace(self.spec, observation_shape=shape_of(self._observed(self._start_over(0))))

    def reset(self, seed: int) -> Observation:
        return self._observation(self._start_over(seed))

    def _start_over(self, seed: int) -> Any:
        self._snapshot.restore()
        conversion.seed_globals(seed)
        return self._restart()

    def _restart(self) -> Any:
        """Starts new episodes as the task starts all but its first, and takes the step that legged_gym's reset does."""
        task = self._task
        if hasattr(task, "reset_idx"):
            task.reset_idx(torch.arange(task.num_envs, device=task.device))
        elif callable(getattr(self._env, "reset", None)):
            self._env.reset()
        else:
            task.episode_length_buf[:] = self._limit
        returned = self._env.step(torch.zeros(task.num_envs, self._action_count, device=task.device))
        if task.episode_length_buf.max() > 2:
            rewind(task.episode_length_buf)
        return returned

    def parts(self) -> list[Part]:
        """All that a policy might observe, after a few random steps, so that no two parts are alike by chance."""
        self.reset(0)
        for _ in range(_RANDOM_STEPS):
            returned = self._env.step(torch.randn(self.spec.rows, self._action_count, device=self._task.device))
        return parts_of(returned, self._layout, self._layers)

    def step(self, actions: Tensor) -> Step:
        task, spec, layout = self._task, self.spec, self._layout
        runs_out, sums = task.episode_length_buf + 1 >= self._limit, self._sums()
        self._sums_at_reset = None
        # A copy: the env may keep it as its last action, or change it in place.
        returned = self._env.step(actions.to(task.device, copy=True))
        reward = returned[layout.reward].to(spec.device, torch.float32).reshape(-1)
        done = torch.stack([returned[index].reshape(-1).bool() for index in layout.dones]).any(0).to(spec.device)
        extras = {} if layout.extras is None else returned[layout.extras]
        timed_out = getattr(task, "time_out_buf", extras.get("time_outs", runs_out)).to(spec.device).bool().reshape(-1)
        terms = {}
        if self._term_names:
            after = self._sums() if self._sums_at_reset is None else self._sums_at_reset
            parts = (after - sums).to(spec.device).nan_to_num_(0.0, 0.0, 0.0)
            terms = {**dict(zip(self._term_names, parts)), _REST: reward.nan_to_num(0.0, 0.0, 0.0) - parts.sum(0)}
        outcomes = conversion.outcomes_of(extras, spec)
        return Step(self._observation(returned), reward, done & ~timed_out, done & timed_out, done, terms, outcomes)

    def _sums(self) -> Tensor:
        sums = [self._task.episode_sums[name] for name in self._term_names]
        return torch.stack(sums).float() if sums else torch.empty(0)

    def _observed(self, returned: object) -> dict[str, Tensor]:
        return {
            name: value_at(place, returned, self._layers).to(self._device, torch.float32)
            for name, place in self._inputs.items()
        }

    def _observation(self, returned: object) -> Observation:
        parts = self._observed(returned)
        return parts if len(parts) > 1 else next(iter(parts.values()))

    def close(self) -> None:
        pass
