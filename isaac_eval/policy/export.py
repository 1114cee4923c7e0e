"""A policy as one ONNX file, which is put in place only once ONNX Runtime has given the actor's own actions."""

from __future__ import annotations

import importlib.util
import inspect
import io
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, Collection, Mapping, Sequence, TypedDict

import numpy as np
import torch
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.policy.exported import ExportedPolicy
from isaac_eval.policy.policy import Policy
from isaac_eval.policy.weights import ActorWeights
from isaac_eval.spaces import Continuous, Discrete, EnvSpec
from isaac_eval.store.files import write_bytes

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, NodeArg

OPSET = 17
_TRACED_ROWS = 2
_CHECKED_ROWS = (1, 3, 32)  # none is the traced size, so a batch size that the trace froze shows
_CHECKED_STEPS = 16
_TOLERANCE = 1e-4  # of an output's size, or of 1: well above float32's rounding, far below any mistake


class Exported(TypedDict):
    """What an ONNX file that was written takes and gives."""

    inputs: dict[str, str]  # name -> type and shape
    outputs: dict[str, str]
    difference: float  # the largest between ONNX Runtime's actions and the actor's


def check_installed() -> None:
    """Raises UsageError unless onnx and ONNX Runtime are installed."""
    for package in ("onnx", "onnxruntime"):
        if importlib.util.find_spec(package) is None:
            raise UsageError(f"Export needs {package}. Install it: pip install onnx onnxruntime.")


class _Actor(torch.nn.Module):
    """`Policy.forward` on a flat list of tensors: the observation's parts, perhaps a mask, then the state."""

    def __init__(self, policy: Policy, spec: EnvSpec, weights: ActorWeights, images: Collection[str]) -> None:
        super().__init__()
        shape, space = spec.observation_shape, spec.action_space
        self._policy = policy
        # The tracer follows a scripted module, such as a trainer's normaliser, only if that is registered here.
        self.models = torch.nn.ModuleList(
            part for part in vars(policy.network).values() if isinstance(part, torch.nn.Module)
        )
        self._spreads = weights.spreads
        self._images = images
        self._shapes = shape if isinstance(shape, dict) else {"": shape}
        self._choices: tuple[int, ...] = ()
        if policy.uses_masks and not isinstance(space, Continuous):
            self._choices = (space.choices,) if isinstance(space, Discrete) else space.choices
        self.states = [f"state_{index}" for index in range(len(policy.state))]
        self.inputs = [f"observation.{key}" if key else "observation" for key in self._shapes]
        if self._choices:
            self.inputs.append("action_mask")
        self.inputs += self.states
        self.outputs = ["action", *(f"next_{name}" for name in self.states)]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        parts = dict(zip(self._shapes, tensors))
        mask = tensors[len(parts)] if self._choices else None
        state = tensors[len(parts) + bool(self._choices) :]
        actions, next_state = self._policy.forward(parts.get("", parts), state, mask, deterministic=True)
        return (actions, *next_state)

    def initial_state(self, rows: int) -> list[Tensor]:
        return self._policy.network.initial_state(rows)

    def draw(self, rows: int, spread: float, random: np.random.Generator) -> list[Tensor]:
        """All inputs but the state. Observations are spread about those of training, where the normaliser tells."""
        drawn = []
        for key, shape in self._shapes.items():
            if key in self._images:
                drawn.append(random.integers(0, 256, (rows, *shape), dtype=np.uint8))
                continue
            mean, variance = self._spreads.get(key, (0, 1))
            drawn.append(random.normal(mean, spread * np.sqrt(variance), (rows, *shape)).astype(np.float32))
        if self._choices:
            draws = [random.random((rows, count)) for count in self._choices]
            drawn.append(np.hstack([part >= np.median(part, axis=1, keepdims=True) for part in draws]))
        return [torch.from_numpy(array) for array in drawn]


def export_policy(
    policy: Policy,
    spec: EnvSpec,
    weights: ActorWeights,
    path: Path,
    images: Collection[str],
    metadata: Mapping[str, str],
    finish: Callable[[bytes], bytes] | None = None,
) -> Exported:
    """Writes the policy with these weights to `path`, as ONNX.

    `images` holds the keys of the observation's uint8 parts; a flat observation's key is "". `spec` is on the CPU.
    `finish` adds to the model what has no part in its actions.

    Raises InvalidCheckpoint, UsageError or OSError, and then leaves `path` as it was.
    """
    policy.load(policy.stage(weights))
    if isinstance(policy, ExportedPolicy) and not policy.is_traceable:
        raise UsageError(
            "This policy is an export already, and only TorchScript with continuous actions and no memory can be "
            "exported again. Use the file as it is, or export the checkpoint that it came from."
        )
    actor = _Actor(policy, spec, weights, images).eval()
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        try:
            content = _convert(actor, metadata)
            session = _open(content)
            difference = _compare(actor, session)
        except UsageError:
            raise
        except Exception as error:  # a user's network, the exporter and ONNX Runtime each raise kinds of their own
            cause = " ".join(str(error).split())[:300]
            raise UsageError(
                f"This network cannot be exported ({type(error).__name__}: {cause}). "
                f"It may use only operations that ONNX opset {OPSET} has, at any batch size. Nothing was written."
            ) from error
    if finish:
        content = finish(content)
        session = _open(content)
    write_bytes(path, content)
    inputs, outputs = _describe(session.get_inputs()), _describe(session.get_outputs())
    return {"inputs": inputs, "outputs": outputs, "difference": difference}


