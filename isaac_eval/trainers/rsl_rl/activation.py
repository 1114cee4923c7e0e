"""The activation of an actor whose run saved no config: from an export beside it, or from the record of a trial."""

from __future__ import annotations

import contextlib
import importlib.util
import re
from pathlib import Path
from typing import Iterable, NamedTuple

from google.protobuf.message import DecodeError

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.formats.checkpoint import check_size, checkpoint_names
from isaac_eval.formats.torch_zip import open_zip, read_member
from isaac_eval.settings import Limits
from isaac_eval.store.files import read_json, write_json
from isaac_eval.trainers.our_exports import FOLDER, is_our_export
from isaac_eval.trainers.rsl_rl.weights import Layout

# In the order of their use, which also settles a tie. These are the ones that legged_gym's rsl_rl has.
USUAL_ACTIVATIONS = ("elu", "selu", "relu", "lrelu", "tanh", "sigmoid")
_MOST_FILES = 8  # of each kind
_FLOAT_BYTES = 4
_CLASS = re.compile(rb"^class (\w+)\(Module\)", re.MULTILINE)
_OF_CLASSES = {
    **{name: name.lower() for name in ("ELU", "SELU", "ReLU", "Tanh", "Sigmoid", "Softplus", "GELU", "Mish")},
    **{"CELU": "elu", "LeakyReLU": "lrelu", "SiLU": "swish"},
}
# The operators that PyTorch writes for each, in their order.
_OF_OPERATORS = {
    **{name: name.lower() for name in ("Elu", "Selu", "Relu", "Tanh", "Sigmoid", "Softplus", "Gelu", "Mish")},
    **{"Celu": "elu", "LeakyRelu": "lrelu", "Sigmoid Mul": "swish", "Softplus Tanh Mul": "mish"},
    "Div Erf Add Mul Mul": "gelu",
}


class Trial(NamedTuple):
    """What came of playing one checkpoint with each of the usual activations."""

    activation: str
    is_conclusive: bool  # with that activation, it did clearly better than doing nothing
    epoch: int
    weights: str
    settings_id: str


def assumption(activation: str) -> str:
    """The sentence for an activation that nothing names."""
    usual = USUAL_ACTIVATIONS[0]
    reason = "No other has been shown to do" if activation == usual else "In a trial, it did"
    return (
        f"No config names this network's activation, so {activation} is assumed. "
        f"{reason} clearly better than {usual}. Name the right one with activation=NAME."
    )


def read_trial(path: Path) -> Trial | None:
    """The trial that a run remembers. None if the file is missing or damaged."""
    record = read_json(path)
    values = [record.get(name) for name in Trial._fields]
    if list(map(type, values)) != [str, bool, int, str, str] or values[0] not in USUAL_ACTIVATIONS:
        return None
    return Trial._make(values)


def write_trial(path: Path, trial: Trial) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, trial._asdict(), durable=False)


def exported_activation(run: Path, layout: Layout, limits: Limits) -> str:
    """The activation in the run's exports of this network. Empty unless there are some, and they agree.

    Our own exports do not count, since they hold only what was assumed when they were made.
    """
    found = set()
    for suffix, read in ((".onnx", _in_onnx), (".pt", _in_torchscript)):
        for path in list(_exports(run, suffix))[:_MOST_FILES]:
            with contextlib.suppress(InvalidCheckpoint, OSError, DecodeError):
                check_size(path.stat().st_size, limits, "checkpoint_mb", "the file")
                if not is_our_export(path, limits):
                    found.add(read(path, layout, limits))
    found.discard("")
    return found.pop() if len(found) == 1 else ""


def _exports(run: Path, suffix: str) -> Iterable[Path]:
    for folder in (run / FOLDER, run / FOLDER / "policies", run):  # the second is legged_gym's
        names = sorted(checkpoint_names(folder, suffix))
        yield from (folder / name for name in names if not re.fullmatch(r"model_\d+\.pt", name))


def _layer_sizes(layout: Layout) -> set[int]:
    """The number of weights in each hidden layer."""
    widths = (layout.memory.units if layout.memory else layout.inputs, *layout.hidden)
    return {inputs * outputs for inputs, outputs in zip(widths, widths[1:])}


def _in_onnx(path: Path, layout: Layout, limits: Limits) -> str:
    """An ONNX file's activation, from the operators between its last two linear layers."""
    if not importlib.util.find_spec("onnx"):
        return ""
    import onnx

    graph = onnx.ModelProto.FromString(path.read_bytes()).graph
    sizes = {tensor.dims[0] * tensor.dims[1] for tensor in graph.initializer if len(tensor.dims) == 2}
    operators = " ".join(node.op_type for node in graph.node if node.op_type not in ("Constant", "Identity"))
    between = re.split(r"\b(?:Gemm|MatMul Add)\b", operators)[1:-1]
    return _OF_OPERATORS.get(between[-1].strip(), "") if between and _layer_sizes(layout) <= sizes else ""


def _in_torchscript(path: Path, layout: Layout, limits: Limits) -> str:
    """A TorchScript file's activation, from the classes in its source text. Nothing in it is loaded or run."""
    with path.open("rb") as file, open_zip(file, limits, "torch.jit.save") as opened:
        members = opened.infolist()
        sources = [each for each in members if re.search(r"/code/.*/nn/modules/activation.*\.py$", each.filename)]
        classes = {name.decode() for each in sources for name in _CLASS.findall(read_member(opened, each))}
    sizes = {member.file_size // _FLOAT_BYTES for member in members}
    return _OF_CLASSES.get(classes.pop(), "") if len(classes) == 1 and _layer_sizes(layout) <= sizes else ""
