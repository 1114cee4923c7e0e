"""What a general simulator needs of the physics, beyond what a built-in task does."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

from isaac_eval.physics.model import SCALED_FIELDS
from isaac_eval.physics.protocol import Physics

if TYPE_CHECKING:
    import numpy as np
    from mujoco import MjModel
    from torch import Tensor

# The arrays that decide where a body and its centre of mass lie.
KINEMATIC_FIELDS = ("body_pos", "body_ipos", "jnt_pos")
# Every array in which the envs' models may differ. So may their gravity.
EDITABLE_FIELDS = (
    *SCALED_FIELDS,
    *KINEMATIC_FIELDS,
    *("body_iquat", "jnt_range", "jnt_stiffness", "dof_armature", "dof_damping", "dof_frictionloss"),
    *("geom_size", "geom_pos", "geom_rbound", "geom_aabb", "tendon_damping", "tendon_stiffness"),
)


class Inputs(NamedTuple):
    """Further inputs of a step, named as in `mjData`: live float32 tensors with one row for each env."""

    xfrc_applied: Tensor  # (num_envs, nbody, 6)
    mocap_pos: Tensor  # (num_envs, nmocap, 3)
    mocap_quat: Tensor  # (num_envs, nmocap, 4)


class Kinematics(NamedTuple):
    """Where the bodies are and how they move, named as in `mjData`: float32, (num_envs, nbody, n) each."""

    xpos: Tensor
    xquat: Tensor
    xipos: Tensor
    cvel: Tensor
    subtree_com: Tensor


class EditablePhysics(Physics, Protocol):
    """Physics with external forces, bodies that are placed by hand, and a model for each env."""

    inputs: Inputs

    def set_model(self, model: MjModel, envs: np.ndarray) -> None:
        """Gives these envs the model's gravity and `EDITABLE_FIELDS`. The model stays the caller's."""

    def kinematics(self) -> Kinematics:
        """Of the present state, and not of the last substep. It holds until the next step or call."""
