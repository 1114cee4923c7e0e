"""NumPy's calls for torch's operations, where they compute the same numbers.

Between two steps of the physics all code has left the caches. The first use of a torch operation then takes 15 to 80
microseconds, and that of NumPy's about 5. NumPy takes over only those whose result IEEE 754 fixes, and sums that
torch has been seen to add in the same order. A zero may come out with the other sign.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

Calls = Sequence[Callable[[], object]]
Options = Mapping[str, object]

_UFUNCS: Mapping[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "remainder": np.remainder,
    "neg": np.negative,
    "abs": np.absolute,
    "round": np.rint,
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "le": np.less_equal,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_not": np.invert,
    "logical_and": np.logical_and,
}
_REDUCTIONS: Mapping[str, np.ufunc] = {"any": np.logical_or, "amax": np.maximum, "amin": np.minimum}
_TYPES = (torch.float32, torch.float64, torch.int32, torch.int64, torch.bool)  # narrower ones have rules of their own
_LANES = 8  # numbers that torch adds at once
_MOST_TERMS = 63  # of a sum; torch's order for more would take too many calls
_TRIALS = 40  # of each sum, before an order counts as torch's


def numpy_calls(name: str, arguments: Sequence[Any], options: Options, result: Any) -> Calls:
    """The calls that fill `result` as the operation does. There are none where NumPy might not compute the same."""
    if not isinstance(result, Tensor):
        return []
    out = result.numpy()
    if name == "clone" or (name == "_to_copy" and set(options) == {"dtype"} and _casts_alike(arguments[0], result)):
        return [copying(arguments[0].numpy(), out)]
    if name == "sum" and len(arguments) > 1 and len(arguments[1] or ()) == 1:
        return _sum(arguments[0], arguments[1][0], out)
    if options:
        return []
    if name in _UFUNCS:
        return _elementwise(_UFUNCS[name], arguments, out)
    if name in _REDUCTIONS and len(arguments) == 2 and arguments[0].dim() and np.size(arguments[1]) == 1:
        return [partial(_REDUCTIONS[name].reduce, arguments[0].numpy(), int(np.squeeze(arguments[1])), None, out)]
    if name == "index_select" and arguments[0].dim() and arguments[2].dim():
        return [partial(arguments[0].numpy().take, arguments[2].numpy(), arguments[1], out)]
    if name == "gather" and arguments[0].dim() and arguments[0].is_contiguous():
        return _gather(arguments[0], arguments[1], arguments[2].numpy(), out)
    if name == "clamp_max":
        return _elementwise(np.minimum, arguments, out)
    if name == "clamp" and result.is_floating_point() and {type(bound) for bound in arguments[1:]} == {float}:
        values, low, *high = arguments
        raised = partial(np.maximum, values.numpy(), np.array(low, out.dtype), out=out)
        return [raised, *(partial(np.minimum, out, np.array(bound, out.dtype), out=out) for bound in high)]
    if name == "nan_to_num" and result.is_floating_point() and result.dtype == arguments[0].dtype:
        return _nan_to_num(arguments[0].numpy(), arguments[1:], result)
    if name == "copy" and np.can_cast(arguments[1].numpy().dtype, out.dtype, "same_kind"):
        return [copying(arguments[1].numpy(), out)]
    if name == "masked_fill" and arguments[0] is result and isinstance(arguments[2], float):
        return [partial(np.copyto, out, np.array(arguments[2], out.dtype), "no", arguments[1].numpy())]
    if name == "where" and all(part.dtype == result.dtype for part in arguments[1:]):
        mask, chosen, other = (part.numpy() for part in arguments)
        if not (np.shares_memory(out, mask) or np.shares_memory(out, chosen)):
            choose = partial(np.copyto, out, chosen, "no", mask)
            return [choose] if arguments[2] is result else [copying(other, out), choose]
    if name in ("cat", "stack") and all(part.dtype == result.dtype and part.numel() for part in arguments[0]):
        axis = arguments[1] if len(arguments) > 1 else 0
        parts = [np.expand_dims(part.numpy(), axis) if name == "stack" else part.numpy() for part in arguments[0]]
        return [partial(np.concatenate, parts, axis, out)]
    return []


def copying(source: np.ndarray, out: np.ndarray) -> Callable[[], None]:
    """A call that casts and broadcasts `source` into `out`."""
    return partial(out.__setitem__, ..., source)


def _casts_alike(source: Tensor, result: Tensor) -> bool:
    """Whether the cast is to or from truth values, or from whole numbers to floats."""
    is_from_whole = source.dtype in (torch.int32, torch.int64) and result.dtype == torch.float32
    return is_from_whole or torch.bool in (source.dtype, result.dtype)


def _elementwise(ufunc: np.ufunc, operands: Sequence[Tensor | float], out: np.ndarray) -> Calls:
    """It computes in the type that torch does, where NumPy would take a wider one."""
    promoted = torch.result_type(operands[0], operands[-1])
    if len(operands) != ufunc.nin or promoted not in _TYPES or (ufunc is np.rint and not promoted.is_floating_point):
        return []
    divides_integers = ufunc is np.divide and not promoted.is_floating_point
    kind = out.dtype if divides_integers else torch.empty(0, dtype=promoted).numpy().dtype
    arrays = [part.numpy() if isinstance(part, Tensor) else np.array(part, kind) for part in operands]
    casts = []
    for index, array in enumerate(arrays):
        if array.dtype.kind == "i" and kind == np.float32:
            arrays[index] = np.empty(array.shape, kind)
            casts.append(copying(array, arrays[index]))
    if np.result_type(*(array.dtype for array in arrays)) != kind:
        return []
    # A keyword slows the call by a fifth, and `minimum` takes `out` in no other way.
    return [*casts, partial(ufunc, *arrays, out=out) if ufunc is np.minimum else partial(ufunc, *arrays, out)]


def _gather(source: Tensor, axis: int, index: np.ndarray, out: np.ndarray) -> Calls:
    """Takes from the flat source. The index has to be within the axis."""
    strides = list(source.stride())
    along, strides[axis] = np.array(strides[axis]), 0
    starts = sum(grid * stride for grid, stride in zip(np.indices(index.shape), strides))
    flat = np.empty_like(starts)
    return [
        partial(np.multiply, index, along, flat),
        partial(np.add, flat, starts, flat),
        partial(source.numpy().take, flat, None, out),
    ]


def _nan_to_num(values: np.ndarray, replacements: Sequence[float | None], result: Tensor) -> Calls:
    """A copy, which torch mends only if it holds a number that is not finite."""
    out, flags = result.numpy(), bytearray(result.numel())
    is_finite = np.frombuffer(flags, bool).reshape(out.shape)

    def call() -> None:
        out[...] = values
        np.isfinite(out, is_finite)
        if 0 in flags:
            result.nan_to_num_(*replacements)

    return [call]


def _sum(values: Tensor, axis: int, out: np.ndarray) -> Calls:
    """Only where the order of adding cannot matter, or is one of the two that torch takes for few terms."""
    if values.dtype == torch.bool:
        return [partial(np.add.reduce, values.numpy(), axis, out.dtype, out, out.ndim == values.dim())]
    if values.dim() < 2 or not 2 <= values.shape[axis] <= _MOST_TERMS or values.numpy().dtype != out.dtype:
        return []
    terms = np.moveaxis(values.numpy(), axis, 0)
    out = out.squeeze(axis) if out.ndim == values.dim() else out
    if len(terms) == 2:
        return _in_turn(terms, out)
    if values.dtype == torch.float32 and values.numel() and all(values.stride()):
        for adding in (_in_turn, _in_lanes) if len(terms) > _LANES else (_in_turn,):
            if _is_torchs_order(adding, values, axis):
                return adding(terms, out)
    return []


def _in_turn(terms: np.ndarray, out: np.ndarray) -> Calls:
    """Adds each term to the sum of those before it."""
    if len(terms) <= 4:
        return [partial(np.add, terms[0], terms[1], out), *(partial(np.add, out, term, out) for term in terms[2:])]
    rows = np.empty(terms.shape, terms.dtype)  # along the innermost axis, NumPy would add in pairs
    return [copying(terms, rows), partial(np.add.reduce, rows, 0, None, out)]


def _in_lanes(terms: np.ndarray, out: np.ndarray) -> Calls:
    """Adds whole vectors of terms lane by lane, and then in turn the terms that are left over and the lanes."""
    count, left = divmod(len(terms), _LANES)
    vectors = np.arange(count * _LANES).reshape(count, _LANES)
    # Torch keeps four running sums, and gives the first of them all vectors after the fourth.
    order = np.concatenate((np.arange(vectors.size, len(terms)), vectors[0], *vectors[4:], *vectors[1:4]))
    rows = np.empty(terms.shape, terms.dtype)
    stacked = rows[left:].reshape(count, _LANES, *out.shape)
    return [
        partial(terms.take, order, 0, rows, "clip"),
        *(partial(np.add, stacked[0], vector, stacked[0]) for vector in stacked[1:]),
        partial(np.add.reduce, rows[: left + _LANES], 0, None, out),
    ]


def _is_torchs_order(adding: Callable[[np.ndarray, np.ndarray], Calls], like: Tensor, axis: int) -> bool:
    """Torch's order depends on the layout and the processor, and may differ for a single one of the sums.

    Any other order changes a large share of random sums.
    """
    values, random = torch.empty_strided(like.shape, like.stride(), dtype=like.dtype), np.random.default_rng(0)
    terms = np.moveaxis(values.numpy(), axis, 0)
    out = np.empty(terms.shape[1:], terms.dtype)
    calls = adding(terms, out)
    for _ in range(_TRIALS):
        terms[...] = random.standard_normal(terms.shape)
        for call in calls:
            call()
        if not np.array_equal(out, values.sum(axis).numpy()):
            return False
    return True
