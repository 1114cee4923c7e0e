"""Single envs, of gym's interface or Gymnasium's, stepped one after another in this process."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import numpy as np
from torch import Tensor

from isaac_eval.envs.common import conversion, pictures
from isaac_eval.envs.common.conversion import TIMEOUT_KEYS, outcomes_of, to_observation, to_tensor
from isaac_eval.envs.protocol import Masked, Pixels, Step
from isaac_eval.spaces import Continuous, Discrete, EnvSpec, Observation, action_space_of, observation_shape_of


class SerialEnvs:
    """Single envs as one Env. After `reset(seed)`, env i starts as a lone env seeded with `seed + i` would."""

    def __init__(self, envs: Sequence[Any], device: str, pixels: bool = False) -> None:
        self.envs = envs
        env = envs[0]
        self.lacks: tuple[type, ...] = () if hasattr(env, "get_action_mask") else (Masked,)
        self.spec = EnvSpec(
            num_envs=len(envs),
            observation_shape=observation_shape_of(env.observation_space),
            action_space=action_space_of(env.action_space),
            device=device,
            num_agents=env.get_number_of_agents() if hasattr(env, "get_number_of_agents") else 1,
            episode_length=getattr(getattr(env, "spec", None), "max_episode_steps", None),
            value_size=getattr(env, "value_size", None),
            step_time=conversion.step_time_of(env),
        )
        self._renders = pixels and all(pictures.enable_rendering(own) for own in envs)
        space = env.observation_space
        if not (self._renders or (pixels and space.dtype == np.uint8 and len(space.shape) == 3)):
            self.lacks += (Pixels,)
        self._latest: list[object] = []
        self._active: Tensor | None = None

    def reset(self, seed: int) -> Observation:
        conversion.seed_globals(seed)
        self._latest = [_reset(env, seed + index) for index, env in enumerate(self.envs)]
        return self._observation()

    def step_only(self, active: Tensor | None) -> None:
        self._active = active

    def step(self, actions: Tensor) -> Step:
        spec = self.spec
        rewards = np.zeros((spec.num_envs, spec.num_agents), np.float32)
        terminated, truncated, first = np.zeros((3, *rewards.shape), bool)
        infos: list[object] = [{}] * spec.num_envs
        by_env = actions.cpu().numpy().copy().reshape(spec.num_envs, spec.num_agents, *actions.shape[1:])
        for index in range(spec.num_envs) if self._active is None else self._active.nonzero().flatten().tolist():
            env, action = self.envs[index], self._own_action(by_env[index])
            self._latest[index], reward, *ends, infos[index] = env.step(action)
            rewards[index] = _reward_of_each_agent(reward, spec)
            terminated[index], truncated[index] = _endings(ends, infos[index])
            if self._active is None and (terminated[index] | truncated[index]).all():
                self._latest[index], first[index] = _reset(env, None), True
        reward, *flags = (to_tensor(values.ravel(), spec.device) for values in (rewards, terminated, truncated, first))
        return Step(self._observation(), reward, flags[0], flags[1], flags[2], {}, outcomes_of(infos, spec))

    def _own_action(self, actions: np.ndarray) -> np.ndarray | int:
        if self.spec.num_agents > 1:
            return actions
        if isinstance(self.spec.action_space, Continuous):
            return actions[0].reshape(self.envs[0].action_space.shape)
        return int(actions[0]) if isinstance(self.spec.action_space, Discrete) else actions[0]

    def _observation(self) -> Observation:
        shape = self.spec.observation_shape
        seen = [conversion.policy_view(own, shape) for own in self._latest]
        if isinstance(shape, dict):
            return to_observation({"obs": {key: [own[key] for own in seen] for key in shape}}, self.spec)
        return to_observation(seen, self.spec)

    def action_mask(self) -> Tensor:
        return conversion.to_mask([env.get_action_mask() for env in self.envs], self.spec)

    def pixels(self, index: int) -> np.ndarray:
        if self._renders:
            return pictures.rendered(self.envs[index])
        return pictures.of_observation(self._observation(), index * self.spec.num_agents)

    def close(self) -> None:
        for env in self.envs:
            if hasattr(env, "close"):
                env.close()


def _reward_of_each_agent(reward: float | np.ndarray, spec: EnvSpec) -> np.ndarray:
    """One reward for each agent. Of several for one agent it is the first, which rl_games reports."""
    values, agents, width = np.asarray(reward), spec.num_agents, spec.value_size or 1
    if values.size == 1:
        return values.ravel()
    if values.shape not in ((agents,), (agents, 1), (agents, width)) and (agents, *values.shape) != (1, width):
        raise conversion.unfit_rewards(values.shape, agents, spec)
    return values.reshape(agents, -1)[:, 0]


def _endings(ends: Sequence[object], info: object) -> tuple[np.ndarray, np.ndarray]:
    """(terminated, truncated), from both of them or from `done` and the info."""
    first = np.asarray(ends[0], bool).ravel()
    if len(ends) == 2:
        return first, np.asarray(ends[1], bool).ravel() & ~first
    flags = [info[key] for key in TIMEOUT_KEYS if isinstance(info, Mapping) and key in info]
    timed_out = np.asarray(flags[0] if flags else False, bool).ravel()
    return first & ~timed_out, first & timed_out


def _reset(env: Any, seed: int | None) -> object:
    if seed is None:
        returned = env.reset()
    elif any(conversion.has_own_seed(layer) for layer in conversion.layers_of(env)) and hasattr(env, "seed"):
        env.seed(seed)
        returned = env.reset()
    else:
        try:
            returned = env.reset(seed=seed)
        except TypeError:  # a wrapper in gym's old style, perhaps around an env of Gymnasium's
            if hasattr(getattr(env, "unwrapped", None), "np_random"):
                env.unwrapped.np_random = np.random.default_rng(seed)
            returned = env.reset()
    return conversion.without_info(returned)
