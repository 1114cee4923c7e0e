"""Small ONNX files that ask for gigabytes, or for hours, once they run."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import isaac_eval
from isaac_eval import InvalidCheckpoint
from tests.support import results, run_cli, run_program
from tests.trainers.exports.exporting import WORDS, mlp, save_onnx


def greedy(path, side, hidden=True, products=0, above=-1e9):
    """A policy that also fills a square of that side and multiplies it, if an observation is `above` a threshold.

    Unless the side is `hidden` behind the observation, ONNX Runtime can work it out as it opens the file.
    """
    model, node = onnx.load(save_onnx(mlp(0), path)), helper.make_node
    constants = {"side": np.float32([side, side]), "zero": np.float32(0), "above": np.float32(above)}
    model.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    model.graph.node[-1].output[0] = "plain"
    model.graph.node.extend(
        [
            node("ReduceMax", ["obs" if hidden else "side"], ["largest"], keepdims=0),
            node("Greater", ["largest", "above"], ["is_due"]),
            node("Where", ["is_due", "side", "zero"], ["sides"]),
            node("Cast", ["sides"], ["shape"], to=onnx.TensorProto.INT64),
            node("ConstantOfShape", ["shape"], ["square0"]),
            *(node("MatMul", [f"square{index}", "square0"], [f"square{index + 1}"]) for index in range(products)),
            node("ReduceSum", [f"square{products}"], ["sum"], keepdims=0),
            node("Add", ["plain", "sum"], ["actions"]),
        ]
    )
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize("hidden", [True, False])
def test_a_graph_that_makes_over_a_gigabyte_is_refused_with_the_limit(hidden, tmp_path):
    with pytest.raises(InvalidCheckpoint, match=r"^too large.*1024 MB"):
        isaac_eval.load_policy(greedy(tmp_path / "policy.onnx", 16_500, hidden))


def test_a_graph_that_grows_only_for_some_observations_ends_in_a_message(tmp_path):
    greedy(tmp_path / "policy.onnx", 16_500, above=1.01)
    status, output = run_cli("play", tmp_path, *WORDS)
    assert status == 2
    assert "1024 MB" in output


def test_a_graph_that_computes_without_end_is_refused_with_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("isaac_eval.trainers.onnx.session.MOST_SECONDS", 0.3)
    with pytest.raises(InvalidCheckpoint, match=r"^too slow"):
        isaac_eval.load_policy(greedy(tmp_path / "policy.onnx", 1000, products=500))


@pytest.mark.slow
def test_the_command_ends_although_one_operator_is_still_at_work(tmp_path):
    greedy(tmp_path / "policy.onnx", 8000, products=100)
    run_program("player.py", tmp_path, *WORDS, cwd=tmp_path, status=1)
    (line,) = results(tmp_path)
    assert line["reason"].startswith("too slow")


def test_shapes_that_double_at_each_node_are_refused(tmp_path):
    model = onnx.load(save_onnx(mlp(0), tmp_path / "policy.onnx"))
    model.graph.node.append(helper.make_node("Shape", ["obs"], ["shape0"]))
    for index in range(40):
        model.graph.node.append(helper.make_node("Concat", [f"shape{index}"] * 2, [f"shape{index + 1}"], axis=0))
    (tmp_path / "policy.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InvalidCheckpoint, match=r"^too large"):
        isaac_eval.load_policy(tmp_path / "policy.onnx")
