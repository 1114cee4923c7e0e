"""`task=Gymnasium`: any env that is registered with Gymnasium, or with EnvPool."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field
from typing import Optional

import gymnasium
import numpy as np
from PIL import Image

from isaac_eval.envs.common import pictures
from isaac_eval.envs.common.conversion import layers_of
from isaac_eval.envs.common.named_code import refuse_named_code
from isaac_eval.envs.gym.envpool import make_pool
from isaac_eval.envs.gym.mujoco_scene import in_series
from isaac_eval.envs.gym.whole_games import as_whole_games, without_training_aids
from isaac_eval.envs.protocol import Env
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError, suggest
from isaac_eval.plain_data import from_plain, within
from isaac_eval.trees import Tree

_BACKENDS = ("gymnasium", "envpool")


@dataclass(frozen=True)
class _Settings:
    """`task.env`; cfg/task/Gymnasium.yaml explains each."""

    id: str = ""
    numEnvs: int = within(1, 1)
    backend: str = "gymnasium"
    episodeLength: Optional[int] = within(None, 1)
    kwargs: Tree = field(default_factory=dict)
    fromPixels: bool = False
    imageSize: int = within(64, 8, 1024)
    frameStack: int = within(4, 1, 7)


def make_env(request: EnvRequest) -> Env:
    """Builds the env that `task.env` describes."""
    if request.origin == "rl_games":  # a bare run names its env to rl_games, with that library's wrappers
        from isaac_eval.envs.gym import rl_games

        return rl_games.make_env(request)
    if request.task_name != "Gymnasium":
        raise UsageError(f"{request.task_name} is no Gymnasium task. Write task=Gymnasium task.env.id=Pendulum-v1.")
    settings = from_plain(_Settings, request.task.get("env"), "task.env.")
    refuse_named_code(request.task, request.imports)
    if settings.backend not in _BACKENDS:
        raise UsageError(f"There is no task.env.backend={settings.backend}. {suggest(settings.backend, _BACKENDS)}")
    arguments = {key: value for key, value in settings.kwargs.items() if key != "render_mode"}
    if not request.training:
        arguments = without_training_aids(arguments)
    if settings.episodeLength:
        arguments["max_episode_steps"] = settings.episodeLength
    if settings.backend == "envpool":
        if settings.fromPixels:
            raise UsageError("task.env.fromPixels=True needs task.env.backend=gymnasium.")
        return make_pool(settings.id, arguments, request)
    envs = [_make_one(settings, arguments) for _ in range(request.num_envs)]
    if not request.training:
        envs = [as_whole_games(env, layers_of(env)) for env in envs]
    return in_series(envs, request.device, request.pixels)


def _make_one(settings: _Settings, arguments: Tree) -> gymnasium.Env:
    try:
        env = gymnasium.make(settings.id, **arguments)
    except gymnasium.error.UnregisteredEnv as error:
        raise UsageError(
            f"Gymnasium has no env {settings.id}. {error} If a package registers it, add imports=[that_package]."
        ) from None
    except (gymnasium.error.Error, ImportError, TypeError, ValueError, OSError) as error:
        raise UsageError(f"Gymnasium cannot build {settings.id} from these task.env settings: {error}") from error
    if np.any(getattr(env.action_space, "start", 0)):
        env = _CountedFromZero(env)
    if settings.fromPixels:
        return _FromPixels(env, settings.imageSize, settings.frameStack)
    space = env.observation_space
    # rl_games' networks take a vector or an image.
    if isinstance(space, gymnasium.spaces.Box) and len(space.shape) in (1, 3):
        return env
    return gymnasium.wrappers.FlattenObservation(env)


class _CountedFromZero(gymnasium.ActionWrapper):
    """Takes discrete actions from 0 on, since rl_games knows nothing of a space's `start`."""

    def action(self, action: np.ndarray) -> np.ndarray:
        return action + self.env.action_space.start  # type: ignore[attr-defined]


class _FromPixels(gymnasium.ObservationWrapper):
    """Observes the last few rendered frames, grey and square. Gymnasium's own resizing needs OpenCV."""

    def __init__(self, env: gymnasium.Env, size: int, frames: int) -> None:
        super().__init__(env)
        if not pictures.enable_rendering(env):
            raise UsageError(f"{getattr(env.spec, 'id', env)} renders no rgb_array. Leave task.env.fromPixels=False.")
        self.observation_space = gymnasium.spaces.Box(0, 255, (size, size, frames), np.uint8)
        self._size = (size, size)
        self._frames: deque[np.ndarray] = deque(maxlen=frames)

    def reset(self, *, seed: int | None = None, options: Tree | None = None) -> tuple[np.ndarray, dict[str, object]]:
        self._frames.clear()
        return super().reset(seed=seed, options=options)

    def observation(self, _state: object) -> np.ndarray:
        image = Image.fromarray(pictures.rendered(self.env)).convert("L")
        frame = np.asarray(image.resize(self._size, Image.Resampling.BOX))
        self._frames.extend([frame] * (1 if self._frames else self._frames.maxlen or 1))
        return np.stack(self._frames, axis=2)
