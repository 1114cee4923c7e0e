"""What every simulator looks like from inside.

Tensors have one row for each agent, env by env: `rows = num_envs * num_agents`. They live on `spec.device`, belong to
the env, and hold until its next `step` or `reset`.

One rule covers every style of auto-reset. An episode runs from an observation marked `first` (or returned by `reset`)
to a step that is terminated or truncated. An env that resets within that step marks it `first` too; one that needs
a further step marks that one, whose action and reward belong to no episode.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Mapping, NamedTuple, Protocol, Sequence, TypeVar, runtime_checkable

if TYPE_CHECKING:
    import threading

    import numpy as np
    from torch import Tensor

    from isaac_eval.scene.shapes import Scene
    from isaac_eval.spaces import EnvSpec, Observation
    from isaac_eval.trees import Tree


class Step(NamedTuple):
    """What one step gives for each row."""

    observation: Observation
    reward: Tensor  # (rows,) float32
    terminated: Tensor  # (rows,) bool: the task ended the episode, as by a fall
    truncated: Tensor  # (rows,) bool: time ran out; never together with terminated
    first: Tensor  # (rows,) bool: the observation opens a new episode
    terms: Mapping[str, Tensor] = {}  # (rows,) each: the parts of this step's reward
    # (rows,) each, read on an episode's last step only: `success`, and `diverged` where the physics blew up.
    outcomes: Mapping[str, Tensor] = {}
    # (rows,) each: figures of the episode so far, which count as they stand when it ends or is cut short.
    metrics: Mapping[str, Tensor] = {}


class Env(Protocol):
    """A batch of envs. All that a simulator can do besides is a protocol of its own, below."""

    @property
    def spec(self) -> EnvSpec: ...

    def reset(self, seed: int) -> Observation:
        """Start a new episode in every env. Nothing of earlier episodes is left, and equal seeds give equal starts."""

    def step(self, actions: Tensor) -> Step: ...

    def close(self) -> None: ...


@runtime_checkable
class Staged(Protocol):
    """`step` in three parts, so that the torch parts can be replayed around the physics.

    After `step_only`, `apply` and `observe` read nothing back to the host, draw no random numbers, and keep all their
    state in tensors that they update in place.
    """

    is_users_code: bool  # on the CPU that runs as written, with its breakpoints and prints

    def apply(self, actions: Tensor) -> None: ...

    def simulate(self) -> None: ...

    def observe(self) -> Step: ...


@runtime_checkable
class Skippable(Protocol):
    """An env that can leave out the work for episodes that have ended."""

    def step_only(self, active: Tensor | None) -> None:
        """From now on, spend no work on auto-resets, nor, where possible, on envs whose entry in `active` is False.

        `active` is (num_envs,) bool. It stays the caller's, who updates it in place. What an env returns after its
        episode's last step means nothing until the next `reset`. None restores the usual stepping.
        """


@runtime_checkable
class Preallocated(Protocol):
    """A simulator that keeps contacts and constraints in buffers of a fixed size, and drops those that do not fit."""

    def recover_from_overflow(self, envs: slice) -> bool:
        """Whether these envs have dropped any since their reset. Waits for the device.

        If so, their episodes mean nothing, and the buffers have been enlarged so that they can be played again. Other
        envs go on undisturbed. Raises UsageError if there is no more room.
        """


@runtime_checkable
class Masked(Protocol):
    """An env that allows only some of its discrete actions at a time."""

    def action_mask(self) -> Tensor:
        """(rows, all choices) bool: the actions allowed now."""


@runtime_checkable
class Visible(Protocol):
    """An env that can be drawn in 3D."""

    def scene(self) -> Scene: ...

    def poses(self) -> Tensor:
        """(num_envs, bodies, 7) float32."""


@runtime_checkable
class Jointed(Protocol):
    """A Visible env whose poses can be worked out afterwards, for the few episodes that are kept."""

    def configuration(self) -> Tensor:
        """(num_envs, n) float32: all that decides the poses."""

    def poses_at(self, configurations: np.ndarray) -> np.ndarray:
        """(rows, n) to (rows, bodies, 7)."""


@runtime_checkable
class Pixels(Protocol):
    """An env that gives pictures of its own."""

    def pixels(self, index: int) -> np.ndarray:
        """(height, width, 3) uint8: a picture of one env."""


@runtime_checkable
class Stateful(Protocol):
    """An env whose state can be saved and put back."""

    def get_state(self) -> dict[str, Tensor]:
        """A copy of all that decides what comes next, each tensor with one row for each env."""

    def set_state(self, state: Mapping[str, Tensor]) -> Observation: ...


@runtime_checkable
class Pushable(Protocol):
    """An env whose robots can be pushed."""

    def push(self, velocity: Tensor) -> None:
        """Add (num_envs, 3) metres a second, in the world frame, to each robot's base."""


