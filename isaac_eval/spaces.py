"""The shapes of what a policy sees and does, free of any gym."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Dict, Mapping, Tuple, Union

import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.task_spec import TaskSpec

if TYPE_CHECKING:
    from torch import Tensor

# float32; uint8 for images; or the type of a tensor of indices or flags.
Observation = Union["Tensor", Dict[str, "Tensor"]]
# One row's shape, or one shape for each key of a dict observation.
ObservationShape = Union[Tuple[int, ...], Dict[str, Tuple[int, ...]]]


@dataclass(frozen=True)
class Continuous:
    """A box of actions. Actions are float32 of shape (rows, n). A policy's -1..1 is rescaled to these bounds."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def symmetric(cls, count: int, bound: float = 1.0) -> Continuous:
        return cls((-bound,) * count, (bound,) * count)


@dataclass(frozen=True)
class Discrete:
    """One choice among several. Actions are int64 of shape (rows,)."""

    choices: int


@dataclass(frozen=True)
class MultiDiscrete:
    """Several choices at once. Actions are int64 of shape (rows, len(choices))."""

    choices: tuple[int, ...]


ActionSpace = Union[Continuous, Discrete, MultiDiscrete]


def head_width(space: ActionSpace) -> int:
    """How many means, or logits, a network gives for it."""
    if isinstance(space, Continuous):
        return len(space.low)
    return space.choices if isinstance(space, Discrete) else sum(space.choices)


@dataclass(frozen=True)
class EnvSpec:
    """What an env says of itself: its spaces, its size and its timing."""

    num_envs: int
    observation_shape: ObservationShape
    action_space: ActionSpace
    device: str
    num_agents: int = 1
    episode_length: int | None = None  # control steps, where the task has a limit
    step_time: float = 1 / 60  # simulated seconds in one control step
    clip_observations: float = math.inf  # a clip that training had and that the env leaves to the policy
    observation_names: tuple[str, ...] = ()  # one for each number of a flat observation, where known
    keys: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # keyboard key -> the action it latches
    value_size: int | None = None  # rewards for each agent, where the env says; a user's network is sized by it
    key_labels: Mapping[str, str] = field(default_factory=dict)  # keyboard key -> what it does, in words
    can_fall: bool = True  # False only where the task says that nothing but time ends an episode
    physics_step: float = 0.0  # seconds, where the env says
    task: TaskSpec = field(default_factory=TaskSpec)
    assumptions: tuple[str, ...] = ()  # a sentence for each change that the simulator had to make to the task

    @property
    def rows(self) -> int:
        return self.num_envs * self.num_agents


# Spaces are told apart by their attributes, as rl_games accepts both gym's classes and Gymnasium's.
def observation_shape_of(space: object) -> ObservationShape:
    if hasattr(space, "spaces") and hasattr(space.spaces, "items"):
        return {key: tuple(part.shape) for key, part in space.spaces.items()}
    shape = getattr(space, "shape", None)
    if not shape:
        raise UsageError(f"rl_games cannot take observations from {space}. Wrap the env to give a Box or a Dict.")
    return tuple(shape)


def action_space_of(space: object) -> ActionSpace:
    if hasattr(space, "low") and hasattr(space, "high"):
        return Continuous(*(tuple(np.ravel(bound).astype(float).tolist()) for bound in (space.low, space.high)))
    if hasattr(space, "nvec"):
        return MultiDiscrete(tuple(int(count) for count in space.nvec))
    if hasattr(space, "spaces") and all(hasattr(part, "n") for part in space.spaces):
        return MultiDiscrete(tuple(int(part.n) for part in space.spaces))
    if getattr(space, "shape", None) == () and hasattr(space, "n"):
        return Discrete(int(space.n))
    raise UsageError(f"rl_games cannot act in {space}. Wrap the env to take a Box, a Discrete or a Tuple of Discretes.")
