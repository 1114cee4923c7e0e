"""Writes a motion into an ONNX policy as BeyondMimic does: the input `time_step` picks a row of each table."""

from __future__ import annotations

import json

import numpy as np

from isaac_eval.formats.motion import PLAYED_KEY, TABLES, PlayedMotion
from isaac_eval.trainers.onnx.checkpoints import read_model
from isaac_eval.trainers.onnx.clips import keep_only
from isaac_eval.trainers.onnx.signature import CLOCK


def gives_motion(content: bytes) -> bool:
    """Whether a model has a motion's frames among its outputs."""
    graph = read_model(content).graph
    return any(value.name == CLOCK for value in graph.input) and any(value.name in TABLES for value in graph.output)


def with_motion(content: bytes, motion: PlayedMotion) -> bytes:
    """The model with this motion, in place of any other. A step outside the clip gives the nearest frame."""
    from onnx import TensorProto, helper, numpy_helper

    model = read_model(content)
    graph = model.graph
    outputs = [value for value in graph.output if value.name not in TABLES]
    keep_only(graph, [value.name for value in outputs])
    read = {name for node in graph.node for name in node.input}
    inputs = [value for value in graph.input if value.name in read and value.name != CLOCK]
    inputs.append(helper.make_tensor_value_info(CLOCK, TensorProto.FLOAT, ("steps", 1)))
    model.ir_version = max(model.ir_version, 4)  # before that, each weight had to be an input

    last = len(motion.tables["joint_pos"]) - 1
    constants: dict[str, np.ndarray] = {
        "first": np.array(0, np.float32),
        "last": np.array(last, np.float32),
        "flat": np.array([-1], np.int64),
    }
    for name, values in {**constants, **motion.tables}.items():
        graph.initializer.append(numpy_helper.from_array(values, f"motion/{name}"))
    nodes = [
        helper.make_node("Max", [CLOCK, "motion/first"], ["motion/raised"]),
        helper.make_node("Min", ["motion/raised", "motion/last"], ["motion/within"]),
        helper.make_node("Reshape", ["motion/within", "motion/flat"], ["motion/steps"]),
        helper.make_node("Cast", ["motion/steps"], ["motion/rows"], to=TensorProto.INT64),
    ]
    for name, table in motion.tables.items():
        nodes.append(helper.make_node("Gather", [f"motion/{name}", "motion/rows"], [name]))
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ("steps", *table.shape[1:])))
    graph.node.extend(nodes)
    for field, entries in (("input", inputs), ("output", outputs), ("value_info", [])):
        graph.ClearField(field)
        getattr(graph, field).extend(entries)
    names = json.dumps({"joint_names": motion.joint_names, "body_names": motion.body_names})
    helper.set_model_props(model, {**{entry.key: entry.value for entry in model.metadata_props}, PLAYED_KEY: names})
    return model.SerializeToString()
