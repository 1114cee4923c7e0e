"""The CPU's answer to a CUDA graph: torch code is recorded once, and replayed into the buffers that it made then.

At 64 envs an operation costs more to start than to run, so each is replayed by the call that starts soonest. A replay
computes the same numbers as the code itself.
"""

from __future__ import annotations

from functools import partial
from typing import Any, Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from isaac_eval.capture.cuda_graph import Work
from isaac_eval.capture.numpy_calls import Calls, Options, copying, numpy_calls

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
# These start sooner than the operators that a recording sees.
_IN_PLACE: dict[str, Callable[..., Tensor]] = {
    "elu_": torch.nn.functional.elu_,
    "relu_": torch.relu_,
    "tanh_": torch.tanh_,
    "sigmoid_": torch.sigmoid_,
    "addcmul_": Tensor.addcmul_,
    "scatter_": Tensor.scatter_,
}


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
            in_numpy = numpy_calls(name.rstrip("_"), arguments, operands, result)
            self.calls += in_numpy or _in_torch(operator, name, arguments, options, result)
        return result


def _is_shared(source: Tensor, result: Tensor | Sequence[Tensor]) -> bool:
    view = result if isinstance(result, Tensor) else result[0]
    return view.untyped_storage().data_ptr() == source.untyped_storage().data_ptr()


def _in_torch(operator: Any, name: str, arguments: Sequence[Any], options: Options, result: Any) -> Calls:
    if name == "addmm" and not options:  # torch too copies the bias, and then adds the product in place
        bias, *factors = arguments
        return [copying(bias.numpy(), result.numpy()), partial(result.addmm_, *factors)]
    if name in _IN_PLACE:
        return [partial(_IN_PLACE[name], *arguments, **options)]
    if name in _TAKE_OUT and operator is not torch.ops.aten.sum.default:
        return [partial(getattr(torch, name), *arguments, **{**options, "out": result})]
    call = partial(operator, *arguments, **options)
    if operator._schema.is_mutable:
        return [call]
    if isinstance(result, Tensor):
        return [lambda: result.copy_(call())]
    return [lambda: [buffer.copy_(values) for buffer, values in zip(result, call())]]
