"""`isaacgym.gymapi`: the `Gym`, and all that its methods take and give."""

# ruff: noqa: F401, F403
from __future__ import annotations

from isaac_eval.gym_api.assets.asset import Asset
from isaac_eval.gym_api.calls.gym import Gym
from isaac_eval.gym_api.calls.window import Viewer
from isaac_eval.gym_api.sim.actors import Env
from isaac_eval.gym_api.sim.sim import Sim
from isaac_eval.gym_api.values import enums
from isaac_eval.gym_api.values.enums import *
from isaac_eval.gym_api.values.options import *
from isaac_eval.gym_api.values.properties import *
from isaac_eval.gym_api.values.tensor import Tensor
from isaac_eval.gym_api.values.vectors import DofState, Mat33, Quat, RigidBodyState, Transform, Vec3, Velocity

for _enum in enums.ENUMS:
    globals().update(_enum.__members__)

_GYM = Gym()


def acquire_gym(*_: object) -> Gym:
    """The one `Gym`."""
    return _GYM
