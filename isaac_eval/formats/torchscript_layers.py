"""Reads a small TorchScript network as a list of layers, and runs nothing of it.

The file holds the weights, and the source of each module's `forward`. That source is followed as text, and it must be
one chain of the layers below. Anything else is refused by name.
"""

from __future__ import annotations

import ast
import re
from typing import Any, NamedTuple, Sequence

import numpy as np

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.inert_pickle import Call, TensorRef
from isaac_eval.formats.torch_zip import Script

# Each with the defaults of the numbers that follow its input.
ACTIVATIONS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(("relu", "selu", "silu", "sigmoid", "softsign", "tanh"), ()),
    "elu": (1.0,),
    "leaky_relu": (0.01,),
    "softplus": (1.0, 20.0),
}
_RESHAPES = ("squeeze", "unsqueeze", "flatten", "contiguous")
_TORCH_FUNCTION = re.compile(r"(?:torch|__torch__\.torch\.nn\.functional(?:\.___torch_mangle_\d+)?)\.(\w+?)_?")
_TORCH_MODULE = re.compile(r"__torch__\.torch\.nn\.modules\.[\w.]+\.(Linear|LSTM|Dropout)")
_LSTM_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_MOST_STATEMENTS, _MOST_LETTERS = 2000, 100_000
_MOST_WEIGHTS = 1_000_000


class Layer(NamedTuple):
    """One step of the chain."""

    kind: str  # linear, lstm, mul, add, or one of ACTIVATIONS
    arrays: tuple[np.ndarray, ...]  # float32, in the order in which torch's function of that name takes them


class _Signal(NamedTuple):
    """The network's input, after these layers."""

    layers: tuple[Layer, ...]


class _Memory:
    """The hidden state that a recurrent network is handed, or a part of that."""


class _Function(NamedTuple):
    """A function that the source names."""

    dotted: str


def layers_of(script: Script) -> list[Layer]:
    """The layers from the first input to the first output. Raises InvalidCheckpoint for a network of another form."""
    try:
        result = _Follower(script).forward(script.module, [_Signal(()), _Memory()])
    except (SyntaxError, ValueError, TypeError, LookupError, AttributeError, RecursionError, MemoryError) as error:
        raise _unknown(f"has a form that is not known here ({type(error).__name__}: {str(error)[:80]})") from None
    output = result[0] if isinstance(result, list) and result else result
    if not isinstance(output, _Signal):
        raise _unknown("returns nothing that it computes from its input")
    return list(output.layers)


def _unknown(cause: str) -> InvalidCheckpoint:
    return InvalidCheckpoint(f"unsupported: its code {cause}")


def _dotted(node: ast.expr) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else "?"


