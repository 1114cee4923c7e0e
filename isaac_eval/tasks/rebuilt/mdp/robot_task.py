"""A robot on its ground: the tensors that terms read, before any task is set for it."""

from __future__ import annotations

from typing import Any, Callable, Hashable, Sequence, TypeVar, cast

import numpy as np
import torch
from mujoco import MjModel
from numpy.typing import ArrayLike
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.tasks.base import Task
from isaac_eval.tasks.rebuilt.model.build import RobotModel

EARTH_GRAVITY = 9.81  # m/s^2

Kept = TypeVar("Kept")


class RobotTask(Task):
    """The robot's side of a rebuilt task. Its settings hold the `robot_model`, and whether it `is_noisy`."""

    command: Tensor  # (num_envs, n), which the subclass makes, as it does the next
    command_term: Any

    def setup(self) -> None:
        self.built: RobotModel = self.settings["robot_model"]
        joints = self.built.joints
        self._constants: dict[Hashable, object] = {}
        self.actions = self.qpos.new_zeros(len(self.qpos), len(joints.driven))
        self.default_pose = self.tensor(joints.values("default_pose", 0))
        self.is_wheel = self.tensor([kind == "velocity" for kind in joints.kinds_of_action]).bool()
        self.position_columns = self.indices([self.model.joint(name).qposadr[0] for name in joints.names])
        self.velocity_columns = self.indices([self.model.joint(name).dofadr[0] for name in joints.names])
        self.joint_torque = self._state.sensordata[:, : len(joints.names)]
        self.motor_forces = self._state.sensordata[:, : self.built.motors.sensor_count]
        self.base_pose, self.base_velocity = self.qpos[:, :7], self.qvel[:, :6]  # as a free joint has them
        if self.built.contract.fixed_base:
            self.base_pose = self.tensor([*self.model.body_pos[1], *self.model.body_quat[1]]).repeat(len(self.qpos), 1)
            self.base_velocity = self.qvel.new_zeros(len(self.qpos), 6)
        self.acceleration = self._state.qacc_warmstart  # of `qvel`, in the last physics step
        self.weight = self.qpos.new_zeros(len(self.qpos))  # newtons on Earth, which a scenario may change
        self._contacts = self.sensors(self.built.sensors.contacts).unflatten(1, (len(self.built.sensors.contacts), 3))
        self._ground = self.built.terrain.ground if self.built.terrain else None
        if self._ground:
            indices = np.arange(len(self._ground.heights) + 1)
            self._heights = self.tensor(self._ground.window(indices, indices))[None, None]
            self._moved_back = self.episode_state(2)  # by whole tiles, since the physics has only one

    def use_model(self, model: MjModel, envs: slice) -> None:
        """Tells the task that these envs now go by this scaled copy of its model."""
        self.weight[envs] = float(model.body_mass.sum()) * EARTH_GRAVITY

    def keep(self, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """What `make` returned when it was first called under this key, as the task was built."""
        if key not in self._constants:
            self._constants[key] = make()
        return cast(Kept, self._constants[key])

    def constant(self, values: ArrayLike) -> Tensor:
        """These values as float32 on the simulator's device, made only once."""
        array = np.asarray(values, float)
        return self.keep((array.shape, array.tobytes()), lambda: self.tensor(array))

    def indices(self, values: Sequence[int]) -> Tensor:
        """These whole numbers on the simulator's device."""
        return torch.tensor([int(value) for value in values], device=self.qpos.device)

    def sensors(self, names: Sequence[str]) -> Tensor:
        """A live view of these force sensors, which lie side by side."""
        start = int(self.model.sensor(names[0]).adr[0]) if names else 0
        return self._state.sensordata.narrow(1, start, 3 * len(names))

    def contact_forces(self, substeps: int | None) -> Tensor:
        """(num_envs, steps, sensors, 3): the contact sensors in the last physics steps. None takes a control step's."""
        count = min(substeps or self.built.substeps, self.built.substeps)
        if count == 1:
            return self._contacts.unsqueeze(1)
        if not self._state.recordings.shape[1]:
            raise UsageError("This task feels contacts in only the last physics step. Ask for them with substeps=1.")
        recorded = self._state.recordings.unflatten(1, (self.built.substeps, -1))[:, -count:]
        return recorded[:, :, : 3 * self._contacts.shape[1]].unflatten(2, (-1, 3))

    def readings(self, names: Sequence[str]) -> Tensor:
        """A live view of these sensors, which lie side by side."""
        first, last = self.model.sensor(names[0]), self.model.sensor(names[-1])
        return self._state.sensordata[:, first.adr[0] : last.adr[0] + last.dim[0]]

    def run_contacts(self) -> Tensor:
        """(num_envs, substeps, n): the contact sensors of terms from the source, in each physics step of this step."""
        last = self.readings(self.built.sensors.of_run.recorded)
        if self.built.substeps == 1:
            return last.unsqueeze(1)
        return self._state.recordings.unflatten(1, (self.built.substeps, -1))[:, :, -last.shape[1] :]

    def ground_height(self, points: Tensor) -> Tensor:
        """(num_envs, n, 2) places in the world to (num_envs, n) heights."""
        if not self._ground:
            return torch.zeros_like(points[..., 0])
        within = points % self._ground.period * (2 / self._ground.period) - 1
        return torch.nn.functional.grid_sample(self._heights, within.unsqueeze(0), align_corners=True)[0, 0]

    def configuration(self) -> Tensor:
        """`qpos`, with the robot where it has really walked to."""
        return torch.cat((self.qpos[:, :2] + self._moved_back, self.qpos[:, 2:]), 1) if self._ground else self.qpos

    def on_step(self) -> None:
        if self._ground:
            tiles = (self.qpos[:, :2] / self._ground.period).round() * self._ground.period
            self.qpos[:, :2] -= tiles
            self._moved_back += tiles
