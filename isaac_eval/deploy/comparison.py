"""Compares a deployment file, Unitree's deploy.yaml or rl_sar's config.yaml, with the run that it is for."""

from __future__ import annotations

import math
import re
from typing import TYPE_CHECKING, NamedTuple

from isaac_eval.deploy.differences import clip_differences, differences, motor_differences
from isaac_eval.deploy.sensors import unmeasured
from isaac_eval.deploy.unitree.faults import faults_of
from isaac_eval.deploy.wiring import Wiring
from isaac_eval.errors import UsageError
from isaac_eval.tasks.rebuilt.contract import Contract
from isaac_eval.tasks.rebuilt.readers import deploy
from isaac_eval.tasks.rebuilt.readers.draft import reading_of
from isaac_eval.tasks.rebuilt.readers.motor_orders import SET_MOTORS
from isaac_eval.tasks.rebuilt.readers.protocol import TaskSource
from isaac_eval.tasks.rebuilt.readers.registry import read_task

if TYPE_CHECKING:
    from isaac_eval.run.rebuilt_task import RebuiltTask

_POSITIONS = "JointPositionAction"
_UNREAD = re.compile("The run has (.*), which the task here leaves out.")  # as a Ledger says it


class Comparison(NamedTuple):
    """How a deployment file differs from a run, in whole sentences."""

    differences: list[str]
    remarks: list[str]  # what the comparison does not show
    left_to_network: str = ""  # a remark on the clips that this kind of file cannot hold


def require_motor_order(source: TaskSource, rebuilt: RebuiltTask) -> None:
    """Raises UsageError if nothing tells whether the file sends each action to the right motor."""
    if source.reader is deploy.READER and not Wiring(rebuilt.contract, rebuilt.robot).motor_order():
        raise UsageError(f"{source.origin} names motors by number, and their order is not known here. {SET_MOTORS}")


def compare(source: TaskSource, rebuilt: RebuiltTask, contract: Contract, trainers_clip: float) -> Comparison:
    """Compares a file with this contract of the run. `trainers_clip` is that which its trainer puts on actions."""
    run, is_unitree = Wiring(contract, rebuilt.robot), source.reader is deploy.READER
    order = Wiring(rebuilt.contract, rebuilt.robot).motor_order()
    with reading_of(source.origin):
        if is_unitree and not order:
            order = _order_as_mapped(source, run)
        faults = faults_of(source.document, order) if is_unitree else []
        if is_unitree and (kinds := list(source.document["actions"])) != [_POSITIONS]:
            named = " and ".join(map(str, kinds)) or "no action"
            raise UsageError(f"{source.origin} has {named}, and only a {_POSITIONS} alone can be compared.")
    try:
        with reading_of(source.origin):
            reading, robot = read_task(source, contract.robot, {}, {}, {"motor_order": order} if order else {})
            file = Wiring(reading.contract, robot)
            found = differences(file, run, order if is_unitree else file.motor_order())
            clips = clip_differences(file, run, min(contract.action_clip or math.inf, trainers_clip))
            found += faults if is_unitree else [*clips, *motor_differences(file, run)]
    except UsageError:
        if not faults:
            raise
        return Comparison(faults, [f"Nothing else in {source.origin} was compared."])
    unread = map(_UNREAD.fullmatch, reading.notes)
    remarks = [f"{source.origin} has {keys[1]}, which was not compared." for keys in unread if keys]
    remarks += unmeasured(file.contract).values()
    if source.origin == rebuilt.saved.origin:
        remarks.append(f"The run's task was read from {source.origin} itself, so that cannot show how it was trained.")
    left = f"{' '.join(clips)} A deploy.yaml cannot hold that, so its ONNX file must." if is_unitree and clips else ""
    return Comparison(found, remarks, left)


def _order_as_mapped(source: TaskSource, run: Wiring) -> list[str]:
    """The order of motors under which the file's map is right, so that all else in it can be compared."""
    joints = dict(zip(source.document["joint_ids_map"], run.driven))
    return [joints.get(motor, "") for motor in range(min(max(joints) + 1, 2 * len(run.robot.joints)))]
