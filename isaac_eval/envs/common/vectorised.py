"""Any batched env whose `step` returns observations, rewards, dones (or terminated and truncated) and an info."""

from __future__ import annotations

import sys
from typing import Any, Mapping

import numpy as np
import torch
from torch import Tensor

from isaac_eval.envs.common import conversion, pictures
from isaac_eval.envs.common.conversion import TIMEOUT_KEYS, from_info, layers_of, outcomes_of, per_row, to_observation
from isaac_eval.envs.common.env_state import HeldEnvState
from isaac_eval.envs.common.episode_clock import lab_clock_at_zero
from isaac_eval.envs.common.vec_task import VecTaskClock
from isaac_eval.envs.protocol import Masked, Pixels, Step
from isaac_eval.errors import UsageError
from isaac_eval.spaces import EnvSpec, Observation, ObservationShape, action_space_of, observation_shape_of
from isaac_eval.trees import Tree

# As Gymnasium names its auto-reset modes.
SAME_STEP, NEXT_STEP, DISABLED = "SameStep", "NextStep", "Disabled"


def batch_size(observation: object, shape: ObservationShape) -> int | None:
    """The number of rows in an observation, or None if it is not a batch."""
    seen = conversion.policy_view(observation, shape)
    if isinstance(shape, dict):
        key = next(iter(shape))
        seen, shape = seen[key], shape[key]
    return len(seen) if len(np.shape(seen)) > len(shape) else None


