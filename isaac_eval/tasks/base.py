"""The base class of every task of the built-in simulator, ours and yours."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Mapping, Sequence

import torch
from torch import Tensor

from isaac_eval.task_spec import TaskSpec
from isaac_eval.tasks.draws import RandomNumbers

if TYPE_CHECKING:
    from mujoco import MjModel
    from numpy.typing import ArrayLike

    from isaac_eval.physics.protocol import State
    from isaac_eval.trees import Tree


class Task(ABC):
    """A robot's observations and rewards, in batched torch: every tensor has one row for each env.

    Apart from `setup`, the methods may be replayed as a CUDA graph. So they work only on the attributes below and on
    what `setup` made: they draw no random numbers, build no tensor from Python data, and never branch on a tensor's
    value (use `torch.where`). What lasts from step to step is kept in an `episode_state`, and changed in place.
    """

    mjcf: ClassVar[str | Path]  # the model file; a relative path starts at the file that sets it
    observation_names: Sequence[str] = ()
    keys: Mapping[str, Sequence[float]] = {}  # keyboard key -> the action that it latches in the viewer
    key_labels: Mapping[str, str] = {}  # keyboard key -> what it does, in words
    task_spec = TaskSpec()  # the labels and units of `episode_metrics`, and which of them tells how well it does
    termination_reward: float | None = None  # if set, replaces the reward of a step that terminates
    # In training only: a range of multiples for any of friction, mass and motor, from which each env gets its own.
    training_scales: ClassVar[Mapping[str, tuple[float, float]]] = {}

    def __init__(self, model: MjModel, state: State, settings: Tree, step_time: float) -> None:
        """Called by the simulator. Override `setup` instead."""
        self.model = model
        self.settings = settings  # all under `task.env`
        self.step_time = step_time  # seconds in one control step
        self.qpos = state.qpos
        self.qvel = state.qvel
        self.previous_qpos = torch.zeros_like(state.qpos)  # one control step ago
        self.actions = torch.zeros_like(state.ctrl)  # the last ones, clipped; zero as an episode starts
        self._state = state
        self._random: list[RandomNumbers] = []
        self._episode_state: list[Tensor] = []
        self._episode_steps = torch.zeros(len(state.qpos), dtype=torch.int32, device=state.qpos.device)
        self._actions_before: Tensor | None = None
        self._rest_pose = self.tensor(model.key_qpos[0] if model.nkey else model.qpos0)
        self._start_noise = self.random(model.nv)
        self.setup()

    def tensor(self, values: ArrayLike) -> Tensor:
        """For `setup`: float32 on the simulator's device."""
        return torch.tensor(values, dtype=torch.float32, device=self.qpos.device)

    def random(self, count: int, *, each_step: bool = False, training_only: bool = False) -> Tensor:
        """For `setup`: a live (num_envs, count) tensor, uniform in -1..1, drawn anew for each episode from the seed.

        With `each_step` it is also drawn after each step. With `training_only` it stays zero wherever a policy is
        scored or shown.
        """
        self._random.append(RandomNumbers(self.qpos.new_zeros(len(self.qpos), count), each_step, training_only))
        return self._random[-1].values

    def episode_state(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """For `setup`: a live (num_envs, *shape) tensor that is zero as an episode starts. Change it in place."""
        self._episode_state.append(self.qpos.new_zeros(len(self.qpos), *shape, dtype=dtype))
        return self._episode_state[-1]

    # These two are cached properties so that a subclass which already uses either name keeps its own.
    @cached_property
    def episode_steps(self) -> Tensor:
        """(num_envs,) int32, live: the control steps that this episode has taken. Times `step_time`, its clock."""
        return self._episode_steps

    @cached_property
    def previous_actions(self) -> Tensor:
        """Live: what `actions` was one step ago, and zero until an episode's second step."""
        self._actions_before = self.episode_state(self.actions.shape[1])
        return self._actions_before

    def sensor(self, name: str) -> Tensor:
        """A live view of one of the model's sensors. It reads zero in an episode's first observation."""
        sensor = self.model.sensor(name)
        return self._state.sensordata.narrow(1, int(sensor.adr[0]), int(sensor.dim[0]))

    def setup(self) -> None:  # noqa: B027 (optional)
        """Make constants and views, once."""

    def start(self) -> tuple[Tensor, Tensor]:
        """`qpos` and `qvel` of a new episode. By default the model's first keyframe or rest pose, at speeds to 0.1."""
        return self._rest_pose, 0.1 * self._start_noise

    def on_episode_start(self, envs: Tensor) -> None:  # noqa: B027 (optional)
        """Set up `episode_state` where `envs`, (num_envs,) bool, is True, and in no other row. It follows `start`."""

    def on_step(self) -> None:  # noqa: B027 (optional)
        """Bring `episode_state` up to date, once for each step: after the physics, and before `observe`."""

    def control(self) -> Tensor:
        """The actuators' `ctrl` for `self.actions`. By default the actions themselves."""
        return self.actions

    @abstractmethod
    def observe(self) -> Tensor:
        """(num_envs, n)."""

    @abstractmethod
    def reward(self, observation: Tensor) -> Mapping[str, Tensor]:
        """The named terms of the reward, (num_envs,) each. `observation` is this step's, before any clipping."""

    def terminated(self, observation: Tensor) -> Tensor:
        """(num_envs,) bool: the episode is over, as after a fall. By default only time ends it."""
        return observation.new_zeros(len(observation), dtype=torch.bool)

    def success(self, observation: Tensor) -> Tensor | None:
        """(num_envs,) bool, read on an episode's last step, for a task that has a success rate."""
        return None

    def episode_metrics(self, terminated: Tensor) -> Mapping[str, Tensor]:
        """Named (num_envs,) figures of the episode so far. A score reports the mean of each over the last steps."""
        return {}
