"""Envs as users write them."""

import torch

from isaac_eval.envs.vectorised import VectorisedEnv
from tests import toys


class KeepsItsLastAction(toys.Toy):
    """The reward is the change in the action."""

    def reset(self):
        self.last = torch.zeros(self.rows, 1)
        return torch.zeros(self.rows, 3)

    def step(self, actions):
        reward, self.last = (actions - self.last)[:, 0], actions
        return torch.zeros(self.rows, 3), reward, torch.zeros(self.rows), {}


def test_an_env_may_keep_its_actions_though_a_graph_reuses_their_tensor():
    inner = KeepsItsLastAction(2)
    env, actions = VectorisedEnv(inner, inner.get_env_info(), "cpu"), torch.zeros(2, 1)
    assert [env.step(actions.fill_(value)).reward.tolist() for value in (1.0, 3.0)] == [[1.0, 1.0], [2.0, 2.0]]
