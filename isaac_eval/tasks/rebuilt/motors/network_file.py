"""Finds and reads the file of an actuator network. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import functools
import hashlib
import os
from pathlib import Path
from typing import NamedTuple, Sequence

import numpy as np

from isaac_eval.errors import InvalidCheckpoint, UsageError
from isaac_eval.formats.checkpoint import MB
from isaac_eval.formats.torch_zip import read_script
from isaac_eval.formats.torchscript_layers import Layer, layers_of
from isaac_eval.store.seen import Signature, signature_of
from isaac_eval.tasks.rebuilt.contract import Contract, Reading
from isaac_eval.tasks.rebuilt.motors.kinds import NetworkParams, network_motors, params_of

_MOST_MB = 8  # the published ones have 0.02
_STAND_IN = (
    "Or stand a PD controller in for it: eval.task.motor=ideal, with eval.task.stiffness= and eval.task.damping=."
)


class ActuatorNetwork(NamedTuple):
    """A network that gives one joint's torque."""

    layers: list[Layer]
    digest: str  # of what it computes, so it is the same for a copy that was saved anew


def network_of(contract: Contract, motor: str) -> ActuatorNetwork:
    """The network of this motor. Raises UsageError if its file is lacking, or holds none that fits the motor."""
    files = contract.actuator_network
    name = files if isinstance(files, str) else files.get(motor, "")
    signature = signature_of(Path(name)) if name and "\0" not in name else None
    if not signature:
        lacking = f"its file {name} is not on this machine" if name else "nothing names its file"
        setting = "actuator_network" if isinstance(files, str) else f"eval.task.actuator_network.{motor}"
        raise UsageError(
            f"The task's motors are an actuator network, and {lacking}. Name a copy with {setting}=FILE. {_STAND_IN}"
        )
    network, inputs = _read(Path(name), signature), 2 * len(params_of(contract, motor, NetworkParams).history)
    if _outputs(network.layers, inputs) != 1:
        raise UsageError(
            f"The network in {name} does not turn {inputs} numbers into one torque, as the task's motor needs. Name "
            f"the run's own with actuator_network=FILE, or correct eval.task.motor_params.{motor}.history."
        )
    return network


def absolute_files(files: str | dict[str, str], start: Path) -> str | dict[str, str]:
    """A contract's `actuator_network`, in which each relative path has begun at this folder. A URL stays as it is."""

    def absolute(name: str) -> str:
        return os.path.abspath(start / os.path.expanduser(name)) if name and "://" not in name else name

    return absolute(files) if isinstance(files, str) else {motor: absolute(name) for motor, name in files.items()}


def use_network(reading: Reading, file: str) -> None:
    """Gives the task the file that the user named, in place of the one that its run saved."""
    saved = reading.contract.actuator_network
    if isinstance(saved, dict) and len(set(saved.values())) > 1:
        settings = " ".join(f"eval.task.actuator_network.{motor}=FILE" for motor in saved)
        raise UsageError(f"The task has several actuator networks: {', '.join(saved.values())}. Write {settings}.")
    reading.contract.actuator_network, reading.sources["actuator_network"] = file, "set"


def network_digests(contract: Contract) -> dict[str, str]:
    """By motor. One whose file cannot be used is left out, since building the task says what is wrong."""
    digests = {}
    for motor in network_motors(contract):
        try:
            digests[motor] = network_of(contract, motor).digest
        except UsageError:
            continue
    return digests


@functools.lru_cache(16)
def _read(path: Path, version: Signature) -> ActuatorNetwork:
    """The network in a file. `version` is only the cache's key, so that a changed file is read again."""
    try:
        with path.open("rb") as file:
            layers = layers_of(read_script(file.read(_MOST_MB * MB + 1), _MOST_MB))
        if not all(np.isfinite(array).all() for layer in layers for array in layer.arrays):
            raise InvalidCheckpoint("some of its weights are not finite")
    except (InvalidCheckpoint, OSError) as error:
        raise UsageError(
            f"Cannot read the actuator network {path}: {error}. Name an MLP or an LSTM that torch.jit.script saved, or "
            "write the motor as a function of your own, as docs/task-file.md shows."
        ) from None
    digest = hashlib.sha256()
    for layer in layers:
        digest.update(repr((layer.kind, [array.shape for array in layer.arrays])).encode())
        digest.update(b"".join(array.tobytes() for array in layer.arrays))
    return ActuatorNetwork(layers, digest.hexdigest()[:12])


def _outputs(layers: Sequence[Layer], width: int) -> int | None:
    """How many numbers the layers make of this many. None if they do not fit."""
    for kind, arrays in layers:
        shapes = [array.shape for array in arrays]
        rows = shapes[0][0] if shapes and shapes[0] else 0
        if kind == "linear":
            fits, width = shapes == [(rows, width), (rows,)][: len(shapes)], rows
        elif kind == "lstm":
            fits, width = shapes == [(rows, width), (rows, rows / 4), (rows,), (rows,)], rows // 4
        else:
            fits = all(shape in (((1,), (width,)) if kind in ("mul", "add") else ((),)) for shape in shapes)
        if not (fits and width):
            return None
    return width
