"""A standard network is recognised in an ONNX graph, and acts in a batch's slots as ONNX Runtime does."""

import dataclasses
import logging
import math
import sys

import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional

import isaac_eval
from isaac_eval.policy import exported, program
from isaac_eval.policy.exported import ExportedPolicy
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Limits
from isaac_eval.spaces import Continuous, EnvSpec
from isaac_eval.trainers import torchscript
from isaac_eval.trainers.onnx import translation
from isaac_eval.trainers.onnx.checkpoints import FORMAT, read_model
from isaac_eval.trainers.onnx.runtime import open_export
from isaac_eval.trainers.torchscript.runtime import open_export as open_script
from tests.support import SHARED_RUNS, needs_shared_runs
from tests.trainers.contract import PENDULUM
from tests.trainers.exports.exporting import (
    Applying,
    Recurrent,
    RecurrentGru,
    export_checkpoint,
    mlp,
    save_onnx,
    save_script,
)
from tests.trainers.rsl_rl import saved

ROWS = 5


class Normalising(nn.Module):
    """As rl_games' does, with statistics in float64."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.randn(3).double())
        self.register_buffer("variance", torch.rand(3).double())

    def forward(self, values):
        return ((values - self.mean.float()) / (self.variance.float() + 1e-5).sqrt()).clamp(-5.0, 5.0)


class Branching(nn.Module):
    """No check would come upon its second branch."""

    def forward(self, values):
        return values if values[0, 0] < 1e6 else -values


class ClippingInPlace(nn.Module):
    """Torch's exporter loses a change that is read through a view."""

    def forward(self, values):
        view = values.view(-1, 3)
        values.clamp_(-100.0, 100.0)
        return view


class Estimating(nn.Module):
    """An encoder beside the actor, as in HIM."""

    def __init__(self):
        super().__init__()
        self.encoder, self.actor = nn.Linear(3, 6, bias=False), nn.Linear(8, 1)

    def forward(self, values):
        velocity, latent = self.encoder(values.view(values.shape[0], -1).flip(1)).split([2, 4], dim=-1)
        return self.actor(torch.cat([values[:, [2, 0]], velocity, functional.normalize(latent, dim=-1)], dim=1))


ACTIVATIONS = (nn.ELU(0.7), nn.SELU(), nn.ReLU(), nn.LeakyReLU(0.2), nn.Tanh(), nn.Sigmoid(), nn.SiLU(), nn.GELU())
ACTIVATIONS += (nn.GELU("tanh"), nn.Softplus(), nn.Softsign(), nn.Mish(), nn.ReLU6())


def every_activation(values):
    return torch.cat([each(3 * values) for each in ACTIVATIONS], dim=1)


NETWORKS = {
    "normalised": lambda: nn.Sequential(
        Normalising(), nn.Linear(3, 8), nn.LayerNorm(8), nn.Linear(8, 1), nn.Hardtanh()
    ),
    "activations": lambda: nn.Sequential(
        nn.Linear(3, 4), Applying(every_activation), nn.Linear(4 * len(ACTIVATIONS), 1)
    ),
    "estimating": Estimating,
    "lstm": Recurrent,
    "gru": RecurrentGru,
}


def policy_for(spec, slots=1):
    return ExportedPolicy(
        lambda weights: open_export(read_model(weights.arrays["model"].tobytes()), spec), spec, None, slots
    )


def staged(path, inputs=3, actions=1):
    spec = EnvSpec(ROWS, (inputs,), Continuous.symmetric(actions, math.inf), "cpu")
    return policy_for(spec).stage(ActorWeights.of(FORMAT.read(path, Limits()).groups["onnx"]))


def check_stacked(weights, tolerance=1e-4):
    spec, random = weights[0].spec, torch.Generator().manual_seed(1)
    assert weights[0].form is not None
    assert len({each.form for each in weights}) == 1
    stacked = policy_for(dataclasses.replace(spec, num_envs=ROWS * len(weights)), len(weights))
    stacked.load(weights[-1])
    alone = [policy_for(spec) for _ in weights]
    for slot, (policy, own) in enumerate(zip(alone, weights)):
        policy.load(own)
        stacked.load_slot(own, slot)
        assert policy.network.recognised is None
    for observation in 2 * torch.randn(4, ROWS * len(weights), *spec.observation_shape, generator=random):
        expected = torch.cat([policy.act(own) for policy, own in zip(alone, observation.chunk(len(weights)))])
        torch.testing.assert_close(stacked.act(observation), expected, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    "options",
    [
        {"opset_version": 11},
        pytest.param({"opset_version": 20, "do_constant_folding": False}, marks=pytest.mark.slow),
        pytest.param({"dynamo": True, "verbose": False}, marks=pytest.mark.slow),
    ],
    ids=["opset 11", "opset 20", "dynamo"],
)
def test_two_files_of_one_network_share_a_stacked_one(name, options, tmp_path):
    torch.manual_seed(0)
    check_stacked([staged(save_onnx(NETWORKS[name](), tmp_path / f"{each}.onnx", **options)) for each in "ab"])


def test_the_attributes_of_gemm_and_a_weight_that_two_layers_share_are_translated(tmp_path):
    make, random = onnx.helper, torch.Generator().manual_seed(0)
    nodes = [
        make.make_node("Gemm", ["obs", "square", "bias"], ["first"], alpha=0.5, beta=2.0),
        make.make_node("Gemm", ["first", "square"], ["second"], transB=1),
        make.make_node("Selu", ["second"], ["bent"], gamma=0.5),
        make.make_node("MatMul", ["bent", "column"], ["actions"]),
    ]
    shapes = {"square": (3, 3), "bias": (1,), "column": (3, 1)}
    weights = [onnx.numpy_helper.from_array(torch.randn(shapes[key], generator=random).numpy(), key) for key in shapes]
    ports = [[make.make_tensor_value_info(name, 1, (1, size))] for name, size in (("obs", 3), ("actions", 1))]
    graph = make.make_graph(nodes, "policy", *ports, weights)
    onnx.save(make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)]), tmp_path / "policy.onnx")
    check_stacked([staged(tmp_path / "policy.onnx")] * 2)


