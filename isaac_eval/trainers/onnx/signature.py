"""What each input and output of an ONNX policy is, by its name."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from isaac_eval.errors import InvalidCheckpoint

if TYPE_CHECKING:
    from onnx import ModelProto, ValueInfoProto

MASK = "action_mask"
_OBSERVED = re.compile(r"obs|hist", re.IGNORECASE)  # as a project's export names an observation and its history
CLOCK = "time_step"  # by which a tracking policy's export picks a frame of its motion
_PART = "observation."  # as our own export names the parts of a dict


class Port(NamedTuple):
    """An input or an output of the graph."""

    name: str
    shape: tuple[int, ...]  # 0 where the file leaves a size open
    dtype: str


class State(NamedTuple):
    """A recurrent state, of shape (layers, batch, units) or (batch, units), and the output that continues it."""

    port: Port
    output: str


class Signature(NamedTuple):
    """The graph's inputs and outputs, by what they mean to a policy."""

    observations: dict[str, Port]  # a flat one is under ""
    mask: Port | None
    states: list[State]
    action: Port
    unused: list[Port]  # inputs that the policy does not depend on

    @property
    def rows(self) -> int:
        return max(1, next(iter(self.observations.values())).shape[0])

    @property
    def outputs(self) -> list[str]:
        """The names of the action, and of each part of the next state."""
        return [self.action.name, *(state.output for state in self.states)]

    @property
    def state_shapes(self) -> list[tuple[int, int]]:
        """The layers and units of each part of the state."""
        shapes = [(1, *state.port.shape)[-3:] for state in self.states]
        return [(layers, units) for layers, _, units in shapes]


def signature_of(model: ModelProto) -> Signature:
    """Sorts a model's inputs and outputs. Raises InvalidCheckpoint for an input whose meaning is not known."""
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = {value.name: _port(value) for value in model.graph.input if value.name not in constants}
    outputs = {value.name: value for value in model.graph.output}
    mask, states = inputs.pop(MASK, None), []
    for name in list(inputs):
        candidates = (f"next_{name}", f"{name[: -len('_in')] if name.endswith('_in') else name}_out")
        if output := next((candidate for candidate in candidates if outputs.pop(candidate, None)), None):
            states.append(State(inputs.pop(name), output))
    acting = _needed_for(model, ["action", "actions", *(state.output for state in states)])
    unused = [inputs.pop(CLOCK)] if CLOCK in inputs and len(outputs) > 1 and CLOCK not in acting else []
    is_dict = all(name.startswith(_PART) or (len(inputs) > 1 and _OBSERVED.search(name)) for name in inputs)
    if not inputs or not (is_dict or len(inputs) == 1):
        raise InvalidCheckpoint(
            f"unsupported: it takes {', '.join(inputs)[:120] or 'nothing'}, and only one observation can be given. "
            "A recurrent state must be called NAME_in and NAME_out, or NAME and next_NAME"
        )
    actions = [value for name, value in outputs.items() if len(outputs) == 1 or name in ("action", "actions")]
    if len(actions) != 1:
        raise InvalidCheckpoint(f"unsupported: of its outputs {', '.join(outputs)[:120]}, none is called `actions`")
    for port in inputs.values():
        if len(port.shape) < 2:
            raise InvalidCheckpoint(f"unsupported: its input {port.name[:80]} has no batch axis")
    for state in states:
        shape = state.port.shape
        if len(shape) not in (2, 3) or not all((*shape[:-2], shape[-1])):
            raise InvalidCheckpoint(f"unsupported: its state {state.port.name[:80]} is not (layers, batch, units)")
    observations = {re.sub(f"^{re.escape(_PART)}", "", name) if is_dict else "": port for name, port in inputs.items()}
    return Signature(observations, mask, states, _port(actions[0]), unused)


def _needed_for(model: ModelProto, outputs: list[str]) -> set[str]:
    """The values that these outputs may depend on. The nodes of a graph stand in the order of their use."""
    needed = set(outputs)
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            if any(attribute.HasField("g") for attribute in node.attribute):  # a branch can read any value
                return {value.name for value in model.graph.input}
    return needed


def _port(value: ValueInfoProto) -> Port:
    import onnx

    described = value.type.tensor_type
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(described.elem_type).name
    except KeyError:
        raise InvalidCheckpoint(f"unsupported: {value.name[:80]} is not a tensor") from None
    return Port(value.name, tuple(max(0, dimension.dim_value) for dimension in described.shape.dim), dtype)