def copy_with_metadata(content: bytes, path: Path, metadata: Mapping[str, str]) -> Exported:
    """Writes a policy that is ONNX already to `path`, with `metadata` added to its own."""
    import onnx

    model = onnx.load_from_string(content)
    onnx.helper.set_model_props(model, {**{entry.key: entry.value for entry in model.metadata_props}, **metadata})
    session = _open(model.SerializeToString())
    write_bytes(path, model.SerializeToString())
    return {"inputs": _describe(session.get_inputs()), "outputs": _describe(session.get_outputs()), "difference": 0.0}


def to_onnx(
    module: torch.nn.Module,
    example: tuple[Tensor, ...],
    inputs: Sequence[str],
    outputs: Sequence[str],
    batch_axes: Mapping[str, int],
) -> bytes:
    """The module as an ONNX model, which the caller has to check. `batch_axes` names the axes of any size."""
    # The tracing exporter is the one that every supported torch has, and it needs no further package.
    tracing: dict[str, Any] = {"dynamo": False} if "dynamo" in inspect.signature(torch.onnx.export).parameters else {}
    file: Any = io.BytesIO()  # torch takes one, though its annotation allows only a path
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they say that a trace may be wrong
        torch.onnx.export(
            module,
            example,
            file,
            input_names=inputs,
            output_names=outputs,
            dynamic_axes={name: {axis: "batch"} for name, axis in batch_axes.items()},
            opset_version=OPSET,
            **tracing,
        )
    return file.getvalue()


def _convert(actor: _Actor, metadata: Mapping[str, str]) -> bytes:
    import onnx

    example = (*actor.draw(_TRACED_ROWS, 1.0, np.random.default_rng(0)), *actor.initial_state(_TRACED_ROWS))
    batch_axes = {name: int(name.startswith(("state_", "next_state_"))) for name in actor.inputs + actor.outputs}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they say that a trace may be wrong, which `_compare` finds out
        traced = torch.jit.trace(actor, example, check_trace=False) if actor.models else actor
    model = onnx.load_from_string(to_onnx(traced, example, actor.inputs, actor.outputs, batch_axes))
    for output, values in zip(model.graph.output, actor(*example)):  # the exporter loses track of some fixed sizes
        for axis, (dimension, size) in enumerate(zip(output.type.tensor_type.shape.dim, values.shape)):
            if axis != batch_axes[output.name]:
                dimension.dim_value = size
    onnx.helper.set_model_props(model, dict(metadata))
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _open(content: bytes) -> InferenceSession:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors reach us as exceptions
    return onnxruntime.InferenceSession(
        content,
        options,
        providers=["CPUExecutionProvider"],
        disabled_optimizers=["ConstantFolding"],  # it has no limit
    )


def _compare(actor: _Actor, session: InferenceSession) -> float:
    """The largest difference between the actor's actions and the session's. Raises UsageError if it is too large.

    Each side carries its own state from step to step. The observations widen until they reach the clips.
    """
    random, largest = np.random.default_rng(1), 0.0
    taken = {entry.name for entry in session.get_inputs()}  # the exporter drops an input that no action depends on
    for rows in _CHECKED_ROWS:
        state = actor.initial_state(rows)
        their_state = [part.numpy().copy() for part in state]
        for spread in np.geomspace(0.25, 8, _CHECKED_STEPS):
            inputs = actor.draw(rows, spread, random)
            feed = dict(zip(actor.inputs, [*(part.numpy().copy() for part in inputs), *their_state]))
            theirs, *their_state = session.run(actor.outputs, {name: feed[name] for name in taken})
            actions, *state = actor(*inputs, *state)
            ours = actions.numpy()
            gaps = np.abs(theirs - ours) if theirs.shape == ours.shape else np.full(ours.shape, np.inf)
            if not (gaps <= _TOLERANCE * np.maximum(1, np.abs(ours))).all():
                raise UsageError(
                    f"ONNX Runtime's actions differ from the actor's by {gaps.max():.2g}, so nothing was written. "
                    "A network that branches in Python on its input, or draws random numbers, cannot be exported."
                )
            largest = max(largest, float(gaps.max()))
    return largest


def _describe(entries: Sequence[NodeArg]) -> dict[str, str]:
    return {entry.name: f"{entry.type[len('tensor(') : -1]} ({', '.join(map(str, entry.shape))})" for entry in entries}
