"""Which key latches which action, and which steers which way."""

from __future__ import annotations

import math
import string
from typing import Mapping, NamedTuple, Sequence, Tuple

from isaac_eval.spaces import ActionSpace, Continuous, Discrete, EnvSpec
from isaac_eval.task_spec import Control

Action = Tuple[float, ...]

PAUSE, STEP, RESET, PUSH, TAKE_OVER, RESYNCHRONISE, RECORD = "space", "N", "R", "P", "T", "Y", "V"
REST = "0"
_STEERING = (("I", "K"), ("U", "O"), ("J", "L"))  # the keys that raise and lower each of a task's first controls
_CAMERA = "WASDQE"
_TAKEN = {STEP, RESET, PUSH, TAKE_OVER, RESYNCHRONISE, RECORD, *_CAMERA}
_FREE = [key for key in "1234567890" + string.ascii_uppercase if key not in _TAKEN]
_STAND_INS = {**dict(zip("WASD", "IJKL")), **dict(zip(("UP", "LEFT", "DOWN", "RIGHT"), "IJKL"))}
_AXES = ("JL", "KI", "UO")  # the keys for the low and the high end of each of the first actions
_MOST_LISTED = 3


class SteeringKey(NamedTuple):
    """What a press of one key does to the user's command."""

    meaning: str
    control: int
    sign: int  # 0 returns every control to rest


def steering_keys(controls: Sequence[Control]) -> dict[str, SteeringKey]:
    """The keys for these controls. One that training never varied has none."""
    keys = {}
    for index, (control, (up, down)) in enumerate(zip(controls, _STEERING)):
        if control.low < control.high:
            keys[up] = SteeringKey(control.raise_words or f"raise {control.label}", index, 1)
            keys[down] = SteeringKey(control.lower_words or f"lower {control.label}", index, -1)
    return {**keys, REST: SteeringKey("all to zero", 0, 0)}


def rest_action(space: ActionSpace) -> Action:
    """The action that is nearest to doing nothing."""
    if isinstance(space, Continuous):
        return tuple(min(max(0.0, low), high) for low, high in zip(space.low, space.high))
    return (0,) if isinstance(space, Discrete) else (0,) * len(space.choices)


def key_actions(declared: Mapping[str, Action], space: ActionSpace) -> dict[str, Action]:
    """The task's keys, or else default ones. A key that the camera or the viewer has gets a free one in its place."""
    wanted = {key.upper(): tuple(action) for key, action in (declared or _default_keys(space)).items()}
    keys = {key: action for key, action in wanted.items() if key in _FREE}
    for key, action in wanted.items():
        if key not in _FREE:
            candidates = (_STAND_INS.get(key.replace("ARROW", "")), *_FREE)
            free = next((other for other in candidates if other and other not in keys), None)
            if free:
                keys[free] = action
    return keys


def in_words(action: Action, spec: EnvSpec) -> str:
    """An action in words: the task's own label for it, or else what it sets."""
    for key, label in spec.key_labels.items():
        if spec.keys.get(key) == action:
            return label
    if not isinstance(spec.action_space, Continuous):
        return "take action " + ", ".join(f"{choice:g}" for choice in action)
    pairs = enumerate(zip(action, rest_action(spec.action_space)))
    moved = [f"action {index} to {value:g}" for index, (value, rest) in pairs if value != rest]
    more = f", and {len(moved) - _MOST_LISTED} more" if len(moved) > _MOST_LISTED else ""
    return f"set {', '.join(moved[:_MOST_LISTED])}{more}" if moved else "rest"


def _default_keys(space: ActionSpace) -> dict[str, Action]:
    rest = rest_action(space)
    if not isinstance(space, Continuous):
        sizes = (space.choices,) if isinstance(space, Discrete) else space.choices
        return {str(digit): tuple(min(digit, size - 1) for size in sizes) for digit in range(min(10, max(sizes)))}
    keys = {REST: rest}
    for index, (pair, low, high) in enumerate(zip(_AXES, space.low, space.high)):
        for key, bound, unit in zip(pair, (low, high), (-1.0, 1.0)):
            value = bound if math.isfinite(bound) else rest[index] + unit
            keys[key] = (*rest[:index], value, *rest[index + 1 :])
    return keys
