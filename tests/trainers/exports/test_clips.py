"""An ONNX policy that is exported again takes along the clips that it was scored with."""

import numpy as np
import onnxruntime
import pytest
import torch

from isaac_eval.settings import Job
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.trainers.onnx.clips import with_clips
from isaac_eval.trainers.registry import load_config
from tests.trainers.exports.exporting import AGENT, mlp, save_onnx, write


@pytest.mark.parametrize("opset", [9, 18])
def test_the_graph_clips_observations_and_actions_under_their_own_names(opset, tmp_path):
    module = mlp(0)
    module[2].weight.data *= 4
    content = save_onnx(module, tmp_path / "policy.onnx", opset_version=opset).read_bytes()
    write(tmp_path / "agent.yaml", AGENT)
    config = load_config(Job(str(tmp_path)))
    policy = config.build_policy(EnvSpec(1, (3,), Continuous.symmetric(1, np.inf), "cpu", clip_observations=3.0))
    session = onnxruntime.InferenceSession(with_clips(with_clips(content, policy), policy))
    observations = np.random.default_rng(0).normal(0, 4, (64, 3)).astype(np.float32)
    actions = np.vstack([session.run(["actions"], {"obs": row[None]})[0] for row in observations])
    expected = module(torch.from_numpy(observations).clamp(-3, 3)).clamp(-2, 2).detach()
    np.testing.assert_allclose(actions, expected, atol=1e-5)
    assert np.abs(actions).min() < np.abs(actions).max() == config.action_clip == 2