class VectorisedEnv:
    """A batched env of gym's style as an Env.

    `info` is what rl_games' `get_env_info` gives. The number of envs is whatever the env turns out to have.

    An env `is_private` if it was built for this alone, and no program of the user's holds it.
    """

    def __init__(self, env: Any, info: Tree, device: str, pixels: bool = False, is_private: bool = False) -> None:
        self._env = env
        shape = observation_shape_of(info["observation_space"])
        first = conversion.without_info(env.reset())
        rows, agents = batch_size(first, shape), int(info.get("agents", 1))
        if not rows:
            raise UsageError(f"The vec env returns no batch of observations of shape {shape}. Check its get_env_info.")
        sample = conversion.policy_view(first, shape)
        sample = next(iter(sample.values())) if isinstance(sample, Mapping) else sample
        self._native_device = sample.device if isinstance(sample, Tensor) else None
        self._mode = _autoreset_mode(env)
        self._clock = VecTaskClock.inside(env, is_private)
        self._env_state = HeldEnvState(env)
        self._resetting = torch.zeros(rows, dtype=torch.bool, device=device)  # in the coming step
        self._masks = getattr(env, "get_action_masks", None) or getattr(env, "get_action_mask", None)
        limit, step_time = self._clock.timing() if self._clock else _timing(env)
        actions, value_size = action_space_of(info["action_space"]), info.get("value_size")
        self.spec = EnvSpec(rows // agents, shape, actions, device, agents, limit, step_time, value_size=value_size)
        self._observation = to_observation(first, self.spec)
        self.lacks: tuple[type, ...] = () if self._masks else (Masked,)
        if not (pixels and pictures.is_image(self._observation)):
            self.lacks += (Pixels,)

    def reset(self, seed: int) -> Observation:
        if self._clock:
            self._clock.restore()
        self._env_state.restore()
        conversion.seed_globals(seed)
        observation = self._seeded_reset(seed)
        if self._clock:
            observation = self._clock.restart(self._env)
        self._resetting = torch.zeros_like(self._resetting)
        self._observation = to_observation(observation, self.spec)
        return self._observation

    def _seeded_reset(self, seed: int) -> object:
        if _is_gymnasium_vector(self._env):
            return self._env.reset(seed=seed)[0]
        for layer in layers_of(self._env):
            if _is_gymnasium_vector(layer):
                layer.reset(seed=seed)
                break
            if conversion.has_own_seed(layer):
                layer.seed(seed)
                break
        with lab_clock_at_zero(self._env):
            return conversion.without_info(self._env.reset())

    def hold_env_state(self, changes: Tree) -> dict[str, object]:
        return self._env_state.choose(changes)

    def step(self, actions: Tensor) -> Step:
        spec = self.spec
        # A copy: the env may keep it as its last action, and a CUDA graph writes the next into the same tensor.
        native = actions.to(self._native_device or "cpu", copy=True)
        overdue = self._clock.runs_out().to(spec.device) if self._clock else None
        observation, reward, *ends, info = self._env.step(native if self._native_device else native.numpy())
        reward, ends = self._rewards(reward), [self._flags(values) for values in ends]
        done = ends[0] != 0
        if len(ends) == 2:
            done, timed_out = done | ends[1].bool(), ~done
        else:
            time_outs = from_info(info, TIMEOUT_KEYS, spec)
            timed_out = torch.zeros_like(done) if time_outs is None else time_outs.bool()
        if overdue is not None:
            timed_out = timed_out | overdue

        first = done
        if self._clock.resets_late if self._clock else self._mode == NEXT_STEP:
            first, self._resetting = self._resetting, done
        elif self._clock and self._clock.resets_when_told:
            observation, _ = self._env.reset_done()
        elif self._mode == DISABLED and done.any():
            observation, _ = self._env.reset(options={"reset_mask": done.cpu().numpy()})
        self._observation = to_observation(observation, spec)
        outcomes = outcomes_of(info, spec)
        return Step(self._observation, reward.float(), done & ~timed_out, done & timed_out, first, {}, outcomes)

    def _rewards(self, values: Tensor | np.ndarray) -> Tensor:
        """One reward for each row. Of several it is the first, which rl_games reports."""
        rows = per_row(values, self.spec, self.spec.value_size or 1)
        if rows is None:
            raise conversion.unfit_rewards(np.shape(values), self.spec.rows, self.spec)
        return rows

    def _flags(self, values: Tensor | np.ndarray) -> Tensor:
        rows = per_row(values, self.spec)
        if rows is None:
            shape = tuple(np.shape(values))
            raise UsageError(f"The env's step gave dones of shape {shape}. Make it give ({self.spec.rows},).")
        return rows

    def action_mask(self) -> Tensor:
        assert self._masks
        return conversion.to_mask(self._masks(), self.spec)

    def pixels(self, index: int) -> np.ndarray:
        return pictures.of_observation(self._observation, index * self.spec.num_agents)

    def close(self) -> None:
        if callable(getattr(self._env, "close", None)):
            self._env.close()


def _is_gymnasium_vector(env: object) -> bool:
    gymnasium = sys.modules.get("gymnasium")
    return gymnasium is not None and isinstance(env, gymnasium.vector.VectorEnv) and not conversion.is_pool(env)


def _autoreset_mode(env: object) -> str:
    for layer in layers_of(env):
        if conversion.is_pool(layer):
            return NEXT_STEP
        if _is_gymnasium_vector(layer):
            # Not `metadata` first: vector envs write their mode into a dict that their sub-envs' class owns.
            mode = getattr(layer.unwrapped, "autoreset_mode", None) or layer.metadata.get("autoreset_mode")
            if mode is None:
                return SAME_STEP if sys.modules["gymnasium"].__version__.startswith("0.") else NEXT_STEP
            name = getattr(mode, "value", mode)
            # A wrapper that rl_games can train on resets such an env itself.
            return SAME_STEP if name == DISABLED and layer is not env else name
    return SAME_STEP


def _timing(env: object) -> tuple[int | None, float]:
    """An EnvSpec's episode length and step time."""
    for layer in layers_of(env):
        if hasattr(type(layer), "step_dt"):  # Isaac Lab
            return int(layer.max_episode_length), float(layer.step_dt)
    return None, conversion.step_time_of(env)