class _Follower:
    """Works out what each name in a `forward` stands for: a module, a constant, or the input after some layers."""

    def __init__(self, script: Script) -> None:
        self._script = script
        self._sources: dict[str, ast.Module] = {}
        self._statements = self._weights = 0

    def forward(self, module: Call, arguments: Sequence[Any]) -> Any:
        stock = _TORCH_MODULE.fullmatch(module.dotted)
        if stock and stock[1] == "Linear":
            return self._linear(arguments[0], self._attribute(module, "weight"), self._attribute(module, "bias"))
        if stock:
            return self._lstm(module, *arguments) if stock[1] == "LSTM" else arguments[0]
        method = self._method(module)
        return self._block(method.body, dict(zip((each.arg for each in method.args.args), (module, *arguments))))

    def _method(self, module: Call) -> ast.FunctionDef:
        place, _, name = module.dotted.rpartition(".")
        if place not in self._sources:
            if len(self._script.sources[place]) > _MOST_LETTERS:
                raise _unknown(f"passes the limit of {_MOST_LETTERS:,} letters in one file")
            self._sources[place] = ast.parse(self._script.sources[place])
        classes = (node for node in self._sources[place].body if isinstance(node, ast.ClassDef) and node.name == name)
        methods = {node.name: node for each in classes for node in each.body if isinstance(node, ast.FunctionDef)}
        return methods["forward"]

    def _block(self, statements: Sequence[ast.stmt], names: dict[str, Any]) -> Any:
        """What the statements return, or None."""
        for node in statements:
            self._statements += 1
            if self._statements > _MOST_STATEMENTS:
                raise _unknown(f"passes the limit of {_MOST_STATEMENTS:,} statements")
            if isinstance(node, ast.Return) and node.value:
                return self._value(node.value, names)
            if isinstance(node, ast.Assign):
                _assign(node.targets[0], self._value(node.value, names), names)
            elif isinstance(node, ast.If) and isinstance(test := self._value(node.test, names), bool):
                if (result := self._block(node.body if test else node.orelse, names)) is not None:
                    return result
            elif not isinstance(node, ast.Pass):
                raise _unknown(f"has a statement of the kind {type(node).__name__}")
        return None

    def _value(self, node: ast.expr, names: dict[str, Any]) -> Any:
        if isinstance(node, (ast.Constant, ast.UnaryOp)):
            return ast.literal_eval(node)
        if isinstance(node, (ast.Tuple, ast.List)):
            return [self._value(each, names) for each in node.elts]
        if isinstance(node, ast.Name):
            return names.get(node.id, _Function(node.id))
        if isinstance(node, ast.Attribute):
            owner = self._value(node.value, names)
            return _Function(_dotted(node)) if isinstance(owner, _Function) else self._attribute(owner, node.attr)
        if not isinstance(node, ast.Call) or node.keywords:
            raise _unknown(f"has an expression of the kind {type(node).__name__} that is not known here")
        arguments = [self._value(each, names) for each in node.args]
        if isinstance(node.func, ast.Attribute) and re.fullmatch(r"forward(__0)?", node.func.attr):
            return self.forward(self._value(node.func.value, names), arguments)
        return self._call(self._value(node.func, names).dotted, arguments)

    @staticmethod
    def _attribute(module: Any, name: str) -> Any:
        return module.state.get(name) if name == "bias" else module.state[name]

    def _call(self, function: str, arguments: list[Any]) -> Any:
        first, *others = arguments
        if function == "getattr":
            return self._attribute(first, *others)
        if function == "uninitialized":
            return None
        match = _TORCH_FUNCTION.fullmatch(function)
        name = match[1] if match else ""
        if name == "eq" and isinstance(first, str):  # by which a module picks its activation
            return first == others[0]
        if name in ("mul", "add") and not isinstance(first, _Signal):
            first, others = others[0], [first, *others[1:]]
        is_unary = isinstance(first, _Signal) and not any(isinstance(each, _Signal) for each in others)
        if is_unary and name in _RESHAPES:
            return first
        if is_unary and name == "linear":
            return self._linear(first, *others)
        if is_unary and name in ACTIVATIONS:
            given = [each for each in others if not isinstance(each, bool)]  # which says whether it works in place
            if len(given) <= len(ACTIVATIONS[name]):
                return self._then(first, name, *given, *ACTIVATIONS[name][len(given) :])
        if is_unary and name in ("mul", "add", "div", "sub") and len(others) == 1 and not function.endswith("_"):
            return self._arithmetic(first, name, self._array(others[0]))
        raise _unknown(f"calls {function[:80]} in a way that is no layer of a plain MLP or LSTM")

    def _arithmetic(self, signal: _Signal, name: str, operand: np.ndarray) -> _Signal:
        if name == "div":
            with np.errstate(divide="ignore"):
                name, operand = "mul", 1 / operand
        elif name == "sub":
            name, operand = "add", -operand
        return _Signal((*signal.layers, Layer(name, (np.ravel(operand).astype(np.float32),))))

    def _linear(self, signal: _Signal, weight: TensorRef, bias: TensorRef | None = None) -> _Signal:
        return self._then(signal, "linear", weight, *([bias] if bias else []))

    def _lstm(self, module: Any, signal: _Signal, memory: Any = None) -> list[Any]:
        if not all(isinstance(part, _Memory) for part in (memory if isinstance(memory, list) else [memory])):
            raise _unknown("does not hand its LSTM the state that it is given")
        weights = {key for key, value in module.state.items() if isinstance(value, TensorRef)}
        layers = [[f"{name}_l{index}" for name in _LSTM_WEIGHTS] for index in range(len(weights) // 4)]
        if weights != {key for keys in layers for key in keys}:
            raise _unknown("has an LSTM that is bidirectional, projected, or without biases")
        for keys in layers:
            signal = self._then(signal, "lstm", *(module.state[key] for key in keys))
        return [signal, _Memory()]

    def _then(self, signal: _Signal, kind: str, *operands: TensorRef | float) -> _Signal:
        return _Signal((*signal.layers, Layer(kind, tuple(map(self._array, operands)))))

    def _array(self, value: TensorRef | float) -> np.ndarray:
        array = self._script.array(value) if isinstance(value, TensorRef) else np.array(float(value))
        self._weights += array.size
        if self._weights > _MOST_WEIGHTS:
            raise InvalidCheckpoint(f"too large: it passes the limit of {_MOST_WEIGHTS:,} weights")
        return array.astype(np.float32)


def _assign(target: ast.expr, value: Any, names: dict[str, Any]) -> None:
    if isinstance(target, ast.Name):
        names[target.id] = value
        return
    if not isinstance(target, ast.Tuple):
        raise _unknown("changes one of its own attributes")
    parts = [value] * len(target.elts) if isinstance(value, _Memory) else value
    if not isinstance(parts, list) or len(parts) != len(target.elts):
        raise _unknown("unpacks a value in a way that is not known here")
    for each, part in zip(target.elts, parts):
        _assign(each, part, names)
