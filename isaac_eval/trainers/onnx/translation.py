"""Recognises a standard network in an ONNX graph, and gives it as a Program with its weights.

The graph is read as what it computes for one env, so a fixed batch size and the exporter's reshaping do not matter.
"""

from __future__ import annotations

import functools
from typing import Any, Callable, Mapping, Sequence

import numpy as np
from onnx import ModelProto, NodeProto, helper

from isaac_eval.policy.program import NotStandard, Program, Recognised, Step
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.trainers.onnx.signature import Signature
from isaac_eval.trainers.onnx.tracing import trace

# A batch of 16 networks at these limits takes about 0.5 GB of a GPU that training needs too.
MOST_WEIGHTS = 2**22
MOST_VALUES = 2**16  # that are computed for one env

# The operators that are the Program's function of the same name, with their attributes and defaults.
_ELEMENTWISE: Mapping[str, Mapping[str, object]] = {
    **{name: {} for name in ("Add", "Sub", "Mul", "Div", "Pow", "Greater", "Less", "Where", "Abs", "Neg", "Exp")},
    **{name: {} for name in ("Erf", "Sqrt", "Reciprocal", "Relu", "Tanh", "Sigmoid", "Softplus", "Softsign", "Mish")},
    **{name: {"alpha": 1.0} for name in ("Elu", "Celu", "Swish")},
    "LeakyRelu": {"alpha": 0.01},
    "Selu": {"alpha": 1.6732632423543772, "gamma": 1.0507009873554805},
    "Gelu": {"approximate": "none"},
}
_GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2]}  # ONNX's, in torch's order
# ONNX's defaults, and the attributes of a cell that computes what torch's does.
_CELL_DEFAULTS = {"direction": "forward", "layout": 0, "input_forget": 0, "linear_before_reset": 0}
_USUAL_CELLS = {"LSTM": _CELL_DEFAULTS, "GRU": {**_CELL_DEFAULTS, "linear_before_reset": 1}}


def recognise(model: ModelProto, signature: Signature, width: int) -> Recognised:
    """The network in a model whose batch axes are open, for flat observations of this width.

    It is not yet checked. Raises NotStandard.
    """
    inputs = [signature.observations[""], *(state.port for state in signature.states)]
    if signature.mask or any(port.dtype != "float32" for port in (*inputs, signature.action)):
        raise NotStandard("a mask, or a type other than float32")
    nodes, samples = trace(model, signature, width, _TRANSLATORS)
    builder = _Builder(samples, [port.name for port in inputs])
    for node in nodes:
        builder.translate(node)
    outputs = tuple(builder.value(name) for name in signature.outputs)
    if not builder.arrays:
        raise NotStandard("no weights")
    program = Program(tuple(builder.steps), outputs, tuple(signature.state_shapes))
    return Recognised(program, ActorWeights(builder.arrays, ""))


