"""EnvPool, which takes a seed only when a pool is built, and gives env i that seed plus i."""

from __future__ import annotations

import dataclasses
from typing import Any, Callable

import numpy as np

from isaac_eval.envs.common.conversion import is_pool, layers_of, without_info
from isaac_eval.envs.common.vectorised import VectorisedEnv
from isaac_eval.envs.protocol import Env, Pixels
from isaac_eval.envs.request import EnvRequest
from isaac_eval.errors import UsageError, suggest
from isaac_eval.trees import Tree

_SEEDS = 2**31 - 2**20  # a seed is an int32, with room for the env's index


class _ResetAtOnce:
    """A pool that resets an env within its episode's last step.

    A pool would spend the step after an episode's last on the reset, and rl_games would learn from that step.
    """

    def __init__(self, pool: Any) -> None:
        self.pool = pool  # not `env`, or VectorisedEnv would find the pool and expect its late resets

    def reset(self) -> np.ndarray:
        return self.pool.reset()[0]

    def step(self, actions: np.ndarray) -> tuple[object, ...]:
        space = self.pool.action_space
        observation, reward, terminated, truncated, info = self.pool.step(actions.reshape(-1, *space.shape))
        ended = np.flatnonzero(terminated | truncated).astype(np.int32)
        if len(ended):
            fresh, about = self.pool.reset(ended)
            observation = observation.copy()
            observation[about["env_id"]] = fresh
        return observation, reward, terminated, truncated, info

    def get_env_info(self) -> dict[str, object]:
        return {"observation_space": self.pool.observation_space, "action_space": self.pool.action_space}


class PoolEnv(VectorisedEnv):
    """An Env that builds a new pool for each seed. `build` takes `envpool.make`'s arguments, and returns a vec env."""

    def __init__(self, build: Callable[..., Any], request: EnvRequest) -> None:
        from envpool.python.envpool import EnvPoolMixin

        self._renders = request.pixels and hasattr(EnvPoolMixin, "render")  # its older versions do not
        ours: Tree = {"render_mode": "rgb_array"} if self._renders else {}
        ours["num_threads"] = min(request.threads, request.num_envs)
        self._build = lambda seed: build(seed=seed % _SEEDS, **ours)
        first = self._build(request.seed)
        super().__init__(first, first.get_env_info(), request.device, request.pixels)
        limit = self._pool().config["max_episode_steps"]
        self.spec = dataclasses.replace(self.spec, episode_length=limit if limit < _SEEDS else None)
        if self._renders:
            self.lacks = tuple(kind for kind in self.lacks if kind is not Pixels)

    def _seeded_reset(self, seed: int) -> object:
        self._env = None  # so that two pools are never in memory at once
        self._env = self._build(seed)
        return without_info(self._env.reset())

    def _pool(self) -> Any:
        return next(filter(is_pool, (getattr(layer, "pool", layer) for layer in layers_of(self._env))))

    def pixels(self, index: int) -> np.ndarray:
        return self._pool().render(index)[0] if self._renders else super().pixels(index)


def make_pool(name: str, arguments: Tree, request: EnvRequest) -> Env:
    """Builds EnvPool's env of this name."""
    try:
        import envpool
    except ImportError:
        raise UsageError("task.env.backend=envpool needs EnvPool. Install it: pip install envpool.") from None
    if name not in envpool.list_all_envs():
        hint = suggest(name, envpool.list_all_envs())
        raise UsageError(f"EnvPool has no env {name}. {hint if hint.startswith('Did') else 'Check task.env.id.'}")
    sizes = {"num_envs": request.num_envs, "batch_size": request.num_envs}

    def build(**ours: object) -> _ResetAtOnce:
        try:
            pool = envpool.make(name, "gymnasium", **{**arguments, **sizes, **ours})
        except (TypeError, ValueError, AssertionError) as error:
            raise UsageError(f"EnvPool cannot build {name}: {error}. Check task.env.kwargs.") from error
        if not hasattr(pool.observation_space, "low"):
            raise UsageError(f"EnvPool's {name} does not observe a Box. Use task.env.backend=gymnasium.")
        return _ResetAtOnce(pool)

    return PoolEnv(build, request)
