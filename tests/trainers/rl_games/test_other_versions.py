"""Networks of rl_games 2.0, of IsaacGymEnvs and of forks are played as their trainer would, or refused by name.

Plain torch stands in for rl_games 2.0 here. test_matches_rl_games_2.py has the real one.
"""

import math

import pytest
import torch
import yaml
from rl_games.algos_torch import model_builder, network_builder
from rl_games.torch_runner import Runner
from torch import nn

import isaac_eval
from isaac_eval.trees import lookup, merge, nest
from tests import toys
from tests.networks import CNN, SAC, kind
from tests.support import make_run, run_cli, save_untrained, scores

SMALL = ("headless=True", "eval.episodes=2", "eval.max_steps=5", "eval.retest_episodes=0")
SPACES = {"observation_space": toys.OBSERVATIONS["flat"](), "action_space": toys.ACTIONS["unit"]()}


def softplus(value):
    return math.log1p(math.exp(value))


def edit_config(path, changes):
    path.write_text(yaml.safe_dump(merge(yaml.safe_load(path.read_text()), nest(changes))))


@pytest.mark.parametrize("way", ["fixed", "state-dependent", "through rl_games' model"])
@pytest.mark.parametrize(
    ("keys", "sigma"),
    [
        ({"min_sigma": 0.2}, math.exp(-1) + 0.2),
        ({"logstd_bounds": [-5, -2]}, math.exp(-2)),
        ({"logstd_bounds": [0, 2], "min_sigma": 0.5}, 1.5),
        ({"sigma_parametrization": "softplus", "min_sigma": 0.2, "logstd_bounds": [0, 2]}, softplus(-1) + 0.2),
        ({"sigma_parametrization": "linear", "min_sigma": 0.3}, 0.3 + softplus(-1.3)),
        ({"sigma_parametrization": "scalar"}, 0.001 + softplus(-1.001)),
    ],
)
def test_actions_are_sampled_with_the_sigma_of_rl_games_2(keys, sigma, way):
    state = toys.constant_state(0.0)
    network = {"space": {"continuous": {**keys, "fixed_sigma": way != "state-dependent"}}}
    network["normalization"] = "layer_norm" if way.startswith("through") else None
    state["model"]["a2c_network.sigma"] -= 1
    if way == "state-dependent":
        bias = state["model"].pop("a2c_network.sigma")
        state["model"].update({"a2c_network.sigma.weight": torch.zeros(1, 8), "a2c_network.sigma.bias": bias})
    policy = isaac_eval.load_policy(state, kind(network, config={"clip_actions": False}), **SPACES)
    torch.manual_seed(0)
    noise = torch.randn(100, 1)
    torch.manual_seed(0)
    torch.testing.assert_close(policy.act(torch.zeros(100, 3), deterministic=False), sigma * noise)


def test_training_samples_as_scoring_does(tmp_path, monkeypatch):
    from isaac_eval.trainers.rl_games.training.vec_env import TrainingEnv

    monkeypatch.chdir(tmp_path)
    taken, step = [], TrainingEnv.step
    monkeypatch.setattr(TrainingEnv, "step", lambda env, actions: taken.append(actions) or step(env, actions))
    words = ("task=Cartpole", "num_envs=32", "max_iterations=1", "train.params.torch_threads=1")
    assert run_cli("train", *words, "+train.params.network.space.continuous.logstd_bounds=[-9,-8]")[0] == 0
    assert torch.cat(taken).std() < 0.4  # 0.7 with a sigma of 1, after the clip


def mlp_of(norm, places, *last):
    torch.manual_seed(0)
    layers = []
    for index, inputs in enumerate((3, 8)):
        layers += [nn.Linear(inputs, 8), nn.ELU(), *([norm(8)] if index in places else [])]
    mlp = nn.Sequential(*layers, *last)
    for values in mlp.state_dict().values():
        if values.is_floating_point() and values.dim() == 1:
            values.uniform_(0.5, 1.5)
    return mlp.eval()


