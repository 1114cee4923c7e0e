"""What each value of an ONNX graph is for one env, as ONNX Runtime computes it within its limits.

That gives every shape, and every constant however the exporter derived it, with no arithmetic of our own on the graph.
"""

from __future__ import annotations

from typing import Collection, NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, ValueInfoProto, numpy_helper

from isaac_eval.policy.program import NotStandard
from isaac_eval.trainers.onnx.clips import keep_only
from isaac_eval.trainers.onnx.session import LimitedSession
from isaac_eval.trainers.onnx.signature import Signature

_MOST_NODES = 2000
_FIRST_OPSET = 9  # earlier ones broadcast by other rules
_READ_ONLY_THE_SHAPE = ("Shape", "Size")


class Trace(NamedTuple):
    """The nodes whose outputs depend on an observation or a state, and a sample of each value that they use."""

    nodes: list[NodeProto]
    samples: dict[str, np.ndarray]


def trace(original: ModelProto, signature: Signature, width: int, operators: Collection[str]) -> Trace:
    """Runs a model whose batch axes are open on one row. Raises NotStandard unless it needs only these operators."""
    model = ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    keep_only(graph, signature.outputs)
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if len(graph.node) > _MOST_NODES or opset < _FIRST_OPSET:
        raise NotStandard(f"{len(graph.node)} nodes of opset {opset}")

    feed = {signature.observations[""].name: np.zeros((1, width), np.float32)}
    for state in signature.states:
        *depth, _, units = state.port.shape
        feed[state.port.name] = np.zeros((*depth, 1, units), np.float32)
    nodes = _varying_nodes(model, feed, operators)

    used = {name for node in nodes for name in (*node.input, *node.output) if name} | set(signature.outputs)
    samples = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer if tensor.name in used}
    samples.update(feed)
    computed = sorted(used - samples.keys())
    inputs = [value for value in graph.input if value.name in feed]
    for field, entries in (("input", inputs), ("output", [ValueInfoProto(name=name) for name in computed])):
        graph.ClearField(field)
        getattr(graph, field).extend(entries)
    model.ir_version = max(model.ir_version, 4)  # before that, each weight had to be an input
    samples.update(zip(computed, LimitedSession(model).run(computed, feed)))
    return Trace(nodes, samples)


def _varying_nodes(model: ModelProto, inputs: Collection[str], operators: Collection[str]) -> list[NodeProto]:
    varying, nodes = set(inputs), []
    for node in model.graph.node:
        if any(attribute.HasField("g") for attribute in node.attribute):  # a branch can read any value
            raise NotStandard(node.op_type)
        if varying.intersection(node.input) and node.op_type not in _READ_ONLY_THE_SHAPE:
            if node.op_type not in operators:
                raise NotStandard(node.op_type)
            varying.update(filter(None, node.output))
            nodes.append(node)
    return nodes
