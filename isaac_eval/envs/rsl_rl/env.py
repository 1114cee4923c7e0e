"""Any env with the interface of rsl_rl's VecEnv, in each version's style. This imports no rsl_rl."""

from __future__ import annotations

import math
import sys
from typing import Any, Mapping

import torch
from torch import Tensor

from isaac_eval.envs.common import conversion
from isaac_eval.envs.common.conversion import layers_of, per_row
from isaac_eval.envs.common.episode_clock import rewind
from isaac_eval.envs.common.observation_groups import ObservationGroups
from isaac_eval.envs.common.task_snapshot import TaskSnapshot
from isaac_eval.envs.protocol import Env, Step
from isaac_eval.envs.request import EnvRequest
from isaac_eval.envs.rsl_rl import legged_gym
from isaac_eval.errors import UsageError
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.trees import Tree

_USAGE = "Write simulator=rsl_rl task=module:function imports=[module], or name a task of legged_gym with its package."
_ATTRIBUTES = ("num_envs", "num_actions", "max_episode_length", "episode_length_buf", "device", "get_observations")


class RslRlEnv:
    """A VecEnv as an Env. It resets within an episode's last step, and need have neither a `reset` nor a seed."""

    def __init__(self, env: Any, trainer_settings: Tree, device: str) -> None:
        for name in _ATTRIBUTES:
            if not hasattr(env, name):
                raise UsageError(f"{type(env).__name__} is no VecEnv of rsl_rl: it has no {name}. {_USAGE}")
        self._env = env
        # Rounded up, since legged_gym's is a float. Tasks end an episode at that step, or at the one after it.
        self._limit = math.ceil(torch.as_tensor(env.max_episode_length).max())
        layers = list(layers_of(env))
        step_times = (getattr(layer, name, None) for layer in layers for name in ("step_dt", "dt"))
        step_time = next((float(time) for time in step_times if isinstance(time, (int, float))), EnvSpec.step_time)
        self._restart()  # some make their buffers only then
        sample = self._observe()
        self._groups = ObservationGroups(trainer_settings, sample)
        shape, actions = tuple(self._groups.join(sample).shape[1:]), Continuous.symmetric(env.num_actions, math.inf)
        self.spec = EnvSpec(env.num_envs, shape, actions, device, 1, self._limit + 1, step_time)
        self._snapshot = TaskSnapshot(layers[-1], vars(layers[-1]).keys())

    def reset(self, seed: int) -> Tensor:
        self._snapshot.restore()
        conversion.seed_globals(seed)
        if conversion.has_own_seed(self._env):
            self._env.seed(seed)
        self._restart()
        return self._for_policy(self._observe())

    def _restart(self) -> None:
        env = self._env
        if callable(getattr(env, "reset", None)):
            env.reset()
        else:
            env.episode_length_buf[:] = self._limit
            if not self._step(torch.zeros(env.num_envs, env.num_actions))[2].all():
                raise UsageError(
                    f"{type(env).__name__} did not start new episodes when its episode_length_buf reached "
                    "max_episode_length, so it cannot be scored. Give it a reset()."
                )
        if env.episode_length_buf.max() > 1:  # drawn at random; legged_gym's reset takes one step
            rewind(env.episode_length_buf)

    def _observe(self) -> Tensor | Mapping[str, Tensor]:
        observation = self._env.get_observations()
        return observation[0] if isinstance(observation, tuple) else observation  # 2.x adds its extras

    def _for_policy(self, observation: Tensor | Mapping[str, Tensor]) -> Tensor:
        return self._groups.join(observation).to(self.spec.device, torch.float32)

    def _step(self, actions: Tensor) -> tuple[Tensor | Mapping[str, Tensor], Tensor, Tensor, object]:
        # A copy: the env may keep it as its last action, and a CUDA graph writes the next into the same tensor.
        returned = self._env.step(actions.to(self._env.device, copy=True))
        if len(returned) not in (4, 5):  # 1.0 has the critic's observation second
            raise UsageError(
                f"The step of {type(self._env).__name__} returns {len(returned)} values, which no version of rsl_rl "
                "takes. Wrap it to return observations, rewards, dones and extras, for task=module:function."
            )
        observation, *_, reward, done, extras = returned
        return observation, reward, done, extras

    def step(self, actions: Tensor) -> Step:
        spec, env = self.spec, self._env
        runs_out = (env.episode_length_buf + 1 >= env.max_episode_length).to(spec.device)
        observation, rewards, dones, extras = self._step(actions)
        reward, done = per_row(rewards, spec), per_row(dones, spec)
        if reward is None or done is None:
            raise UsageError(
                f"The env's step gave rewards of shape {tuple(rewards.shape)} and dones of shape "
                f"{tuple(dones.shape)}. Make it give ({spec.rows},) of each."
            )
        time_outs = conversion.from_info(extras, conversion.TIMEOUT_KEYS, spec)  # a finite horizon reports none
        done, timed_out = done.bool(), runs_out if time_outs is None else time_outs.bool()
        outcomes = conversion.outcomes_of(extras, spec)
        return Step(
            self._for_policy(observation), reward.float(), done & ~timed_out, done & timed_out, done, {}, outcomes
        )

    def close(self) -> None:
        if callable(getattr(self._env, "close", None)):
            self._env.close()


def make_env(request: EnvRequest) -> Env:
    """Builds a task of legged_gym, or calls the user's `module:function`."""
    # Only the command line may name a function. A run folder's task never has this origin.
    if request.origin != "rsl_rl" or not request.task_name:
        raise UsageError(f"simulator=rsl_rl needs the env's name, and a run that records none of its own. {_USAGE}")
    module, colon, function = request.task_name.partition(":")
    if not colon:
        task, assumptions = legged_gym.make_task(request)
        env = RslRlEnv(task, request.trainer_settings, request.device)
        for sentence in assumptions:
            conversion.add_assumption(env, sentence)
        return env
    if module not in sys.modules:
        raise UsageError(f"task={request.task_name}, but {module} is not imported. Add imports=[{module}].")
    factory = getattr(sys.modules[module], function, None)
    if not callable(factory):
        raise UsageError(f"task={request.task_name}, but {module} has no function {function}. Check the name.")
    return RslRlEnv(factory(request.num_envs, request.device), request.trainer_settings, request.device)
