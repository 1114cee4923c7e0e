"""Gymnasium's MuJoCo envs are drawn from their models, which needs no OpenGL."""

from __future__ import annotations

import sys
from typing import Any, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.common.serial import SerialEnvs
from isaac_eval.scene.shapes import Scene


class MujocoEnvs(SerialEnvs):
    """SerialEnvs that give the shapes and poses of their MuJoCo models."""

    def scene(self) -> Scene:
        from isaac_eval.physics.model import scene_of

        return scene_of(self.envs[0].unwrapped.model)

    def poses(self) -> Tensor:
        states = (env.unwrapped.data for env in self.envs)
        poses = np.array([np.hstack([data.xpos[1:], data.xquat[1:]]) for data in states], np.float32)
        return torch.from_numpy(poses).to(self.spec.device)


def in_series(envs: Sequence[Any], device: str, pixels: bool) -> SerialEnvs:
    """Single envs as one Env, with a Scene where they have one, and else with pictures if those are wanted."""
    model = getattr(getattr(envs[0], "unwrapped", None), "model", None)
    if "mujoco" in sys.modules and isinstance(model, sys.modules["mujoco"].MjModel):
        return MujocoEnvs(envs, device)
    return SerialEnvs(envs, device, pixels)