@pytest.mark.parametrize(
    ("network", "norm", "places"),
    [
        ({"normalization": "layer_norm"}, nn.LayerNorm, (0, 1)),
        ({"normalization": "layer_norm", "mlp": {"norm_only_first_layer": True}}, nn.LayerNorm, (0,)),
        ({"normalization": "batch_norm"}, nn.BatchNorm1d, (0, 1)),
    ],
)
def test_an_mlp_has_its_norms_if_the_weights_do(network, norm, places):
    """rl_games 1.6 trains the same config without them. One policy takes either file."""
    params = kind(network, config={"normalize_input": False, "clip_actions": False})
    observations, policy = torch.linspace(-2, 2, 15).view(5, 3), None
    for own_places in (places, (), places):
        mlp, mean = mlp_of(norm, own_places), nn.Linear(8, 1)
        state = {**mlp.state_dict(prefix="a2c_network.actor_mlp."), **mean.state_dict(prefix="a2c_network.mu.")}
        state["a2c_network.sigma"] = torch.zeros(1)
        policy = policy or isaac_eval.load_policy(state, params, **SPACES)
        policy.load(state)
        torch.testing.assert_close(policy.act(observations), mean(mlp(observations)).detach())
    assert isaac_eval.evaluate(state, merge(params, nest({"config.env_config.actions": "unit"})))["episodes"] == 64


@pytest.mark.parametrize("places", [(0, 1), ()])
def test_sacs_actor_has_its_norms_if_the_weights_do(places):
    params = merge(kind(**SAC), nest({"network.normalization": "layer_norm", "config.normalize_input": False}))
    trunk, observations = mlp_of(nn.LayerNorm, places, nn.Linear(8, 2)), torch.linspace(-2, 2, 15).view(5, 3)
    policy = isaac_eval.load_policy({"actor": trunk.state_dict(prefix="trunk.")}, params, **SPACES)
    torch.testing.assert_close(policy.act(observations), trunk(observations)[:, :1].tanh().detach())


def test_isaacgymenvs_multiplies_the_units_that_it_saved_and_we_saved_them_multiplied(tmp_path):
    run = make_run(tmp_path / "run")
    file = save_untrained(run, 1)
    edit_config(run / "config.yaml", {"train.params.network.mlp.model_size_multiplier": 2})
    ours = isaac_eval.load_policy(file).act(torch.ones(4))
    theirs = yaml.safe_load((run / "config.yaml").read_text())
    del theirs["isaac_eval"]
    lookup(theirs, "train.params.network.mlp")["units"] = [16, 16]
    (run / "config.yaml").write_text(yaml.safe_dump(theirs))
    assert torch.equal(isaac_eval.load_policy(file).act(torch.ones(4)), ours)
    assert run_cli("play", f"checkpoint={file}", *SMALL)[0] == 0


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"space.continuous.max_sigma": 2.0}, "has space.continuous.max_sigma"),
        ({"mlp.residual": True}, "has mlp.residual"),
        ({"cnn.convs": [{**CNN["cnn"]["convs"][0], "dilation": 2}]}, "has cnn.convs.dilation, lacks cnn.type"),
        ({"cnn.output_dim": 8}, "lacks cnn.type"),
    ],
)
def test_a_forks_network_is_refused_by_its_key_its_file_and_the_remedy(changes, named, tmp_path):
    run = toys.toy_run(tmp_path / "run")
    edit_config(run / "toy.yaml", {f"params.network.{key}": value for key, value in changes.items()})
    status, output = run_cli("play", f"checkpoint={toys.save_constant(run, 1)}", *SMALL)
    assert status == 2, output
    assert [text for text in (named, str(run / "toy.yaml"), "imports=") if text not in output] == []


def test_an_unknown_sigma_parametrization_is_refused():
    with pytest.raises(isaac_eval.UsageError, match="sigma_parametrization is 'sigmoid'"):
        isaac_eval.load_policy(
            toys.constant_state(0.0), kind(nest({"space.continuous.sigma_parametrization": "sigmoid"})), **SPACES
        )


def test_the_remedy_for_a_forks_network_works_and_the_drop_in_needs_none(tmp_path, monkeypatch):
    monkeypatch.setitem(model_builder.NETWORK_REGISTRY, "fork", lambda: network_builder.A2CBuilder())
    run = toys.toy_run(tmp_path / "run")
    file = toys.save_constant(run, 1)
    edit_config(run / "toy.yaml", {"params.network.mlp.residual": False})
    assert run_cli("play", f"checkpoint={file}", "train.params.network.name=fork", *SMALL)[0] == 0
    player = {"evaluation": True, "dir_to_monitor": str(run), "games_num": 4}
    runner = isaac_eval.use_player(Runner())
    runner.load(merge(yaml.safe_load((run / "toy.yaml").read_text()), nest({"params.config.player": player})))
    monkeypatch.setattr("isaac_eval.terminal.Terminal.show_log", lambda terminal: terminal)
    runner.run({"train": False, "play": True})
    assert [line["episodes"] for line in scores(run)] == [2, 4]
