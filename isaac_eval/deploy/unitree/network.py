"""The exported/policy.onnx that Unitree's controller loads: one row of `obs` in, and one row of `actions` out."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from isaac_eval.errors import UsageError
from isaac_eval.trainers.onnx.checkpoints import read_model
from isaac_eval.trainers.onnx.clips import clip_nodes, keep_only, rename
from isaac_eval.trainers.onnx.signature import Port, signature_of

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto

INPUT, OUTPUT = "obs", "actions"
# The controllers come with ONNX Runtime 1.22, which refuses anything later.
_LAST_OPSET, _LAST_IR_VERSION = 22, 10


def for_controller(content: bytes, inputs: int, outputs: int, action_clip: float) -> bytes:
    """An ordinary export of ours, with the controller's names and fixed shapes.

    It has the observation's clip already, and gains the task's clip of actions: a deploy.yaml has no place for either.
    Raises UsageError for a network that the controller cannot run.
    """
    from onnx import TensorProto, helper

    model = read_model(content)
    graph, signature = model.graph, signature_of(model)
    if signature.states:
        raise UsageError(
            "The policy is recurrent, and the controller carries no state from one step to the next. Train one with "
            "a history of observations instead."
        )
    if signature.rows != 1:
        raise UsageError(f"The policy takes {signature.rows} observations at once. Export it from its trainer for one.")
    _suit_runtime(model)
    (observation,), action = signature.observations.values(), signature.action
    keep_only(graph, [action.name])
    inner = {name: rename(graph, name) for name in dict.fromkeys((observation.name, action.name, INPUT, OUTPUT))}
    before = _connection(graph, INPUT, inner[observation.name], observation, math.inf)
    after = _connection(graph, inner[action.name], OUTPUT, action, action_clip)
    nodes = [*before, *graph.node, *after]
    for field in ("node", "input", "output", "value_info"):
        graph.ClearField(field)
    graph.node.extend(nodes)
    graph.input.append(helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, (1, inputs)))
    graph.output.append(helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, (1, outputs)))
    return model.SerializeToString()


def _suit_runtime(model: ModelProto) -> None:
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if opset > _LAST_OPSET:
        raise UsageError(
            f"The policy is ONNX of opset {opset}, and the controller's ONNX Runtime reads {_LAST_OPSET} at most. "
            "Export it from its trainer with an earlier one."
        )
    model.ir_version = min(max(model.ir_version, 4), _LAST_IR_VERSION)  # before 4, each weight had to be an input


def _connection(graph: GraphProto, source: str, target: str, port: Port, clip: float) -> list[NodeProto]:
    """The nodes that lead one value to another, with a clip unless that is infinite."""
    from onnx import helper

    if port.dtype != "float32":
        raise UsageError(f"The policy's {port.name} is {port.dtype}, and the controller has only float32.")
    if clip == math.inf:
        return [helper.make_node("Identity", [source], [target])]
    return clip_nodes(graph, port, source, target, -clip, clip)
