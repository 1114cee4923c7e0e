"""An Env that resets within the step, as the vec env that rl_games trains on."""

from __future__ import annotations

import numpy as np
from rl_games.common.env_configurations import gym  # Gym or Gymnasium, as the installed rl_games has it
from rl_games.common.ivecenv import IVecEnv
from torch import Tensor

from isaac_eval.capture.cuda_graph import Capture, cuda_capture
from isaac_eval.envs.protocol import Env
from isaac_eval.spaces import ActionSpace, Continuous, Discrete, Observation
from isaac_eval.trainers.rl_games.training.graphed_env import with_graphs


class TrainingEnv(IVecEnv):
    """An Env as a vec env of rl_games. It returns copies, since rl_games keeps them and writes into some."""

    def __init__(self, env: Env, rl_device: str, seed: int, capture: Capture | None = None) -> None:
        if capture is None and env.spec.device.startswith("cuda"):
            capture = cuda_capture(env.spec.device)
        self._env = with_graphs(env, capture) if capture else env
        self._device = rl_device
        self._seed = seed

    def reset(self) -> dict[str, Observation]:
        self._seed += self._env.spec.num_envs
        return {"obs": self._observed(self._env.reset(self._seed))}

    def step(self, actions: Tensor) -> tuple[dict[str, Observation], Tensor, Tensor, dict[str, Tensor]]:
        step = self._env.step(actions.to(self._env.spec.device))
        done = (step.terminated | step.truncated).to(self._device).byte()
        info = {"time_outs": self._copy(step.truncated)}
        return {"obs": self._observed(step.observation)}, self._copy(step.reward), done, info

    def _observed(self, observation: Observation) -> Observation:
        if isinstance(observation, dict):
            return {key: self._copy(part) for key, part in observation.items()}
        return self._copy(observation)

    def _copy(self, values: Tensor) -> Tensor:
        return values.to(self._device, copy=True)

    def get_number_of_agents(self) -> int:
        return self._env.spec.num_agents

    def get_env_info(self) -> dict[str, object]:
        spec, sample = self._env.spec, self._env.reset(self._seed)
        observations = (
            gym.spaces.Dict({key: _box(part) for key, part in sample.items()})
            if isinstance(sample, dict)
            else _box(sample)
        )
        return {"observation_space": observations, "action_space": _space(spec.action_space), "agents": spec.num_agents}


def _box(sample: Tensor) -> gym.spaces.Box:
    if sample.is_floating_point():
        return gym.spaces.Box(-np.inf, np.inf, tuple(sample.shape[1:]), np.float32)
    return gym.spaces.Box(0, 255, tuple(sample.shape[1:]), np.uint8)


def _space(actions: ActionSpace) -> gym.spaces.Space:
    if isinstance(actions, Continuous):
        return gym.spaces.Box(np.array(actions.low, np.float32), np.array(actions.high, np.float32))
    if isinstance(actions, Discrete):
        return gym.spaces.Discrete(actions.choices)
    return gym.spaces.Tuple([gym.spaces.Discrete(choices) for choices in actions.choices])
