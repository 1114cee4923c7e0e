"""An actuator network: an MLP or an LSTM that has learnt a real drive's torque."""

from __future__ import annotations

from functools import partial
from typing import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from isaac_eval.formats.torchscript_layers import Layer
from isaac_eval.tasks.rebuilt.mdp.motors.state import MotorState
from isaac_eval.tasks.rebuilt.motors.kinds import NetworkParams

_WITH_WEIGHTS: dict[str, Callable[..., Tensor]] = {
    "linear": torch.nn.functional.linear,
    "mul": torch.mul,
    "add": torch.add,
}


class NetworkMotor:
    """Runs the one network on each joint, from its position error and its velocity at some recent physics steps."""

    def __init__(self, params: NetworkParams, layers: Sequence[Layer], motor: MotorState) -> None:
        self._params = params
        self._layers = [_function(layer, f"layer {index}", motor) for index, layer in enumerate(layers)]
        self._history = motor.state("history", len(motor.names), 2, max(params.history) + 1)  # the newest first
        self._has_started = motor.state("has started", 1, 1, 1)
        self._ages = motor.constant(params.history).long()
        self._order = 1 if params.input_order == "pos_vel" else -1
        self._scales = motor.constant(np.array([[params.pos_scale], [params.vel_scale]])[:: self._order].copy())

    def __call__(self, motor: MotorState) -> Tensor:
        now = torch.stack((motor.target - motor.position, motor.velocity)[:: self._order], dim=2).unsqueeze(3)
        values = (self._recent(now) * self._scales).flatten(2).flatten(0, 1)
        for layer in self._layers:
            values = layer(values)
        return values.view_as(motor.target) * self._params.torque_scale

    def _recent(self, now: Tensor) -> Tensor:
        """Adds this step to the history, and returns the steps that the network takes."""
        if self._params.history == [0]:
            return now
        earlier = self._history[..., :-1]
        if self._params.first_fills_history:
            earlier = torch.where(self._has_started > 0, earlier, now)
            self._has_started.fill_(1.0)
        self._history.copy_(torch.cat((now, earlier), dim=3))
        return self._history.index_select(3, self._ages)


def _function(layer: Layer, name: str, motor: MotorState) -> Callable[[Tensor], Tensor]:
    """The layer as a function of (num_envs * joints, n) values."""
    if layer.kind == "lstm":
        size = layer.arrays[1].shape[1]
        memory = [motor.state(f"{name} {part}", len(motor.names), size).view(-1, size) for part in ("hidden", "cell")]
        return partial(_lstm_step, memory, [motor.constant(array) for array in layer.arrays])
    if layer.kind in _WITH_WEIGHTS:
        function, operands = _WITH_WEIGHTS[layer.kind], [motor.constant(array) for array in layer.arrays]
    else:
        function, operands = getattr(torch.nn.functional, layer.kind), [array.item() for array in layer.arrays]
    return lambda values: function(values, *operands)


def _lstm_step(memory: list[Tensor], weights: list[Tensor], values: Tensor) -> Tensor:
    for kept, new in zip(memory, torch.lstm_cell(values, memory, *weights)):
        kept.copy_(new)
    return memory[0]