class _Builder:
    """Collects a Program's steps and weights. A value is known by its place among the steps."""

    def __init__(self, samples: Mapping[str, np.ndarray], inputs: Sequence[str]) -> None:
        self.samples = samples
        self.steps: list[Step] = []
        self.arrays: dict[str, np.ndarray] = {}
        self._values = self._weights = 0
        self._places = {name: self.add("input", (), samples[name].size) for name in inputs}

    def translate(self, node: NodeProto) -> None:
        """Adds a node's steps. No value is a whole number, so all sizes, axes and indices are constants."""
        outputs = [self.samples[name] for name in node.output if name]
        if any(each.dtype not in (np.float32, bool) or not 0 < each.size <= MOST_VALUES for each in outputs):
            raise NotStandard(f"a {node.op_type} of another type or size")
        places = _TRANSLATORS[node.op_type](self, node)
        if any(node.output[len(places) :]):
            raise NotStandard(f"further outputs of {node.op_type}")
        self._places.update((name, place) for name, place in zip(node.output, places) if name)

    def add(self, kind: str, sources: Sequence[int], width: int, *options: object, **arrays: np.ndarray) -> int:
        self._values += width
        self._weights += sum(array.size for array in arrays.values())
        if self._values > MOST_VALUES or self._weights > MOST_WEIGHTS:
            raise NotStandard("too many values or weights")
        self.arrays.update({f"{len(self.steps)}.{key}": array for key, array in arrays.items()})
        self.steps.append(Step(kind, tuple(sources), width, options))
        return len(self.steps) - 1

    def constant(self, name: str) -> np.ndarray:
        if name in self._places:
            raise NotStandard("weights or bounds that depend on the observation")
        return self.samples[name]

    def given(self, node: NodeProto, index: int, attribute: str = "", default: Any = None) -> Any:
        """A constant input that may be left out, and that older opsets have as an attribute."""
        if name := _input(node, index):
            return self.constant(name)
        return _attributes(node).get(attribute, default)

    def filled(self, values: np.ndarray | float, shape: Sequence[int]) -> int:
        spread = np.broadcast_to(values, shape)
        return self.add("constant", [0], spread.size, values=spread.ravel())

    def value(self, name: str, shape: Sequence[int] | None = None) -> int:
        """The place of a value or a constant, broadcast to this shape."""
        shape = self.samples[name].shape if shape is None else shape
        if name not in self._places:
            return self.filled(self.samples[name], shape)
        return self.pick(self._places[name], np.broadcast_to(self.columns(name), shape))

    def row(self, name: str) -> int:
        """The place of a value that is one vector for each env."""
        if self.samples[name].shape[-1:] != (self.samples[name].size,):
            raise NotStandard("a layer over several vectors")
        return self.value(name)

    def columns(self, name: str) -> np.ndarray:
        """Where each number of a value lies in its flat row."""
        return np.arange(self.samples[name].size).reshape(self.samples[name].shape)

    def pick(self, place: int, columns: np.ndarray) -> int:
        flat = columns.ravel().tolist()
        if flat != list(range(flat[0], flat[0] + len(flat))):
            return self.add("pick", [place], len(flat), *flat)
        if len(flat) < self.steps[place].width:
            return self.add("narrow", [place], len(flat), flat[0], len(flat))
        return place

    def apply(self, kind: str, sources: Sequence[int], *options: object) -> int:
        """A function that gives as many numbers as it takes."""
        return self.add(kind, sources, self.steps[sources[0]].width, *options)

    def shape(self, node: NodeProto) -> tuple[int, ...]:
        return self.samples[node.output[0]].shape


def _input(node: NodeProto, index: int) -> str:
    return node.input[index] if index < len(node.input) else ""


def _attributes(node: NodeProto) -> dict[str, Any]:
    found = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    return {name: value.decode() if isinstance(value, bytes) else value for name, value in found.items()}


def _elementwise(builder: _Builder, node: NodeProto) -> list[int]:
    options = {**_ELEMENTWISE[node.op_type], **_attributes(node)}
    sources = [builder.value(name, builder.shape(node)) for name in node.input]
    return [builder.apply(node.op_type.lower(), sources, *options.values())]


def _extreme(builder: _Builder, node: NodeProto) -> list[int]:
    sources = [builder.value(name, builder.shape(node)) for name in node.input]
    return [functools.reduce(lambda *pair: builder.apply(node.op_type.lower(), pair), sources)]


def _clip(builder: _Builder, node: NodeProto) -> list[int]:
    place = builder.value(node.input[0])
    for index, attribute, kind in ((1, "min", "max"), (2, "max", "min")):
        if (bound := builder.given(node, index, attribute)) is not None:
            place = builder.apply(kind, [place, builder.filled(bound, builder.shape(node))])
    return [place]


def _linear(builder: _Builder, node: NodeProto) -> list[int]:
    options, matrix = _attributes(node), builder.constant(node.input[1])
    if options.get("transA") or matrix.ndim != 2:
        raise NotStandard(f"a {node.op_type} that is no linear layer")
    weight = (matrix if options.get("transB") else matrix.T) * options.get("alpha", 1.0)
    bias = np.broadcast_to(builder.given(node, 2, default=0.0) * options.get("beta", 1.0), (1, len(weight)))
    return [builder.add("linear", [builder.row(node.input[0])], len(weight), weight=weight, bias=bias[0])]


def _layer_norm(builder: _Builder, node: NodeProto) -> list[int]:
    place = builder.apply("standardise", [builder.row(node.input[0])], _attributes(node).get("epsilon", 1e-5))
    for kind, name in zip(("mul", "add"), filter(None, node.input[1:])):
        place = builder.apply(kind, [place, builder.value(name, builder.shape(node))])
    return [place]


