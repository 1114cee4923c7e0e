"""Many copies of one MuJoCo model, as batched torch tensors on one device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Callable, NamedTuple, Protocol

if TYPE_CHECKING:
    from mujoco import MjModel
    from torch import Tensor

# Metres or radians a second. MuJoCo itself only objects at 1e10, by when a speed reward has ruined a score.
MAX_SPEED = 1e4


class State(NamedTuple):
    """All that lasts from one step to the next: float32, one row for each env, named as in `mjData`.

    The tensors are live. Write to them in place, and the next step starts from what was written.
    """

    qpos: Tensor
    qvel: Tensor
    act: Tensor
    ctrl: Tensor
    qacc_warmstart: Tensor
    # Measured in the last substep, before it moved the bodies:
    sensordata: Tensor
    qfrc_constraint: Tensor
    qfrc_passive: Tensor
    reactions: Tensor  # not MuJoCo's: 6 numbers for each of the model's `reactions.ReactionSensors`
    recordings: Tensor  # nor this: what the sensors that `recordings.record` was given read in each substep


# Called before each substep with its index. It may read `qpos` and `qvel`, and writes `ctrl`.
Control = Callable[[int], None]

MUJOCO_FIELDS = State._fields[:-2]


class Physics(Protocol):
    """Many copies of one MuJoCo model, which are stepped together."""

    state: State
    # (num_envs,) bool: the last step blew up in this env, whose state is finite again but means nothing.
    diverged: Tensor

    substeps: int  # in one control step
    assumptions: tuple[str, ...]  # a sentence for each way in which the model had to be changed

    def warm_up(self) -> None:
        """Do now what would slow the first step. The state must be that of a reset, and is left as it is."""

    def step(self, active: Tensor | None = None, control: Control | None = None) -> None:
        """Advance by one control step. Envs whose entry in `active` is False may be left as they are."""

    def retune(self, model: MjModel, envs: slice = slice(None)) -> None:
        """In these envs, go on from the same state with a model that `model.scaled` made from the first."""

    def recover_from_overflow(self, envs: slice) -> bool:
        """Whether these envs have lost contacts or constraints for want of room. If so, there is more room now."""

    def forget_overflow(self, envs: slice) -> None:
        """These envs start afresh, so what they have lost no longer counts."""