@runtime_checkable
class Tunable(Protocol):
    """An env whose physics can be changed."""

    def scale_physics(self, friction: float = 1.0, mass: float = 1.0, motor: float = 1.0) -> None:
        """Set these to multiples of their nominal values."""


@runtime_checkable
class Levelled(Protocol):
    """An env with a curriculum, which can be held at one level."""

    def hold_env_state(self, changes: Tree) -> dict[str, object]:
        """Start every episode at the env's own curriculum level, with these changes. Returns it, by dotted names."""


@runtime_checkable
class Burdened(Protocol):
    """An env whose robots can also be loaded, and get their controls late."""

    def tune_block(
        self, envs: slice, friction: float, mass: float, motor: float, payload: float = 0.0, delay_ms: float = 0.0
    ) -> None:
        """`scale_physics` for these envs, with kilograms on the base and a delay of the controls."""


@runtime_checkable
class Batchable(Burdened, Protocol):
    """A Staged simulator of which there can be several, and whose envs are alike and do not affect each other."""

    steps_in_bulk: bool  # many envs cost about the same as few, as on a GPU
    tunes_blocks: bool  # `tune_block` takes any of its envs, and not only all of them

    def reset_block(self, seed: int, envs: slice) -> Tensor:
        """Start these envs as `reset` starts a simulator of that many. Returns their observations."""

    def use_threads(self, count: int, lock: threading.Lock | None) -> None:
        """For physics on the CPU, which lets go of the caller's `lock` while it works. No result depends on either."""


@runtime_checkable
class Steerable(Protocol):
    """A robot that follows a command, which has one number for each of `spec.task.controls`."""

    def steer(self, command: Sequence[float] | None) -> None:
        """Give every robot this command from the next step on. None returns to the task's own."""

    def command_and_actual(self) -> Tensor:
        """(num_envs, 2, controls): each robot's command, and what it does."""


@runtime_checkable
class Seekable(Protocol):
    """An env whose episodes play one clip, and can start anywhere in it."""

    def start_at(self, seconds: float) -> float:
        """From the next `reset` on, start at the nearest step to this second of the clip. Returns that step's time."""


@runtime_checkable
class Marked(Protocol):
    """An env that has something to draw beside each robot."""

    def markers(self) -> Tensor:
        """(num_envs, markers, 3), for `spec.task.markers`. A steered command shows at once, without a step."""


@runtime_checkable
class Instrumented(Protocol):
    """An env that tells what its joints do, and what ends its episodes."""

    joint_names: Sequence[str]
    joint_actions: Sequence[str]  # what each one's target is: a position, a velocity or an effort
    termination_names: Sequence[str]

    def joint_readings(self) -> Tensor:
        """(num_envs, 3, joints): targets, positions and torques. A joint that follows a velocity gives that."""

    def terminations(self) -> Tensor:
        """(num_envs, terminations) bool: those that hold in this step."""


Ability = TypeVar("Ability")


def ability(env: object, kind: type[Ability]) -> Ability | None:
    """The env as that protocol, or None.

    An env names in `lacks` what it cannot do for the task at hand. A wrapper has the abilities of its `inner` env.
    """
    if env is None or kind in getattr(env, "lacks", ()):
        return None
    return env if isinstance(env, kind) else ability(getattr(env, "inner", None), kind)
