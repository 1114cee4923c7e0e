"""Runs an ONNX policy in ONNX Runtime, on one CPU thread."""

from __future__ import annotations

import contextlib
import functools
from typing import Sequence

import numpy as np
import torch
from onnx import ModelProto
from torch import Tensor

from isaac_eval.errors import InvalidCheckpoint
from isaac_eval.policy.exported import Export, Forward
from isaac_eval.spaces import EnvSpec, Observation
from isaac_eval.trainers.onnx.clips import keep_only
from isaac_eval.trainers.onnx.session import LimitedSession
from isaac_eval.trainers.onnx.signature import Signature, signature_of
from isaac_eval.trainers.onnx.translation import recognise


def open_export(model: ModelProto, spec: EnvSpec) -> Export:
    """Opens `model` as it was exported, and also with an open batch size, for which it changes `model`."""
    signature, given = signature_of(model), spec.observation_shape
    shapes = given if isinstance(given, dict) else {"": given}
    for key, port in signature.observations.items():
        own, shape = port.shape[1:], shapes.get(key)
        if shape is None or len(own) != len(shape) or any(size not in (0, other) for size, other in zip(own, shape)):
            raise InvalidCheckpoint(f"wrong network: its {port.name[:80]} has shape {own}, where the env gives {given}")
    forward, widened = _forward(model, signature, spec.device), None
    _open_batch_axes(model, signature)
    _drop_other_outputs(model, signature.outputs)
    with contextlib.suppress(Exception):  # ONNX Runtime's errors have no other base in common
        widened = _forward(model, signature, spec.device)
    in_graph = functools.partial(recognise, model, signature)
    return Export(forward, signature.rows, widened, signature.state_shapes, recognise=in_graph)


def _drop_other_outputs(model: ModelProto, outputs: Sequence[str]) -> None:
    """ONNX Runtime would compute them too, though nobody asks for them."""
    others = [value for value in model.graph.output if value.name not in outputs]
    for value in others:
        model.graph.output.remove(value)
    if others:
        keep_only(model.graph, outputs)


def _open_batch_axes(model: ModelProto, signature: Signature) -> None:
    axes = {port.name: 0 for port in (*signature.observations.values(), signature.mask) if port}
    axes.update({state.port.name: -2 for state in signature.states})
    for value in model.graph.input:
        if value.name in axes:
            value.type.tensor_type.shape.dim[axes[value.name]].dim_param = "batch"
    for value in model.graph.output:
        value.type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]


def _forward(model: ModelProto, signature: Signature, device: str) -> Forward:
    session, outputs = LimitedSession(model), signature.outputs
    zeros = {port.name: np.zeros([1 for _ in port.shape], port.dtype) for port in signature.unused}

    def forward(observation: Observation, state: Sequence[Tensor], mask: Tensor | None) -> tuple[Tensor, list[Tensor]]:
        parts = observation if isinstance(observation, dict) else {"": observation}
        inputs = [(port, parts[key]) for key, port in signature.observations.items()]
        inputs += [
            (own.port, part if len(own.port.shape) == 3 else part[0]) for own, part in zip(signature.states, state)
        ]
        if signature.mask:
            inputs.append(
                (signature.mask, torch.ones(len(inputs[0][1]), signature.mask.shape[-1]) if mask is None else mask)
            )
        feed = {port.name: np.ascontiguousarray(values.cpu().numpy(), port.dtype) for port, values in inputs}
        actions, *after = (torch.from_numpy(values).to(device) for values in session.run(outputs, {**feed, **zeros}))
        return actions, [values.view(before.shape) for values, before in zip(after, state)]

    return forward
