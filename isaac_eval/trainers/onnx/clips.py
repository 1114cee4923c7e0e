"""Writes into an ONNX policy the clips that it was scored with, which its trainer applied outside the network."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Iterable

import numpy as np

from isaac_eval.policy.weights import ActorWeights
from isaac_eval.settings import Limits
from isaac_eval.trainers.onnx.checkpoints import FORMAT, graphs_in, read_model
from isaac_eval.trainers.onnx.signature import Port, signature_of

if TYPE_CHECKING:
    from onnx import GraphProto, NodeProto

    from isaac_eval.policy.policy import Policy


def with_clips(content: bytes, policy: Policy) -> bytes:
    """The model in `content`, acting as it does inside `policy`. Its inputs and outputs keep their names.

    Raises InvalidCheckpoint for a model that `policy` cannot run.
    """
    model = read_model(content)
    graph, signature, nodes = model.graph, signature_of(model), []
    for port in signature.observations.values():
        if policy.clip < math.inf and port.dtype.startswith("float"):
            inner = rename(graph, port.name)
            nodes += clip_nodes(graph, port, port.name, inner, -policy.clip, policy.clip)
    after: list[NodeProto] = []
    if bounds := policy.action_bounds:
        port = signature.action
        after = clip_nodes(graph, port, rename(graph, port.name), port.name, bounds.low, bounds.high)
    nodes += [*graph.node, *after]
    graph.ClearField("node")
    graph.node.extend(nodes)
    clipped = model.SerializeToString()
    policy.stage(ActorWeights.of(FORMAT.parse("", clipped, Limits()).groups["onnx"]))  # runs it once
    return clipped


def rename(graph: GraphProto, name: str) -> str:
    """Gives a value a new name wherever a node uses it, and returns that name."""
    nodes = [node for inner in graphs_in(graph) for node in inner.node]
    used, new = {each for node in nodes for each in (*node.input, *node.output)}, f"{name}/inner"
    while new in used:
        new += "_"
    for names in (names for node in nodes for names in (node.input, node.output)):
        names[:] = [new if each == name else each for each in names]
    return new


def keep_only(graph: GraphProto, outputs: Iterable[str]) -> None:
    """Removes all that these outputs do not depend on, such as the motion inside a tracking policy."""
    needed, kept = set(outputs), []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            inner = (each for attribute in node.attribute if attribute.HasField("g") for each in graphs_in(attribute.g))
            needed.update(node.input, *(part.input for each in inner for part in each.node))
            kept.append(node)
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    for field, entries in (("node", kept[::-1]), ("initializer", weights)):
        graph.ClearField(field)
        getattr(graph, field).extend(entries)


def clip_nodes(
    graph: GraphProto, port: Port, source: str, target: str, low: float | Iterable[float], high: float | Iterable[float]
) -> list[NodeProto]:
    """The nodes that clip `source` into `target`. They are Max and Min, since Clip's form varies with the opset."""
    from onnx import helper, numpy_helper

    stem = max(source, target, key=len)  # the name that no other value has
    for side, bound in (("low", low), ("high", high)):
        graph.initializer.append(numpy_helper.from_array(np.asarray(bound, port.dtype), f"{stem}/{side}"))
    return [
        helper.make_node("Max", [source, f"{stem}/low"], [f"{stem}/raised"]),
        helper.make_node("Min", [f"{stem}/raised", f"{stem}/high"], [target]),
    ]
