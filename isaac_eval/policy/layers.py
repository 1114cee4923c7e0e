"""Layers as plain functions over one flat buffer, so that a swap is one copy and a step has no Module overhead.

A stacked buffer holds several networks. Its layers then take and give (networks, rows, width), and not (rows, width).
"""

from __future__ import annotations

import math
from typing import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

Layer = Callable[[Tensor], Tensor]

# In place where torch can: each follows a layer whose output is its own.
ACTIVATIONS: dict[str, Layer] = {
    "relu": torch.relu_,
    "tanh": torch.tanh_,
    "sigmoid": torch.sigmoid_,
    "elu": functional.elu_,
    "selu": torch.selu_,
    "swish": functional.silu,
    "gelu": functional.gelu,
    "softplus": functional.softplus,
    "None": lambda values: values,
}
_ALIGNMENT = 64  # floats


class Slab:
    """Hands out tensors by the trainer's names. They are empty until `allocate` lays them all in one buffer."""

    def __init__(self, device: str, networks: int = 1) -> None:
        self.device = device
        self.networks = networks
        self.is_stacked = networks > 1
        self.affine = torch.baddbmm if self.is_stacked else torch.addmm  # (bias, values, weight)
        self.shapes: dict[str, tuple[int, ...]] = {}
        self._slots: list[tuple[str, int, tuple[int, ...], Tensor, Layer]] = []
        self._size = 0

    def take(self, key: str, shape: Sequence[int], prepare: Layer = lambda values: values) -> Tensor:
        """The tensor that will hold the weights of this name.

        `prepare` turns the file's values into those that the layer computes with.
        """
        self.shapes[key] = shape = tuple(shape)
        view = torch.empty(0, dtype=torch.float32, device=self.device)
        self._slots.append((key, self._size, shape[::-1] if prepare is torch.t else shape, view, prepare))
        self._size += math.ceil(math.prod(shape) / _ALIGNMENT) * _ALIGNMENT
        return view

    def allocate(self) -> Tensor:
        """Makes the buffer, which is (networks, size) if stacked, and else (size,)."""
        buffer = torch.zeros(self.networks, self._size, dtype=torch.float32, device=self.device)
        for _, start, shape, view, _ in self._slots:
            stacked = (self.networks, -1, shape[-1])  # a vector gets an axis to broadcast over rows
            view.data = buffer[:, start : start + math.prod(shape)].view(stacked if self.is_stacked else shape)
        return buffer if self.is_stacked else buffer[0]

    def stage(self, arrays: Mapping[str, np.ndarray]) -> Tensor:
        staged = torch.zeros(self._size, dtype=torch.float32, device="cpu")
        for key, start, shape, _, prepare in self._slots:
            values = prepare(torch.from_numpy(arrays[key].astype(np.float32)))
            staged[start : start + math.prod(shape)].view(shape).copy_(values)
        return staged


def linear(slab: Slab, name: str, inputs: int, outputs: int) -> Layer:
    weight = slab.take(f"{name}.weight", (outputs, inputs), torch.t)
    bias = slab.take(f"{name}.bias", (outputs,))
    return lambda values: slab.affine(bias, values, weight)


def mlp(slab: Slab, name: str, inputs: int, widths: Sequence[int], activation: Layer) -> tuple[list[Layer], int]:
    """The layers, named as in a torch Sequential, and their output's width."""
    layers: list[Layer] = []
    for units in widths:
        layers += [linear(slab, f"{name}.{len(layers)}", inputs, units), activation]
        inputs = units
    return layers, inputs


def normaliser(
    slab: Slab, mean_key: str, spread_key: str, shape: Sequence[int], to_divisor: Layer, bound: float = math.inf
) -> Layer:
    """A layer that normalises observations with saved statistics.

    `to_divisor` turns the saved variance or deviation into what the trainer divides by.
    """
    mean, divisor = slab.take(mean_key, shape), slab.take(spread_key, shape, to_divisor)
    if bound == math.inf:
        return lambda values: (values - mean).div_(divisor)
    return lambda values: (values - mean).div_(divisor).clamp_(-bound, bound)


def layer_norm(slab: Slab, name: str, units: int) -> Layer:
    weight, bias = (slab.take(f"{name}.{part}", (units,)) for part in ("weight", "bias"))
    if slab.is_stacked:
        return lambda values: torch.addcmul(bias, functional.layer_norm(values, (units,)), weight)
    return lambda values: functional.layer_norm(values, (units,), weight, bias)


class Recurrent:
    """One step of a stacked LSTM or GRU, in operations that CUDA graphs and ONNX both take."""

    def __init__(self, slab: Slab, name: str, inputs: int, units: int, depth: int, is_lstm: bool) -> None:
        self.units, self.depth = units, depth
        self.is_lstm = is_lstm
        self._affine = slab.affine
        gates = self.units * (4 if self.is_lstm else 3)
        self._layers = [
            [
                (
                    slab.take(f"{name}.bias_{source}_l{layer}", (gates,)),
                    slab.take(f"{name}.weight_{source}_l{layer}", (gates, width), torch.t),
                )
                for source, width in (("ih", self.units if layer else inputs), ("hh", self.units))
            ]
            for layer in range(self.depth)
        ]

    def __call__(self, values: Tensor, state: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        hiddens, cells = [], []
        for layer, ((input_bias, input_weight), (hidden_bias, hidden_weight)) in enumerate(self._layers):
            hidden = state[0][layer]
            from_input = self._affine(input_bias, values, input_weight)
            from_hidden = self._affine(hidden_bias, hidden, hidden_weight)
            if self.is_lstm:
                admit, forget, candidate, emit = (from_input + from_hidden).chunk(4, dim=-1)
                cells.append(forget.sigmoid() * state[1][layer] + admit.sigmoid() * candidate.tanh())
                values = emit.sigmoid() * cells[-1].tanh()
            else:
                split = 2 * self.units
                reset, update = (from_input[..., :split] + from_hidden[..., :split]).sigmoid().chunk(2, dim=-1)
                candidate = (from_input[..., split:] + reset * from_hidden[..., split:]).tanh()
                values = candidate + update * (hidden - candidate)
            hiddens.append(values)
        return values, [torch.stack(part) for part in (hiddens, cells) if part]


def through(layers: Sequence[Layer], values: Tensor) -> Tensor:
    """Passes the values through these layers in turn."""
    for layer in layers:
        values = layer(values)
    return values