def test_a_swap_between_any_two_kinds_of_file_acts_as_the_new_one_does(tmp_path, monkeypatch):
    torch.manual_seed(0)
    modules = [mlp(0), mlp(1), Recurrent(), mlp(2, activation=Applying(torch.sin))]
    weights = [staged(save_onnx(each, tmp_path / f"{index}.onnx")) for index, each in enumerate(modules)]
    in_its_runtime = policy_for(weights[0].spec)
    monkeypatch.setattr(exported, "_is_on_a_gpu", lambda spec: True)
    swapped = policy_for(weights[0].spec)
    for index in (0, 1, 2, 2, 3, 0, 3, 2):
        for policy in (in_its_runtime, swapped):
            policy.load(weights[index])
        assert swapped.network.capturable == (index != 3)
        for observation in torch.randn(3, ROWS, 3):
            torch.testing.assert_close(swapped.act(observation), in_its_runtime.act(observation))


@pytest.mark.parametrize("cell", [None, nn.GRU, nn.LSTM])
def test_our_own_export_is_recognised(cell, tmp_path):
    memory = {f"rnn.rnn.{key}": value for key, value in cell(3, 3, 2).state_dict().items()} if cell else {}
    saved.save(tmp_path, 7, {**saved.actor_state(1), **memory})
    (path,) = tmp_path.glob("*.pt")
    resolved = resolve(make_job(path, {"single": True, **PENDULUM}))
    check_stacked([staged(export_checkpoint(resolved, path))] * 2)


@pytest.mark.parametrize(
    "function",
    [torch.sin, lambda values: values - values.mean(0, keepdim=True), lambda values: values.double().exp().float()],
    ids=["an unknown operator", "across envs", "float64"],
)
def test_any_other_graph_is_left_to_onnx_runtime(function, tmp_path):
    assert staged(save_onnx(mlp(0, activation=Applying(function)), tmp_path / "policy.onnx")).form is None


def test_a_cell_with_an_option_that_is_not_translated_is_left_to_onnx_runtime(tmp_path):
    model = onnx.load(path := save_onnx(Recurrent(), tmp_path / "policy.onnx"))
    cell = next(node for node in model.graph.node if node.op_type == "LSTM")
    cell.attribute.append(onnx.helper.make_attribute("clip", 1e6))  # too wide for any check to meet
    onnx.save(model, path)
    assert staged(path).form is None


def test_a_translation_that_gives_other_actions_is_not_used(tmp_path, monkeypatch):
    path = save_onnx(mlp(0), tmp_path / "policy.onnx")
    assert staged(path).form is not None
    monkeypatch.setitem(program.FUNCTIONS, "elu", lambda values, alpha: functional.elu(values, 1.01 * alpha))
    assert staged(path).form is None


@pytest.mark.parametrize("limit", ["MOST_WEIGHTS", "MOST_VALUES"])
def test_a_network_that_would_take_too_much_of_the_gpu_is_left_to_onnx_runtime(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(translation, limit, 15)
    assert staged(save_onnx(mlp(0), tmp_path / "policy.onnx")).form is None


def staged_script(module, path):
    spec = EnvSpec(ROWS, (3,), Continuous.symmetric(1, math.inf), "cpu")
    members = torchscript.FORMAT.read(save_script(module, path), Limits()).groups["members"]
    return ExportedPolicy(lambda weights: open_script(weights, spec), spec, None).stage(ActorWeights.of(members))


def test_a_standard_network_in_torchscript_is_recognised(tmp_path):
    modules = [nn.Sequential(Normalising(), mlp(seed)) for seed in range(2)]
    check_stacked([staged_script(module, tmp_path / "policy.pt") for module in modules])


@pytest.mark.parametrize("make", [Recurrent, lambda: nn.Sequential(Branching(), mlp(0))])
def test_torchscript_with_memory_or_a_branch_is_left_to_torch(make, tmp_path, capfd):
    assert staged_script(make(), tmp_path / "policy.pt").form is None
    assert not any(capfd.readouterr())


def test_without_the_onnx_extra_torchscript_is_left_to_torch(tmp_path, monkeypatch, caplog):
    monkeypatch.delattr("isaac_eval.trainers.onnx.translation")
    monkeypatch.delitem(sys.modules, translation.__name__)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with caplog.at_level(logging.DEBUG, exported.log.name):
        assert staged_script(mlp(0), tmp_path / "policy.pt").form is None
    assert "without onnx" in caplog.text


def test_a_graph_that_lacks_a_wide_clip_of_its_program_is_not_used(tmp_path):
    assert staged_script(nn.Sequential(nn.Hardtanh(-100.0, 100.0), mlp(0)), tmp_path / "policy.pt").form is not None
    assert staged_script(nn.Sequential(ClippingInPlace(), mlp(0)), tmp_path / "policy.pt").form is None


@needs_shared_runs
@pytest.mark.slow
def test_every_real_export_is_recognised():
    for path in sorted(SHARED_RUNS.rglob("*.onnx")):
        spec = isaac_eval.load_policy(path)._spec
        check_stacked([staged(path, *spec.observation_shape, len(spec.action_space.low))] * 2, 1e-3)
