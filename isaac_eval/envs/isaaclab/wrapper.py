"""An env of Isaac Lab as every trainer but rl_games sees it, whose wrapper need then not be installed.

Their wrappers scale nothing and clip no observation. What they do to actions is part of each trainer's policy.
"""

from __future__ import annotations

from typing import Any

import gymnasium
import numpy as np
from torch import Tensor

from isaac_eval.envs.common.observation_groups import ObservationGroups
from isaac_eval.trees import Tree


class ActorView:
    """Gives the actor's observation groups as one vector, with the interface that VectorisedEnv takes."""

    def __init__(self, env: Any, trainer_settings: Tree) -> None:
        self.env = env
        sample = env.reset()[0]
        self._groups = ObservationGroups(trainer_settings, sample)
        self._shape = tuple(self._groups.join(sample).shape[1:])

    def get_env_info(self) -> Tree:
        observations = gymnasium.spaces.Box(-np.inf, np.inf, self._shape)
        return {"observation_space": observations, "action_space": self.env.unwrapped.single_action_space}

    def seed(self, seed: int) -> None:
        self.env.unwrapped.seed(seed)

    def reset(self) -> Tensor:
        return self._groups.join(self.env.reset()[0])

    def step(self, actions: Tensor) -> tuple[object, ...]:
        observation, *outcome = self.env.step(actions)
        return self._groups.join(observation), *outcome

    def close(self) -> None:
        self.env.close()
