"""Puts the motors that have parameters into a draft."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, Mapping, Sequence

from isaac_eval.tasks.rebuilt.motors.kinds import NETWORK
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.readers.draft import Draft


def put_motor(draft: Draft, names: Sequence[str], kind: str, params: Tree, file: str = "") -> None:
    """Gives these joints a motor of this kind. One with other parameters, or another network, gets a number."""
    if not names:
        return
    known, files = draft.get("motor_params") or {}, draft.get("actuator_network") or {}
    if isinstance(files, str):
        files = {motor: files for motor in known if motor.startswith(NETWORK)}
    numbered = itertools.chain([kind], (f"{kind}_{number}" for number in itertools.count(2)))
    motor = next(each for each in numbered if (known.get(each, params), files.get(each, file)) == (params, file))
    draft.put_for(names, "motor", motor)
    draft.put(motor_params={**known, motor: params})
    if kind == NETWORK:
        files = {**files, motor: file}
        draft.put(actuator_network=files if len(set(files.values())) > 1 else file)


def mlp_inputs(saved: Mapping[str, Any]) -> Tree:
    """The parameters that Isaac Lab's MLP and mjlab's save alike."""
    return {key: saved[key] for key in ("input_order", "pos_scale", "vel_scale", "torque_scale")}
