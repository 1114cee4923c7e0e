"""The names and parameters of the standard motors. Importing this loads neither torch nor MuJoCo."""

from __future__ import annotations

import math
import re
from typing import List, Literal, Tuple, Type, TypeVar

import msgspec

from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import PASSIVE, Contract, Settings
from isaac_eval.tasks.rebuilt.registry import registered

IN_THE_MODEL = ("implicit", "ideal", "dc", PASSIVE)  # those that are MuJoCo's own actuators
REMOTIZED, NETWORK = "remotized", "network"
_COMPUTED = re.compile(rf"({REMOTIZED}|{NETWORK})(_\d+)?")  # a number tells apart those with other parameters
_MOST_ROWS, _MOST_HISTORY = 10_000, 1000

Params = TypeVar("Params", bound=Settings)


class RemotizedParams(Settings):
    """The `motor_params` of a motor that drives its joint through a linkage."""

    limits: List[Tuple[float, float]]  # an angle, and the greatest torque there

    def __post_init__(self) -> None:
        angles = [angle for angle, _ in self.limits]
        if not 2 <= len(angles) <= _MOST_ROWS or angles != sorted(angles):
            raise ValueError(f"limits needs from 2 to {_MOST_ROWS:,} rows, with rising angles")
        if not all(math.isfinite(angle) and 0 <= torque < math.inf for angle, torque in self.limits):
            raise ValueError("limits needs finite angles, and finite torques of 0 or more")


class NetworkParams(Settings):
    """The `motor_params` of an actuator network, which takes a joint's position error and its velocity."""

    history: List[int] = msgspec.field(default_factory=lambda: [0])  # the age of each input, in physics steps
    first_fills_history: bool = False  # else it starts as zeros
    input_order: Literal["pos_vel", "vel_pos"] = "pos_vel"
    pos_scale: float = 1.0
    vel_scale: float = 1.0
    torque_scale: float = 1.0

    def __post_init__(self) -> None:
        if not 0 < len(self.history) <= _MOST_HISTORY or not all(0 <= age < _MOST_HISTORY for age in self.history):
            raise ValueError(f"history needs from 1 to {_MOST_HISTORY:,} ages, each below {_MOST_HISTORY:,}")
        if not math.isfinite(self.pos_scale + self.vel_scale + self.torque_scale):
            raise ValueError("its scales must be finite")


def computed_kind(motor: str) -> str:
    """REMOTIZED or NETWORK for a motor of that kind, and else empty. A user's function of the same name goes first."""
    match = _COMPUTED.fullmatch(motor)
    return match[1] if match and not registered("motor", motor) else ""


def is_known_motor(motor: str) -> bool:
    return motor in IN_THE_MODEL or bool(computed_kind(motor) or registered("motor", motor))


def motors_of(contract: Contract) -> list[str]:
    """Each motor that the contract names, once."""
    return list(dict.fromkeys(contract.motor.values() if isinstance(contract.motor, dict) else [contract.motor]))


def network_motors(contract: Contract) -> list[str]:
    return [motor for motor in motors_of(contract) if computed_kind(motor) == NETWORK]


def params_of(contract: Contract, motor: str, form: Type[Params]) -> Params:
    """The motor's `motor_params`. Raises UsageError unless they have this form."""
    try:
        return msgspec.convert(contract.motor_params.get(motor, {}), form)
    except msgspec.ValidationError as error:
        raise UsageError(
            f"The motor {motor} does not fit its parameters: {error}. Correct motor_params.{motor}, as "
            "docs/task-file.md describes it."
        ) from None
