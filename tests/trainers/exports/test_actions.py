"""An export acts as the module that it was made from, at any batch size."""

import numpy as np
import pytest
import torch
from torch import nn

import isaac_eval
from tests.support import SHARED_RUNS, answer_of, needs_shared_runs, run_cli, scores
from tests.trainers.contract import PENDULUM
from tests.trainers.exports.exporting import WORDS, Recurrent, mlp, save_onnx, save_script
from tests.trainers.rsl_rl import saved

SAVERS = {"policy.onnx": save_onnx, "policy.pt": save_script}


class OnlyOneRow(nn.Module):
    """With more rows it runs, and gives other actions."""

    def forward(self, observation):
        return observation - 0.5 * observation.mean(0, keepdim=True)


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("first", [nn.Identity, OnlyOneRow])
def test_an_export_for_one_env_acts_for_any_number(name, first, tmp_path):
    module = nn.Sequential(first(), *mlp(0))
    actor = isaac_eval.load_policy(SAVERS[name](module, tmp_path / name), trust_code=True)
    for rows in (1, 7, 64):
        observations = torch.randn(rows, 3)
        expected = torch.cat([module(row[None]) for row in observations])
        torch.testing.assert_close(actor.act(observations), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("name", SAVERS)
def test_each_env_has_its_own_memory_over_a_sequence_with_resets(name, tmp_path):
    torch.manual_seed(0)
    module, state = Recurrent(), [torch.zeros(2, 6, 5)] * 2
    actor = isaac_eval.load_policy(SAVERS[name](module, tmp_path / name), trust_code=True)
    for observations, dones in zip(torch.randn(20, 6, 3), torch.rand(20, 6) < 0.2):
        expected, *state = module(observations, *state)
        torch.testing.assert_close(actor.act(observations), expected, atol=1e-5, rtol=0)
        actor.reset(dones)
        state = [part * ~dones[None, :, None] for part in state]


@pytest.mark.parametrize("cell", [None, nn.GRU, nn.LSTM])
def test_our_own_export_scores_as_its_checkpoint_and_is_not_scored_with_the_run(cell, tmp_path):
    memory = {f"rnn.rnn.{key}": value for key, value in cell(3, 3).state_dict().items()} if cell else {}
    saved.save(tmp_path, 7, {**saved.actor_state(1), **memory})
    save_onnx(mlp(0), tmp_path / "exported" / "policy.onnx")
    for command in ("play", "export"):
        status, output = run_cli(command, tmp_path, *WORDS[: None if command == "play" else 2])
        assert status == 0, output
    (line,) = scores(tmp_path)
    exported = isaac_eval.evaluate(tmp_path / "eval" / "best.onnx", episodes=4, max_steps=20, **PENDULUM)
    assert exported["epoch"] == 7
    assert exported["return"]["mean"] == pytest.approx(line["return"]["mean"], abs=1e-3)


def test_an_export_that_is_named_leaves_the_runs_best_alone(tmp_path):
    saved.save(tmp_path, 7)
    export = save_onnx(mlp(0), tmp_path / "exported" / "policy.onnx")
    assert run_cli("play", tmp_path, *WORDS)[0] == 0
    before = [(tmp_path / "eval" / name).read_bytes() for name in ("best.pt", "best.json")]
    status, output = run_cli("play", export, *WORDS)
    assert status == 0, output
    assert "policy.onnx" in output
    assert [(tmp_path / "eval" / name).read_bytes() for name in ("best.pt", "best.json")] == before
    status, output = run_cli("play", tmp_path, *WORDS)
    assert status == 0, output
    assert "(0 new)" in output
    answer, output = answer_of("report", export)
    ((ranked,),) = answer["rankings"]
    assert ranked["path"] == str(tmp_path / "eval" / "exported_onnx" / "best.onnx")
    assert "trainer=onnx" in ranked["best"]["scored_with"]["arguments"]


def test_the_onnx_of_a_torchscript_run_is_scored_apart_from_it(tmp_path):
    save_script(mlp(0), tmp_path / "policy.pt")
    assert run_cli("play", tmp_path, "trust_code=True", *WORDS)[0] == 0
    assert run_cli("export", tmp_path, "trust_code=True", *WORDS[:2])[0] == 0
    assert run_cli("play", tmp_path / "eval" / "best.onnx", *WORDS)[0] == 0
    assert len(scores(tmp_path)) == 1


@needs_shared_runs
@pytest.mark.parametrize("name", ["isaaclab_go2_flat", "isaaclab_go2_rough", "mjlab_g1"])
def test_a_real_export_acts_for_a_batch_as_its_checkpoint(name):
    (checkpoint,), (export,) = ((SHARED_RUNS / name).rglob(pattern) for pattern in ("*.pt", "*.onnx"))
    ours, exported = map(isaac_eval.load_policy, (checkpoint, export))
    observations = np.random.default_rng(0).normal(0, 0.05, (16, *ours._spec.observation_shape)).astype(np.float32)
    np.testing.assert_allclose(exported.act(observations), ours.act(observations), rtol=1e-5, atol=1e-5)
