"""ONNX files. Only a graph of standard operators that always ends, and gives the same outputs each time, is taken."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

import numpy as np
from google.protobuf.message import DecodeError

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import Checkpoint, CheckpointFormat, check_size
from isaac_eval.settings import Limits
from isaac_eval.trainers.exports import epoch_in
from isaac_eval.trainers.our_exports import FOLDER, is_by_product

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, TensorProto

_FIRST_BYTE = b"\x08"  # the tag of a model's first field, its version
_DATA_FILE = re.compile(r"[^/\\\0]{1,200}[._]data")
_LOOPS = {"Loop", "Scan", "SequenceMap"}
_RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Multinomial", "Bernoulli"}


def read_model(content: bytes) -> ModelProto:
    """The model in a file's content. Raises InvalidCheckpoint."""
    import onnx

    if not content:
        raise InvalidCheckpoint("empty: the file has no bytes")
    if not content.startswith(_FIRST_BYTE):
        raise InvalidCheckpoint("not a checkpoint: it is no ONNX model")
    try:
        model = onnx.ModelProto.FromString(content)
    except DecodeError:
        raise InvalidCheckpoint("corrupt: the ONNX model is cut off or damaged") from None
    if not (model.graph.node and model.opset_import):  # the second is written after the graph
        raise InvalidCheckpoint("truncated: the ONNX model ends before its list of operator sets")
    return model


def _parse(name: str, content: bytes, limits: Limits) -> Checkpoint:
    model = read_model(content)
    epoch = _epoch(model, name)
    _check_operators(model)
    _check_tensors(model, limits)
    for field in ("producer_name", "producer_version", "doc_string", "metadata_props"):
        model.ClearField(field)
    acting = np.frombuffer(model.SerializeToString(deterministic=True), np.uint8)
    return Checkpoint(name, content, {"onnx": {"model": acting}}, epoch, 0)


def _peek(path: Path, limits: Limits) -> tuple[int, int]:
    check_size(path.stat().st_size, limits, "checkpoint_mb", "the file")
    return 0, _epoch(read_model(path.read_bytes()), path.name)


def _epoch(model: ModelProto, name: str) -> int:
    """The epoch that our own exports record, or else the one in the file's name."""
    recorded = next((entry.value for entry in model.metadata_props if entry.key == "epoch"), "")
    return epoch_in(f"_{recorded}.onnx") or epoch_in(name)


def recognises_file(path: Path, limits: Limits) -> bool:
    with path.open("rb") as file:
        return path.suffix == ".onnx" and file.read(1) == _FIRST_BYTE


def graphs_in(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph, and those inside its nodes."""
    yield graph
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        for inner in (*([attribute.g] if attribute.HasField("g") else []), *attribute.graphs):
            yield from graphs_in(inner)


def _tensors(model: ModelProto) -> Iterator[TensorProto]:
    for graph in graphs_in(model.graph):
        yield from graph.initializer
        attributes = [attribute for node in graph.node for attribute in node.attribute]
        yield from (attribute.t for attribute in attributes if attribute.HasField("t"))
        yield from (tensor for attribute in attributes for tensor in attribute.tensors)


def _check_operators(model: ModelProto) -> None:
    if model.functions:
        raise InvalidCheckpoint(f"unsupported: it defines the function {model.functions[0].name[:80]}. Inline it")
    for graph in graphs_in(model.graph):
        for node in graph.node:
            if node.domain not in ("", "ai.onnx") or node.op_type in _LOOPS:
                name = f"{node.domain}.{node.op_type}".lstrip(".")[:80]
                raise InvalidCheckpoint(f"unsafe: it uses {name}, and only standard operators without loops are run")
            if node.op_type in _RANDOM:
                raise InvalidCheckpoint(f"unsupported: it draws numbers with {node.op_type}. Export its mean actions")
        attributes = (attribute for node in graph.node for attribute in node.attribute)
        if graph.sparse_initializer or any(attribute.HasField("sparse_tensor") for attribute in attributes):
            raise InvalidCheckpoint("unsupported: it has sparse tensors")


def _check_tensors(model: ModelProto, limits: Limits) -> None:
    import onnx

    for tensor in _tensors(model):
        if tensor.data_location == tensor.EXTERNAL:
            raise InvalidCheckpoint(f"incomplete: the values of {tensor.name[:80]} are in another file")
        try:
            values = onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError):
            raise InvalidCheckpoint(f"corrupt: {tensor.name[:80]} does not have the size that it gives") from None
        if values.dtype.kind == "f" and np.isnan(values).any():  # a bound may be infinite
            raise InvalidCheckpoint(f"not finite: {tensor.name[:80]} holds NaN")
    try:
        inferred = onnx.shape_inference.infer_shapes(model).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise InvalidCheckpoint(f"corrupt: {str(error)[:120]}") from None
    shapes = [value.type.tensor_type.shape.dim for value in (*inferred.input, *inferred.value_info, *inferred.output)]
    computed = sum(4 * math.prod(max(1, dimension.dim_value) for dimension in shape) for shape in shapes)
    check_size(computed, limits, "checkpoint_mb", "what it computes")  # sizes that show only later: see session.py


def _with_external_data(path: Path, content: bytes, limits: Limits) -> bytes:
    """The model with its weights inside.

    PyTorch's newer exporter leaves the weights in policy.onnx.data. No file of another kind or folder is read.
    """
    model = read_model(content)
    external = [tensor for tensor in _tensors(model) if tensor.data_location == tensor.EXTERNAL]
    if not external:
        return content
    places = [{entry.key: entry.value for entry in tensor.external_data} for tensor in external]
    first, *others = sorted({str(place.get("location")) for place in places})
    if others or not _DATA_FILE.fullmatch(first):
        raise InvalidCheckpoint(f"unsafe: it takes weights from {first[:80]}, and not from one .data file beside it")
    source = path.with_name(first)
    if not source.is_file():
        raise InvalidCheckpoint(f"incomplete: its weights are in {source.name}, which does not lie beside it")
    check_size(source.stat().st_size, limits, "checkpoint_mb", source.name)
    data, total = source.read_bytes(), 0
    for tensor, place in zip(external, places):
        try:
            start, length = int(place.get("offset", 0)), int(place.get("length", len(data)))
        except ValueError:
            raise InvalidCheckpoint(f"corrupt: {tensor.name[:80]} has no place in {source.name}") from None
        if not 0 <= start <= start + length <= len(data):
            raise InvalidCheckpoint(f"incomplete: {source.name} ends before {tensor.name[:80]}")
        total += length
        check_size(total, limits, "checkpoint_mb", "its tensors' size")
        tensor.raw_data = data[start : start + length]
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    return model.SerializeToString()


FORMAT = CheckpointFormat(".onnx", FOLDER, _parse, _peek, gather=_with_external_data, passes_over=is_by_product)
