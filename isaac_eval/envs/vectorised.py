"""Any batched env with rl_games' interface: `reset()`, and a `step` that returns observations, rewards, dones, info."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs import conversion
from isaac_eval.envs.conversion import SUCCESS_KEYS, TIMEOUT_KEYS, from_info, layers_of, per_row, to_observation
from isaac_eval.envs.protocol import EnvSpec, Masked, Observation, Step
from isaac_eval.errors import UsageError
from isaac_eval.spaces import Continuous, ObservationShape, action_space_of, observation_shape_of


def batch_size(observation: Any, shape: ObservationShape) -> int | None:
    """None if the observation is not a batch."""
    observation = conversion.policy_view(observation, shape)
    if isinstance(shape, dict):
        key = next(iter(shape))
        observation, shape = observation[key], shape[key]
    return len(observation) if len(np.shape(observation)) > len(shape) else None


class VectorisedEnv:
    """`info` is what rl_games' `get_env_info` gives. The number of envs is whatever the env turns out to have."""

    def __init__(self, env: Any, info: Mapping[str, Any], device: str) -> None:
        self._env = env
        shape = observation_shape_of(info["observation_space"])
        first = _without_info(env.reset())
        rows, agents = batch_size(first, shape), int(info.get("agents", 1))
        if not rows:
            raise UsageError(f"The vec env returns no batch of observations of shape {shape}. Check its get_env_info.")
        sample = conversion.policy_view(first, shape)
        sample = next(iter(sample.values())) if isinstance(sample, Mapping) else sample
        self._native_device = sample.device if isinstance(sample, Tensor) else None
        # Isaac Gym's VecTask: `reset()` resets nothing, and an env resets in the step after its episode's last.
        self.vec_task = next((layer for layer in layers_of(env) if _is_vec_task(layer)), None)
        self._previous_done = torch.zeros(rows, dtype=torch.bool, device=device)
        self._masks = next(
            filter(None, (getattr(env, name, None) for name in ("get_action_masks", "get_action_mask"))), None
        )
        self.lacks: tuple[type, ...] = () if self._masks else (Masked,)
        self.spec = EnvSpec(rows // agents, shape, action_space_of(info["action_space"]), device, num_agents=agents)

    def reset(self, seed: int) -> Observation:
        conversion.seed_globals(seed)
        if callable(getattr(self._env, "seed", None)):
            self._env.seed(seed)
        observation = to_observation(_without_info(self._env.reset()), self.spec)
        if self.vec_task is not None and isinstance(self.spec.action_space, Continuous):
            self.vec_task.reset_buf[:] = 1
            still = torch.zeros(self.spec.rows, len(self.spec.action_space.low))
            observation = self.step(still).observation
            self._previous_done.zero_()
        return observation

    def step(self, actions: Tensor) -> Step:
        spec = self.spec
        native = actions.cpu().numpy() if self._native_device is None else actions.to(self._native_device)
        observation, reward, *ends, info = self._env.step(native)
        reward, *ends = (self._required(values) for values in (reward, *ends))
        if len(ends) == 2:
            done, timed_out = ends[0].bool() | ends[1].bool(), ~ends[0].bool()
        else:
            time_outs = from_info(info, TIMEOUT_KEYS, spec)
            done = ends[0] != 0
            timed_out = torch.zeros_like(done) if time_outs is None else time_outs.bool()
        first = done if self.vec_task is None else self._previous_done
        self._previous_done = done.clone()
        success = from_info(info, SUCCESS_KEYS, spec)
        outcomes = {} if success is None else {"success": success}
        observation = to_observation(observation, spec)
        return Step(observation, reward.float(), done & ~timed_out, done & timed_out, first, {}, outcomes)

    def _required(self, values: Any) -> Tensor:
        rows = per_row(values, self.spec)
        if rows is None:
            raise UsageError(
                f"The env's step gave rewards or dones of shape {np.shape(values)} for {self.spec.rows} rows."
            )
        return rows

    def action_mask(self) -> Tensor:
        assert self._masks
        return conversion.to_tensor(self._masks(), self.spec.device).bool().reshape(self.spec.rows, -1)

    def close(self) -> None:
        if callable(getattr(self._env, "close", None)):
            self._env.close()


def _is_vec_task(env: Any) -> bool:
    return all(name in getattr(env, "__dict__", {}) for name in ("reset_buf", "progress_buf"))


def _without_info(returned: Any) -> Any:
    return returned[0] if isinstance(returned, tuple) and len(returned) == 2 else returned
