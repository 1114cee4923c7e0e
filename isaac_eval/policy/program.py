"""A network that was recognised in an exported file, as a list of steps over one buffer of weights.

Each value is flat, with a row for each env. Files of one run have the same Program, so they share a stacked network.
"""

from __future__ import annotations

from typing import Any, Callable, Mapping, NamedTuple, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from isaac_eval.policy import layers
from isaac_eval.policy.fast_network import SlabNetwork
from isaac_eval.policy.layers import Slab
from isaac_eval.policy.weights import ActorWeights

Function = Callable[..., Tensor]

# The steps without weights. Each takes its values and then its options. None works in place: a value may be read twice.
FUNCTIONS: Mapping[str, Function] = {
    "add": torch.add,
    "sub": torch.sub,
    "mul": torch.mul,
    "div": torch.div,
    "pow": torch.pow,
    "max": torch.maximum,
    "min": torch.minimum,
    "greater": torch.gt,
    "less": torch.lt,
    "where": torch.where,
    "abs": torch.abs,
    "neg": torch.neg,
    "exp": torch.exp,
    "erf": torch.erf,
    "sqrt": torch.sqrt,
    "reciprocal": torch.reciprocal,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "elu": functional.elu,
    "celu": functional.celu,
    "leakyrelu": functional.leaky_relu,
    "softplus": functional.softplus,
    "softsign": functional.softsign,
    "mish": functional.mish,
    "selu": lambda values, alpha, gamma: functional.elu(values, alpha) * gamma,
    "swish": lambda values, alpha: values * (values * alpha).sigmoid(),
    "gelu": lambda values, approximate: functional.gelu(values, approximate=approximate),
    "reducesum": lambda values: values.sum(-1, keepdim=True),
    "reducemean": lambda values: values.mean(-1, keepdim=True),
    "reducel2": lambda values: values.square().sum(-1, keepdim=True).sqrt(),
    "standardise": lambda values, epsilon: functional.layer_norm(values, values.shape[-1:], eps=epsilon),
    "join": lambda *parts: torch.cat(parts, dim=-1),
    "narrow": lambda values, start, width: values.narrow(-1, start, width),
}


class NotStandard(Exception):
    """The export holds something that only its own runtime runs. The message names that."""


class Step(NamedTuple):
    """What computes one value from earlier ones."""

    kind: str  # one of FUNCTIONS, or input, constant, pick, linear, lstm or gru
    sources: tuple[int, ...]  # the places of earlier steps
    width: int
    options: tuple[Any, ...] = ()


class Program(NamedTuple):
    """A network without its weights. Its first steps are the inputs: the observation, and each part of the state."""

    steps: tuple[Step, ...]
    outputs: tuple[int, ...]  # the actions, and each part of the next state
    state_shapes: tuple[tuple[int, int], ...]  # (layers, units)


class Recognised(NamedTuple):
    """A file's network. The name of each of its weights begins with the place of the step that takes it."""

    program: Program
    weights: ActorWeights


class ProgramNetwork(SlabNetwork):
    """Runs a Program. It gives only mean actions."""

    def __init__(self, program: Program, device: str, slots: int = 1) -> None:
        slab = Slab(device, slots)
        self._program = program
        self._functions = [
            (_function(slab, str(place), step, [program.steps[source].width for source in step.sources]), step.sources)
            for place, step in enumerate(program.steps)
            if step.kind != "input"
        ]
        super().__init__(slab, None)

    def initial_state(self, rows: int) -> list[Tensor]:
        shapes = self._program.state_shapes
        return [torch.zeros(depth, rows, units, device=self._slab.device) for depth, units in shapes]

    def _forward(
        self, observation: Tensor, state: Sequence[Tensor], mask: Tensor | None, deterministic: bool
    ) -> tuple[Tensor, Sequence[Tensor]]:
        values = [observation.float(), *(part.movedim(0, -2).flatten(-2) for part in state)]
        for function, sources in self._functions:
            values.append(function(*(values[source] for source in sources)))
        # An output may be a view of an input, which the caller is about to overwrite.
        actions, *after = (values[output].clone() for output in self._program.outputs)
        shapes = self._program.state_shapes
        return actions, [part.unflatten(-1, shape).movedim(-2, 0) for part, shape in zip(after, shapes)]


def _function(slab: Slab, name: str, step: Step, widths: Sequence[int]) -> Function:
    if step.kind == "constant":
        constant = slab.take(f"{name}.values", (step.width,))
        return lambda observation: constant.expand(*observation.shape[:-1], step.width)
    if step.kind == "pick":
        columns = torch.tensor(step.options, device=slab.device)
        return lambda values: values.index_select(-1, columns)
    if step.kind == "linear":
        return layers.linear(slab, name, widths[0], step.width)
    if step.kind in ("lstm", "gru"):
        return _cell(layers.Recurrent(slab, name, widths[0], widths[1], 1, step.kind == "lstm"))
    function = FUNCTIONS[step.kind]
    return lambda *values: function(*values, *step.options)


def _cell(memory: layers.Recurrent) -> Function:
    """One layer of an LSTM or GRU, which gives the parts of its next state side by side."""

    def cell(values: Tensor, *state: Tensor) -> Tensor:
        _, after = memory(values, [part[None] for part in state])
        return torch.cat(after, dim=-1)[0]

    return cell
