"""The CPU's answer to a CUDA graph: torch code is recorded once, and replayed into the buffers that it made then.

At 64 envs an operation costs more to start than to run, and NumPy starts one in a third of torch's time. It takes over
only those whose result IEEE 754 fixes, so a replay computes the same numbers as the code itself.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from isaac_eval.capture.cuda_graph import Work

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
    "gt": np.greater,
    "ge": np.greater_equal,
    "lt": np.less,
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "bitwise_not": np.invert,
    "logical_and": np.logical_and,
    "clamp_max": np.minimum,
}
_REDUCTIONS: Mapping[str, np.ufunc] = {"any": np.logical_or, "amax": np.maximum, "amin": np.minimum}
_TAKE_OUT = (
    "addmm",
    "mm",
    "bmm",
    "sin",
    "cos",
    "exp",
    "sqrt",
    "sum",
    "atan2",
    "hypot",
    "addcmul",
    "nan_to_num",
    "clamp",
)


def cpu_capture(work: Work) -> Work:
    """The `Capture` for the CPU.

    Raises RuntimeError for work that reads a tensor's value, or makes a tensor from Python's data.
    """
    work()  # buffers that are made at first use must not be made again by each replay
    with _Recording() as recording:
        work()
    calls = recording.calls

    def replay() -> None:
        with np.errstate(all="ignore"):
            for call in calls:
                call()

    return replay


class _Recording(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], object]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # else torch imports its compiler, which takes seconds and 100 MB

    def __torch_dispatch__(
        self, operator: Any, types: object, arguments: Any = (), options: Options | None = None
    ) -> object:
        name, options = operator.overloadpacket.__name__, options or {}
        reads = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operator.tags)
        if reads or name == "lift_fresh":
            raise RuntimeError(f"{operator} moves data between Python and a tensor, which a replay cannot repeat")
        result = operator(*arguments, **options)
        is_view = operator.is_view or name == "_unsafe_view"
        if not (is_view and _is_shared(arguments[0], result)):  # `to` and `reshape` may copy all the same
            operands = {key: value for key, value in options.items() if key != "out"}
            in_numpy = _in_numpy(name.rstrip("_"), arguments, operands, result)
            self.calls += in_numpy or _in_torch(operator, name, arguments, options, result)
        return result


def _is_shared(source: Tensor, result: Tensor | Sequence[Tensor]) -> bool:
    view = result if isinstance(result, Tensor) else result[0]
    return view.untyped_storage().data_ptr() == source.untyped_storage().data_ptr()


def _in_torch(operator: Any, name: str, arguments: Sequence[object], options: Options, result: Any) -> Calls:
    if name in _TAKE_OUT and operator is not torch.ops.aten.sum.default:
        return [partial(getattr(torch, name), *arguments, **{**options, "out": result})]
    call = partial(operator, *arguments, **options)
    if operator._schema.is_mutable:
        return [call]
    if isinstance(result, Tensor):
        return [lambda: result.copy_(call())]
    return [lambda: [buffer.copy_(values) for buffer, values in zip(result, call())]]


def _in_numpy(name: str, arguments: Sequence[Any], options: Options, result: Any) -> Calls:
    """Nothing, where NumPy might not compute the same."""
    if name == "_to_copy" and set(options) == {"dtype"} and _casts_alike(arguments[0], result):
        return [partial(np.copyto, result.numpy(), arguments[0].numpy(), "unsafe")]
    if name == "clone":
        return [partial(np.copyto, result.numpy(), arguments[0].numpy())]
    if name == "sum" and len(arguments) > 1 and len(arguments[1]) == 1:
        return _sum(arguments[0].numpy(), arguments[1][0], result.numpy())
    if options or not isinstance(result, Tensor):
        return []
    out = result.numpy()
    if name in _UFUNCS:
        operands = _promoted(arguments)
        return [partial(_UFUNCS[name], *operands, out=out)] if len(operands) == _UFUNCS[name].nin else []
    if name in _REDUCTIONS and len(arguments) == 2 and arguments[0].dim() and np.size(arguments[1]) == 1:
        return [partial(_REDUCTIONS[name].reduce, arguments[0].numpy(), int(np.squeeze(arguments[1])), None, out)]
    if name == "index_select" and arguments[0].dim() and arguments[2].dim():
        return [partial(arguments[0].numpy().take, arguments[2].numpy(), arguments[1], out)]
    if name == "clamp" and result.is_floating_point() and {type(bound) for bound in arguments[1:]} == {float}:
        values, low, *high = arguments
        raised = partial(np.maximum, values.numpy(), np.array(low, out.dtype), out=out)
        return [raised, *(partial(np.minimum, out, np.array(bound, out.dtype), out=out) for bound in high)]
    if name == "copy" and np.can_cast(arguments[1].numpy().dtype, out.dtype, "same_kind"):
        return [partial(np.copyto, out, arguments[1].numpy())]
    if name == "masked_fill" and arguments[0] is result and isinstance(arguments[2], float):
        return [partial(np.copyto, out, np.array(arguments[2], out.dtype), "no", arguments[1].numpy())]
    if name == "where" and all(part.dtype == result.dtype for part in arguments[1:]):
        mask, chosen, other = (part.numpy() for part in arguments)
        if not (np.shares_memory(out, mask) or np.shares_memory(out, chosen)):
            return [partial(np.copyto, out, other), partial(np.copyto, out, chosen, "no", mask)]
    if name in ("cat", "stack") and all(part.dtype == result.dtype and part.numel() for part in arguments[0]):
        axis = arguments[1] if len(arguments) > 1 else 0
        parts = [np.expand_dims(part.numpy(), axis) if name == "stack" else part.numpy() for part in arguments[0]]
        return [partial(np.concatenate, parts, axis, out)]
    return []


def _casts_alike(source: Tensor, result: Tensor) -> bool:
    """Whether the cast is to or from truth values, or from whole numbers to floats."""
    is_from_whole = source.dtype in (torch.int32, torch.int64) and result.dtype == torch.float32
    return is_from_whole or torch.bool in (source.dtype, result.dtype)


def _sum(values: np.ndarray, axis: int, out: np.ndarray) -> Calls:
    """Only where the order of adding cannot matter."""
    out = out.squeeze(axis) if out.ndim == values.ndim else out
    if values.dtype == bool:
        return [partial(np.add.reduce, values, axis, out.dtype, out)]
    if values.ndim > 1 and values.shape[axis] == 2 and values.dtype == out.dtype:
        return [partial(np.add, *np.moveaxis(values, axis, 0), out)]
    return []


def _promoted(operands: Sequence[Tensor | float]) -> list[np.ndarray]:
    """As arrays, if NumPy would compute on them in the type that torch does."""
    kind = torch.empty(0, dtype=torch.result_type(operands[0], operands[-1])).numpy().dtype
    arrays = [part.numpy() if isinstance(part, Tensor) else np.array(part, kind) for part in operands]
    return arrays if np.result_type(*(array.dtype for array in arrays)) == kind else []
