"""The motion's file with which Unitree's controller plays a tracking policy.

The controller of unitree_rl_mjlab takes an .npz, whose joints must be in the motors' order and whose rate must be its
own. For any other policy there is the CSV of unitree_rl_lab.
"""

from __future__ import annotations

import io
import math
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Sequence, cast

import mujoco
import numpy as np

from isaac_eval.deploy.unitree.folder import CSV, NPZ
from isaac_eval.trees import Tree

if TYPE_CHECKING:
    from isaac_eval.tasks.rebuilt.task import ContractTask
    from isaac_eval.tasks.rebuilt.tracking.command import MotionCommand

_NPZ_PERIOD = 0.02  # s, whatever the file says


class Clip(NamedTuple):
    """A motion as the controller holds it, with a row for each control step."""

    quaternions: np.ndarray  # of the base, wxyz
    positions: np.ndarray  # by motor, as is the next
    velocities: np.ndarray


class MotionFile:
    """The clip that a task plays, as the file `name`.

    It starts one frame in: the policy was shown the frame to reach next, and the controller shows the present one.
    """

    def __init__(self, task: ContractTask, motors: Sequence[int]) -> None:
        reference = cast("MotionCommand", task.command_term).reference
        self._task, self._qpos = task, reference.qpos[1:]
        self._positions, self._velocities = np.zeros((2, len(self._qpos), max(motors) + 1))
        self._positions[:, motors] = self._qpos[:, task.position_columns.numpy()]
        self._velocities[:, motors] = reference.qvel[1:, task.velocity_columns.numpy()]
        fits_npz = list(motors) == list(range(len(motors))) and math.isclose(task.step_time, _NPZ_PERIOD)
        self.name = NPZ if fits_npz else CSV

    def assumptions(self) -> list[str]:
        """What the user must do, and what was not played."""
        if self.name == NPZ:
            return [f"Name {NPZ} as motion_file in the config.yaml of unitree_rl_mjlab's controller."]
        return [
            f"Name {CSV} as motion_file, at {1 / self._task.step_time:g} frames a second, in the config.yaml of "
            "unitree_rl_lab's controller. How that reads it, and the velocities that it works out, were not played."
        ]

    def encode(self) -> bytes:
        """The file's content."""
        file = io.BytesIO()
        if self.name == CSV:
            table = np.hstack((self._qpos[:, :3], np.roll(self._qpos[:, 3:7], -1, axis=1), self._positions))
            np.savetxt(file, table, "%.7f", ",")
        else:
            places, turns = self._bodies()
            arrays = {"joint_pos": self._positions, "joint_vel": self._velocities, "fps": [1 / _NPZ_PERIOD]}
            arrays.update(body_pos_w=places, body_quat_w=turns)
            singles: Tree = {key: np.ascontiguousarray(values, np.float32) for key, values in arrays.items()}
            np.savez(file, **singles)
        return file.getvalue()

    def _bodies(self) -> tuple[np.ndarray, np.ndarray]:
        model, data, poses = self._task.model, mujoco.MjData(self._task.model), []
        for qpos in self._qpos:
            data.qpos[:] = qpos
            mujoco.mj_kinematics(model, data)
            poses.append(np.hstack((data.xpos, data.xquat))[1:])
        return np.array(poses)[..., :3], np.array(poses)[..., 3:]

    def read_back(self, folder: Path) -> Clip:
        """What the controller takes from the file in this folder. A CSV has no velocities, so those are the task's."""
        if self.name == NPZ:
            with np.load(folder / NPZ) as file:
                return Clip(file["body_quat_w"][:, 0], file["joint_pos"], file["joint_vel"])
        table = np.loadtxt(folder / CSV, delimiter=",", ndmin=2)
        return Clip(np.roll(table[:, 3:7], 1, axis=1), table[:, 7:], self._velocities)