def _reduce(builder: _Builder, node: NodeProto) -> list[int]:
    if builder.samples[node.output[0]].size != 1:
        raise NotStandard(f"a {node.op_type} over part of a value")
    return [builder.add(node.op_type.lower(), [builder.value(node.input[0])], 1)]


def _cell(builder: _Builder, node: NodeProto) -> list[int]:
    options, gates = _attributes(node), _GATES[node.op_type]
    units, has_lengths_or_peepholes = options.pop("hidden_size", 0), _input(node, 4) or _input(node, 7)
    if not units or has_lengths_or_peepholes or {**_CELL_DEFAULTS, **options} != _USUAL_CELLS[node.op_type]:
        raise NotStandard(f"an unusual {node.op_type}")

    def reordered(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(gates), units, *values.shape[1:])[gates].reshape(values.shape)

    biases = builder.given(node, 3, default=np.zeros(2 * len(gates) * units)).reshape(2, -1)
    arrays = {}
    for source, name, bias in zip(("ih", "hh"), node.input[1:3], biases):
        arrays[f"weight_{source}_l0"] = reordered(builder.constant(name)[0])
        arrays[f"bias_{source}_l0"] = reordered(bias)
    names = [_input(node, index) for index in ((5, 6) if node.op_type == "LSTM" else (5,))]
    state = [builder.row(name) if name else builder.filled(0.0, [units]) for name in names]
    after = builder.add(node.op_type.lower(), [builder.row(node.input[0]), *state], units * len(state), **arrays)
    hidden, *cell = (builder.pick(after, part) for part in np.arange(units * len(state)).reshape(-1, units))
    return [hidden, hidden, *cell]


def _unchanged(builder: _Builder, node: NodeProto) -> list[int]:
    if builder.samples[node.input[0]].dtype != builder.samples[node.output[0]].dtype:
        raise NotStandard("a cast")
    return [builder.value(node.input[0])]


def _moved(builder: _Builder, node: NodeProto) -> list[int]:
    """The operators that only move numbers are applied to the numbers' columns, which tells where each one goes."""
    place, columns, options = builder.value(node.input[0]), builder.columns(node.input[0]), _attributes(node)
    axis, given = options.get("axis", 0), functools.partial(builder.given, node)
    if node.op_type == "Split":
        parts = np.split(columns, np.cumsum([builder.samples[name].shape[axis] for name in node.output[:-1]]), axis)
    elif node.op_type == "Gather":
        parts = [np.take(columns, given(1), axis)]
    elif node.op_type == "GatherND":
        if options.get("batch_dims"):
            raise NotStandard("a GatherND with batch axes")
        parts = [columns[tuple(np.moveaxis(given(1), -1, 0))]]
    elif node.op_type == "Transpose":
        parts = [columns.transpose(options.get("perm"))]
    elif node.op_type == "Expand":
        parts = [np.broadcast_to(columns, builder.shape(node))]
    else:
        starts, cuts = given(1, "starts"), [slice(None)] * columns.ndim
        axes, steps = given(3, "axes", range(len(starts))), given(4, default=[1] * len(starts))
        for axis, *cut in zip(axes, starts, given(2, "ends"), steps):
            cuts[axis] = slice(*map(int, cut))
        parts = [columns[tuple(cuts)]]
    return [builder.pick(place, part) for part in parts]


def _concat(builder: _Builder, node: NodeProto) -> list[int]:
    sizes = np.cumsum([0, *(builder.samples[name].size for name in node.input)]).tolist()
    joined = builder.add("join", [builder.value(name) for name in node.input], sizes[-1])
    parts = [builder.columns(name) + start for name, start in zip(node.input, sizes)]
    return [builder.pick(joined, np.concatenate(parts, _attributes(node)["axis"]))]


# Each gives the places of its node's outputs.
_TRANSLATORS: Mapping[str, Callable[[_Builder, NodeProto], list[int]]] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(("Max", "Min"), _extreme),
    **dict.fromkeys(("Gemm", "MatMul"), _linear),
    **dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceL2"), _reduce),
    **dict.fromkeys(_GATES, _cell),
    **dict.fromkeys(("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze"), _unchanged),
    **dict.fromkeys(("Slice", "Split", "Gather", "GatherND", "Transpose", "Expand"), _moved),
    "Clip": _clip,
    "Concat": _concat,
    "LayerNormalization": _layer_norm,
}
