"""A user's env and network get their arguments and inputs as they did in training."""

import logging

import gymnasium
import numpy as np
import pytest
import torch
import yaml
from rl_games.algos_torch import model_builder, network_builder
from rl_games.common import env_configurations, vecenv
from rl_games.torch_runner import Runner

import isaac_eval
from isaac_eval.trees import merge
from tests import toys
from tests.envs.building import rl_games_env
from tests.support import run_cli, scores


@pytest.fixture(autouse=True)
def _restore_logging():
    yield
    logging.getLogger("isaac_eval").handlers.clear()
    logging.getLogger("isaac_eval").propagate = True


class Priced(toys.Toy):
    """Each of its 5 steps pays two prices, and 100 more at home."""

    def __init__(self, count, prices, home=None, seed=0):
        super().__init__(count)
        self.pay = prices.get(1, 0) + prices.get(".*_knee", 0) + 100 * (home == (0, 0))

    def step(self, actions):
        observation, reward, done, info = super().step(actions)
        return observation, np.full_like(reward, self.pay), done, info


class Indexed(toys.Toy):
    """Observes the index 2, and rewards the action."""

    def __init__(self, count=4, seed=0):
        super().__init__(count, noise=0.0)
        self.observation_space = toys.spaces.Box(0, 2, (1,), np.int64)

    def _observe(self):
        return torch.full((self.rows, 1), 2)

    def step(self, actions):
        return super().step(actions.numpy())


class Table(network_builder.NetworkBuilder.BaseNetwork):
    def __init__(self, squash):
        super().__init__()
        self.squash, self.table = squash(), torch.nn.Embedding(3, 1)

    def forward(self, inputs):
        mean = self.squash(self.table(inputs["obs"][:, 0]))
        return mean, 0 * mean, 0 * mean, None


class TableBuilder(network_builder.NetworkBuilder):
    def load(self, params):
        self.squash = params.get("squash", torch.nn.Identity)

    def build(self, name, **_):
        return Table(self.squash)


vecenv.register("PRICED", lambda _, count, **arguments: Priced(count, **arguments))
vecenv.register("INDEXED", lambda _, count, **arguments: Indexed(count, **arguments))
env_configurations.register("priced", {"vecenv_type": "PRICED"})
env_configurations.register("indexed", {"vecenv_type": "INDEXED", "env_creator": Indexed})
model_builder.register_network("table", TableBuilder)

PRICED = merge(toys.PPO, {"config": {"env_name": "priced", "env_config": {"prices": {1: 1, ".*_knee": 10}}}})
AT_HOME = merge(PRICED, {"config": {"env_config": {"home": (0, 0)}}})
TABLE = merge(toys.PPO, {"network": {"name": "table"}, "config": {"env_name": "indexed", "normalize_input": False}})
TABLE_WEIGHTS = {"a2c_network.table.weight": torch.tensor([[0.0], [0.0], [-0.5]])}


@pytest.mark.parametrize(
    ("task", "pay"),
    [({}, 111), ({"env_config": {"prices": {1: 2}}}, 112), ({"env_config.prices..*_knee": 20}, 121)],
)
def test_tuples_and_keys_of_any_spelling_reach_the_env(task, pay):
    assert isaac_eval.evaluate(toys.constant_state(0.0), AT_HOME, episodes=2, task=task)["return"]["mean"] == 5 * pay


@pytest.mark.slow
def test_they_reach_the_workers_env_too(tmp_path):
    (tmp_path / "nn").mkdir()
    toys.save_constant(tmp_path, 1)
    params = merge(PRICED, {"config": {"env_config": {"home": (1, 1)}}})
    task = {"env_config": {"prices": {1: 2}, "home": (0, 0)}}
    isaac_eval.start_worker(tmp_path, params, imports=[__name__], task=task, episodes=2, retest_episodes=0).stop()
    assert [line["return"]["mean"] for line in scores(tmp_path)] == [5 * 112]


def test_the_command_line_changes_keys_of_any_spelling(tmp_path):
    toys.save_constant(toys.toy_run(tmp_path), 1)
    (tmp_path / "toy.yaml").write_text(yaml.safe_dump({"params": PRICED}))
    changes = (
        "eval.task.env_config.prices.1=2",
        "train.params.config.env_config.prices..*_knee=20",
        "eval.scenarios.dear.task.env_config.prices.1=3",
    )
    status, output = run_cli("play", f"dir_to_monitor={tmp_path}", "headless=True", "eval.retest_episodes=0", *changes)
    assert status == 0, output
    assert {line["scenario"]: line["return"]["mean"] for line in scores(tmp_path)} == {"nominal": 110, "dear": 115}


def test_a_tensor_of_indices_stays_one():
    assert isaac_eval.evaluate(TABLE_WEIGHTS, TABLE, episodes=2)["return"]["mean"] == -2.5
    assert isaac_eval.load_policy(TABLE_WEIGHTS, TABLE).act(torch.tensor([2])).tolist() == [-0.5]


def test_noise_leaves_indices_alone():
    result = isaac_eval.evaluate(TABLE_WEIGHTS, TABLE, episodes=2, scenarios={"noisy": {"observation_noise": 1}})
    assert result["scenarios"]["noisy"]["return"]["mean"] == -2.5


def test_a_network_is_sized_by_the_envs_value_size(monkeypatch):
    def build(builder, name, value_size, **_):
        network = Table(builder.squash)
        network.values = torch.nn.Parameter(torch.zeros(value_size))
        return network

    monkeypatch.setattr(TableBuilder, "build", build)
    monkeypatch.setattr(Indexed, "get_env_info", lambda env: {**toys.Toy.get_env_info(env), "value_size": 2})
    weights = {**TABLE_WEIGHTS, "a2c_network.values": torch.zeros(2)}
    assert isaac_eval.evaluate(weights, TABLE, episodes=2)["return"]["mean"] == -2.5
    assert isaac_eval.load_policy(weights, TABLE).act(torch.tensor([2])).tolist() == [-0.5]


def test_a_standard_network_takes_whole_numbers_as_floats():
    model = {key: value for key, value in toys.constant_state(0.5)["model"].items() if "a2c_network" in key}
    policy = isaac_eval.load_policy(model, merge(toys.PPO, {"config": {"normalize_input": False}}))
    assert policy.act(torch.tensor([1, 2, 3])).tolist() == [0.5]


def test_the_drop_in_builds_its_network_with_the_class_that_the_script_chose():
    runner = isaac_eval.use_player(Runner())
    runner.load(
        {"params": merge(TABLE, {"network": {"squash": torch.nn.ReLU}, "config": {"player": {"games_num": 2}}})}
    )
    player = runner.create_player()
    player.model.load_state_dict(TABLE_WEIGHTS, strict=False)
    assert player.run()["return"]["mean"] == 0.0


def test_a_bare_runs_discrete_actions_count_from_zero_as_in_rl_games(monkeypatch):
    class Signed(gymnasium.Env):
        observation_space, action_space = toys.OBSERVATIONS["flat"](), gymnasium.spaces.Discrete(3, start=-1)

        def reset(self, *, seed=None, options=None):
            return np.zeros(3), {}

        def step(self, action):
            return np.zeros(3), action, False, False, {}

    monkeypatch.setitem(env_configurations.configurations, "signed", {"vecenv_type": "RAY", "env_creator": Signed})
    env = rl_games_env("signed")
    env.reset(0)
    assert env.step(torch.tensor([0, 1, 2])).reward.tolist() == [0, 1, 2]
