"""Reads the pickle inside a torch file as data.

Python's unpickler is not used, even restricted: it calls what it is given, hashes nested tuples without bound, and
sizes its memo as the file says. Here a name is only a string, and a call only a record that one was asked for.
"""

from __future__ import annotations

import pickletools
import re
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from isaac_eval.errors import InvalidCheckpoint

_KNOWN_NAMES = re.compile(
    r"collections\.OrderedDict|_codecs\.encode|(__builtin__|builtins)\.(set|frozenset|bytes|bytearray)"
    r"|torch\._utils\._rebuild_(tensor_v2|parameter)|torch\.(Size|device|[A-Za-z0-9]+Storage)"
    r"|torch\.(b?float\d+|u?int\d+|bool)"
    r"|numpy\.(dtype|ndarray)|numpy\._?core\.(multiarray\.(scalar|_reconstruct)|numeric\._frombuffer)"
)
# AMP's runners pickle the normaliser of their discriminator, which takes no part in acting, under such a key.
_NORMALISER = re.compile(r"(\w+\.){1,8}\w*(Normali[sz]er|RunningMeanStd)")
_NORMALISER_KEY = re.compile(r"amp_|discriminator")
_LITERALS = {
    *("INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "FLOAT", "BINFLOAT"),
    *("UNICODE", "BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8", "BINSTRING", "SHORT_BINSTRING"),
    *("BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_KEYS = (str, int, float, bytes, type(None))
_NUMBERS = r"[iu][1248]|f[248]|b1"  # the codes of NumPy types


@dataclass(eq=False, repr=False)
class Name:
    """A class or a function that a pickle names, and that is never imported."""

    dotted: str


@dataclass(eq=False, repr=False)
class Call:
    """A call that was not made, such as the one that would rebuild a NumPy array."""

    dotted: str
    arguments: tuple[Any, ...]
    state: object = None


@dataclass(eq=False, repr=False)
class StorageRef:
    """The numbers behind some tensors, which lie in another member of the zip."""

    kind: str  # such as FloatStorage
    key: str
    count: int


@dataclass(eq=False, repr=False)
class TensorRef:
    """Where a tensor lies in its storage."""

    storage: StorageRef
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


def load(content: bytes) -> tuple[object, list[StorageRef]]:
    """The pickled object, and every storage that it refers to."""
    machine = _Machine(_known_name)
    state, storages = _run(machine, content)
    entries = state.items() if isinstance(state, dict) else ()
    unread = {id(value) for key, value in entries if isinstance(key, str) and _NORMALISER_KEY.match(key)}
    for call in machine.normalisers:
        if id(call) not in unread:
            raise _unsafe(call.dotted)
    return state, storages


def load_objects(content: bytes) -> object:
    """For a pickle of objects, which may name any class or function. Each object becomes a Call with its state."""
    return _run(_Machine(Name), content)[0]


def _run(machine: _Machine, content: bytes) -> tuple[object, list[StorageRef]]:
    try:
        for opcode, argument, _ in pickletools.genops(content):
            machine.run(opcode.name, argument)
        return machine.stack.pop(), machine.storages
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, Warning) as error:
        raise InvalidCheckpoint(f"corrupt: its pickle is malformed ({str(error)[:80]})") from None


class _Machine:
    def __init__(self, name: Callable[[str], Name]) -> None:
        self._name = name
        self.stack: list[Any] = []
        self.storages: list[StorageRef] = []
        self.normalisers: list[Call] = []
        self._outer: list[list[object]] = []
        self._memo: dict[int, object] = {}

    def run(self, op: str, argument: Any) -> None:
        if op in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
            self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
        elif op == "MARK":
            self._outer.append(self.stack)
            self.stack = []
        elif op in ("APPEND", "APPENDS", "ADDITEMS"):
            items = self._take(1) if op == "APPEND" else self._since_mark()
            self.stack[-1].extend(items)
        elif op in ("SETITEM", "SETITEMS"):
            items = self._take(2) if op == "SETITEM" else self._since_mark()
            # Nothing that we read has other keys, and hashing a nested one can take for ever.
            self.stack[-1].update(pair for pair in zip(items[::2], items[1::2]) if isinstance(pair[0], _KEYS))
        elif op == "BUILD":
            state = self.stack.pop()
            if isinstance(self.stack[-1], Call):
                self.stack[-1].state = state
        elif op not in ("PROTO", "FRAME", "STOP", "READONLY_BUFFER"):
            value = self._value(op, argument)
            self.stack.append(value)

    def _value(self, op: str, argument: Any) -> object:
        if op in _LITERALS:
            return argument
        if op in ("BINGET", "LONG_BINGET"):
            return self._memo[argument]
        if op in _CONSTANTS:
            return _CONSTANTS[op]
        if op in _TUPLES:
            return tuple(self._take(_TUPLES[op]))
        if op in ("TUPLE", "FROZENSET"):
            return tuple(self._since_mark())
        if op == "EMPTY_DICT":
            return {}
        if op in ("EMPTY_LIST", "EMPTY_SET"):
            return []
        if op in ("GLOBAL", "STACK_GLOBAL"):
            return self._name(argument.replace(" ", ".") if op == "GLOBAL" else ".".join(self._take(2)))
        if op in ("REDUCE", "NEWOBJ"):
            made = _call(*self._take(2))
            if isinstance(made, Call) and _NORMALISER.fullmatch(made.dotted):
                self.normalisers.append(made)
            return made
        if op == "BINPERSID":
            _, kind, key, _, count = self.stack.pop()
            if not (isinstance(kind, Name) and isinstance(key, str) and _are_counts((count,))):
                raise ValueError("a storage is misdescribed")
            self.storages.append(StorageRef(kind.dotted.rpartition(".")[2], key, count))
            return self.storages[-1]
        raise InvalidCheckpoint(f"unsafe: its pickle uses the instruction {op}, which no checkpoint needs")

    def _take(self, count: int) -> list[Any]:
        return [self.stack.pop() for _ in range(count)][::-1]

    def _since_mark(self) -> list[object]:
        items, self.stack = self.stack, self._outer.pop()
        return items


def _known_name(dotted: str) -> Name:
    if not (_KNOWN_NAMES.fullmatch(dotted) or _NORMALISER.fullmatch(dotted)):
        raise _unsafe(dotted)
    return Name(dotted)


def _unsafe(dotted: str) -> InvalidCheckpoint:
    return InvalidCheckpoint(
        f"unsafe: its pickle names {dotted[:80]}, and nothing in a checkpoint is run. "
        "Save only tensors, NumPy values and plain containers"
    )


def _are_counts(values: object) -> bool:
    return isinstance(values, tuple) and len(values) <= 32 and all(type(n) is int and 0 <= n < 2**48 for n in values)


def _call(callee: object, arguments: object) -> object:
    if not isinstance(callee, Name) or not isinstance(arguments, tuple):
        raise ValueError("a call is misdescribed")
    function = callee.dotted.rpartition(".")[2]
    if function == "OrderedDict" and not arguments:
        return {}
    if function == "_rebuild_parameter":
        return arguments[0]
    if function == "_rebuild_tensor_v2":
        storage, offset, shape, strides = arguments[:4]
        described = isinstance(storage, StorageRef) and all(map(_are_counts, ((offset,), shape, strides)))
        if not described or len(shape) != len(strides):
            raise ValueError("a tensor is misdescribed")
        return TensorRef(storage, offset, shape, strides)
    if function == "scalar":
        return _number(*arguments)
    return Call(callee.dotted, arguments)


def _type_code(dtype: Any) -> str:
    """The code of a pickled NumPy type, with its byte order."""
    return (">" if dtype.state[1] == ">" else "<") + dtype.arguments[0]


def _number(dtype: Any, content: Any) -> float | None:
    """A NumPy scalar as a Python number, or None if it is of another type."""
    code = dtype.arguments[0]
    if not isinstance(code, str) or not re.fullmatch(_NUMBERS, code):
        return None
    if isinstance(content, Call):  # protocol 2 spells bytes as _codecs.encode(text, "latin1")
        content = content.arguments[0][:8].encode("latin1")
    return np.frombuffer(content, _type_code(dtype), count=1)[0].item()


def as_array(value: Any) -> np.ndarray:
    """The NumPy array of numbers that a Call would have rebuilt. Raises InvalidCheckpoint for anything else."""
    try:
        function = value.dotted.rpartition(".")[2]
        if function == "_frombuffer":
            content, dtype, shape, order = value.arguments
        elif function == "_reconstruct":
            _, shape, dtype, is_fortran, content = value.state
            order = "F" if is_fortran else "C"
        else:
            raise ValueError(function)
        if not (isinstance(content, (bytes, bytearray)) and re.fullmatch(_NUMBERS, dtype.arguments[0])):
            raise ValueError(function)
        return np.frombuffer(content, _type_code(dtype)).reshape(shape, order=order)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise InvalidCheckpoint("corrupt: its pickle has something else in the place of an array") from None
