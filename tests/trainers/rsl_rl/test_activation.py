"""A run that saved no config is played with the activation that it was trained with."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn

import isaac_eval
from isaac_eval.settings import Job
from isaac_eval.trainers.registry import load_config
from tests.support import Program, run_cli, scores
from tests.trainers.exports.exporting import save_onnx, save_script
from tests.trainers.rsl_rl import saved

SMALL = ("task=Cartpole", "headless=True", "eval.episodes=8", "eval.retest_episodes=0", "eval.max_steps=60")
GAINS = torch.tensor([-0.02, -0.03, -0.5, -0.05])


def balancer(activation):
    """A linear controller of Cartpole, with two offsets that cancel only under this activation."""
    network = nn.Sequential(nn.Linear(4, 2), activation, nn.Linear(2, 1)).requires_grad_(False)
    network[0].weight[:] = torch.stack([GAINS, torch.zeros(4)])
    network[0].bias[:] = torch.tensor([4.0, -2.0])
    network[2].weight[:] = 1
    network[2].bias -= network(torch.zeros(4))
    return network


def save(run, iteration, network):
    state = {f"mlp.{key}": value for key, value in network.state_dict().items()}
    return saved.save(run, iteration, {**state, "distribution.std_param": torch.ones(1)})


def untrained(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(4, 2), nn.ELU(), nn.Linear(2, 1))


def activation_of(run):
    return load_config(Job(str(run))).actor.activation


@pytest.mark.parametrize(("name", "export"), [("exported/policy.onnx", save_onnx), ("policy_1.pt", save_script)])
@pytest.mark.parametrize(
    ("kind", "expected"),
    [(nn.SELU, "selu"), (nn.LeakyReLU, "lrelu"), (nn.SiLU, "swish"), (nn.GELU, "gelu"), (nn.Mish, "mish")],
)
def test_it_is_read_from_an_export_beside_the_checkpoint(name, export, kind, expected, tmp_path, monkeypatch):
    network = balancer(kind())
    path = save(tmp_path, 5, network)
    export(network, tmp_path / name, *([4] if export is save_onnx else []))
    monkeypatch.setattr(torch.jit, "load", lambda *_, **__: pytest.fail("TorchScript was loaded"))
    config, observations = load_config(Job(str(tmp_path))), torch.randn(5, 4) * 4
    assert (config.actor.activation, config.assumptions()) == (expected, [])
    torch.testing.assert_close(isaac_eval.load_policy(path).act(observations), network(observations))


def test_neither_an_export_of_another_network_nor_one_of_ours_is_evidence(tmp_path):
    path = save(tmp_path, 5, untrained(0))
    other = nn.Sequential(nn.Linear(4, 7), nn.SELU(), nn.Linear(7, 1))
    save_onnx(other, tmp_path / "exported" / "policy.onnx", 4)
    save_script(other, tmp_path / "exported" / "policy.pt")
    elsewhere = ("activation=tanh", f"eval.out={tmp_path / 'other'}", f"out={tmp_path / 'ours.onnx'}")
    assert run_cli("export", path, *elsewhere)[0] == 0
    assert "elu is assumed" in load_config(Job(str(tmp_path))).assumptions()[0]


def test_the_one_that_clearly_does_better_is_found_once_and_used_by_every_command(tmp_path):
    network = balancer(nn.SELU())
    save(tmp_path, 0, untrained(0))
    save(tmp_path, 50, network)
    status, output = run_cli("play", tmp_path, *SMALL, "eval.max_steps=150")  # long enough for an idle pole to fall
    assert status == 0, output
    assert scores(tmp_path, epoch=50)[0]["metrics"]["fall_rate"] == 0
    assert "selu is assumed" in " ".join(json.loads((tmp_path / "eval" / "best.json").read_text())["assumptions"])

    tried = (tmp_path / "eval" / "activation.json").stat().st_mtime_ns
    status, output = run_cli("check", tmp_path, "min.return=40", "eval.task.env.episodeLength=150")
    assert status == 0, output
    status, output = run_cli("export", tmp_path)
    assert status == 0, output
    observations = torch.randn(5, 4)
    session = onnxruntime.InferenceSession(tmp_path / "eval" / "best.onnx")
    (actions,) = session.run(None, {"observation": observations.numpy()})
    np.testing.assert_allclose(actions, network(observations), atol=1e-5)
    assert (tmp_path / "eval" / "activation.json").stat().st_mtime_ns == tried


def test_a_file_that_was_never_scored_is_tried_before_it_is_exported(tmp_path):
    status, output = run_cli("export", save(tmp_path, 50, balancer(nn.SELU())), "task=Cartpole")
    assert status == 0, output
    assert "selu is assumed" in output


def test_the_viewer_of_a_run_that_was_never_scored_tries_it_too(tmp_path):
    from isaac_eval.app.view import build_setup

    save(tmp_path, 50, balancer(nn.SELU()))
    setup = build_setup(Job(str(tmp_path), task="Cartpole", follow=True))
    setup.simulation.env.close()
    assert activation_of(tmp_path) == "selu"
    assert setup.is_current()


@pytest.mark.parametrize("network", [balancer(nn.ELU()), untrained(1)], ids=["trained with it", "untrained"])
def test_elu_stays_where_nothing_clearly_beats_it(network, tmp_path):
    save(tmp_path, 50, network)
    assert "elu is assumed" in run_cli("play", tmp_path, *SMALL)[1]
    assert activation_of(tmp_path) == "elu"


@pytest.mark.slow
def test_a_follower_tries_again_once_its_run_has_learnt(tmp_path):
    run = tmp_path / "run"
    save(run, 0, untrained(0))
    with Program("player.py", run, *SMALL, "evaluation=True", "eval.idle_priority=False", cwd=tmp_path) as player:
        player.wait_for(lambda: scores(run, epoch=0))
        save(run, 50, balancer(nn.SELU()))
        player.wait_for(lambda: any(line["metrics"]["fall_rate"] == 0 for line in scores(run, epoch=50)))
        assert player.interrupt() == 0
    assert activation_of(run) == "selu"
