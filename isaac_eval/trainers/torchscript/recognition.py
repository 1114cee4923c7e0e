"""Recognises a standard network in a TorchScript policy without memory, by way of its ONNX graph."""

from __future__ import annotations

import warnings

import torch
from torch import nn

from isaac_eval.policy.export import to_onnx
from isaac_eval.policy.program import NotStandard, Recognised
from isaac_eval.trainers.onnx.checkpoints import read_model
from isaac_eval.trainers.onnx.signature import signature_of

# The exporter is given nothing else, since it prints the whole graph where it fails. A branch is not among these.
_OPERATIONS = {
    *("Constant", "ListConstruct", "ListUnpack", "detach", "clone", "to", "view", "reshape", "flatten", "size"),
    *("slice", "select", "split", "cat", "squeeze", "unsqueeze", "expand_as", "linear", "layer_norm"),
    *("add", "sub", "mul", "div", "sqrt", "clamp", "clamp_min", "clip", "hardtanh", "norm", "linalg_vector_norm"),
    *("elu", "selu", "celu", "relu", "leaky_relu", "tanh", "sigmoid", "silu", "gelu", "softplus", "mish"),
}


def recognise(module: nn.Module, width: int) -> Recognised:
    """The network of a module on the CPU, for flat observations of this width.

    It is not yet checked. Raises NotStandard.
    """
    try:
        from isaac_eval.trainers.onnx import translation
    except ImportError as error:
        raise NotStandard(f"a program, which cannot be read without {error.name}") from None

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # TorchScript is deprecated, which its user cannot help here
        frozen = torch.jit.freeze(module, optimize_numerics=False)  # which settles the branches on its settings
    for node in frozen.graph.nodes():
        if node.kind().partition("::")[2].rstrip("_") not in _OPERATIONS:
            raise NotStandard(node.kind())
    model = read_model(to_onnx(frozen, (torch.zeros(1, width),), ["observation"], ["action"], {}))
    return translation.recognise(model, signature_of(model), width)
