"""Envs as users write them."""

import pytest
import torch
from rl_games.common import vecenv

import isaac_eval
from isaac_eval.envs.common.vectorised import VectorisedEnv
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


def test_a_vec_env_need_not_take_a_seed(monkeypatch):
    monkeypatch.setitem(vecenv.vecenv_config, "TOY", lambda name, count: toys.Toy(count, noise=0.0))
    assert isaac_eval.evaluate(toys.constant_state(0.5), toys.PPO, episodes=4)["return"]["mean"] == 2.5


@pytest.mark.parametrize("info", [{"success": None}, {"success": {"grasp": 1}}, [{"success": "no"}] * 4])
def test_a_success_that_is_no_number_is_passed_over(info, monkeypatch):
    step = toys.Toy.step
    monkeypatch.setattr(toys.Toy, "step", lambda env, actions: (*step(env, actions)[:3], info))
    result = isaac_eval.evaluate(toys.constant_state(0.5), toys.PPO, episodes=4)
    assert result["length"]["mean"] == 5
    assert "success_rate" not in result["metrics"]
