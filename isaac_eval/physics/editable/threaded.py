"""Editable physics on CPU threads."""

from __future__ import annotations

import copy

import mujoco
import numpy as np
import torch
from mjbatch import Batch
from torch import Tensor

from isaac_eval.physics.editable.protocol import EDITABLE_FIELDS, KINEMATIC_FIELDS, Inputs, Kinematics
from isaac_eval.physics.protocol import Control
from isaac_eval.physics.threaded import RESTING_COUNT, ThreadedPhysics

_NOT_KINEMATICS = ("CONSTRAINT", "CONTACT", "SPRING", "DAMPER", "ACTUATION", "SENSOR")
_PLACING = ("qpos", "qvel", "mocap_pos", "mocap_quat")


class EditableThreadedPhysics(ThreadedPhysics):
    """`EditablePhysics` through mjbatch. Envs that all have the same model pay nothing for what could differ."""

    def __init__(self, model: mujoco.MjModel, num_envs: int, substeps: int, threads: int = 0) -> None:
        super().__init__(_without_midphase(model), num_envs, substeps, threads)
        self.inputs = Inputs(*(torch.tensor(array, dtype=torch.float32) for array in self._input_doubles))
        self._input_floats = [tensor.numpy() for tensor in self.inputs]

    def _start_pool(self) -> None:
        super()._start_pool()
        self._input_doubles = [self._batch.bind(name) for name in Inputs._fields]
        self._placer: _Placer | None = None

    def step(self, active: Tensor | None = None, control: Control | None = None) -> None:
        for double, single in zip(self._input_doubles, self._input_floats):
            double[:] = single
        super().step(active, control)

    def set_model(self, model: mujoco.MjModel, envs: np.ndarray) -> None:
        if len(envs) == self._num_envs:
            self.retune(_without_midphase(model))
            return
        for name in (*EDITABLE_FIELDS, "gravity"):
            values, shared = (getattr(each.opt if name == "gravity" else each, name) for each in (model, self._model))
            if name not in self._own_fields and not np.array_equal(values, shared):
                self._own_fields[name] = self._batch.expand(name)
            if name in self._own_fields:
                self._own_fields[name][envs] = values
                if self._placer and name in KINEMATIC_FIELDS:
                    self._placer.batch.expand(name)[envs] = values

    def kinematics(self) -> Kinematics:
        if self._placer is None:
            self._placer = _Placer(self._model, self._num_envs, self._threads)
            for name in self._own_fields.keys() & set(KINEMATIC_FIELDS):
                self._placer.batch.expand(name)[:] = self._own_fields[name]
        return self._placer.place(self._qpos, self._qvel, *self._input_floats[1:])


def _without_midphase(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy that does not use the midphase's boxes, which hold for one size and centre of mass of each body."""
    model = copy.copy(model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)
    return model


class _Placer:
    """A second batch that finds no contacts and solves nothing, and so takes a small part of a step's time."""

    def __init__(self, model: mujoco.MjModel, num_envs: int, threads: int) -> None:
        model = copy.copy(model)
        for name in _NOT_KINEMATICS:
            model.opt.disableflags |= int(getattr(mujoco.mjtDisableBit, f"mjDSBL_{name}"))
        self.batch = Batch(model, num_envs, threads)
        self.batch.bind("warning")[..., 1] = RESTING_COUNT
        self._placing = [self.batch.bind(name) for name in _PLACING]
        self._placed = Kinematics(*(torch.from_numpy(self.batch.bind(name, np.float32)) for name in Kinematics._fields))

    def place(self, *state: np.ndarray) -> Kinematics:
        for double, single in zip(self._placing, state):
            double[:] = single
        self.batch.forward()
        return self._placed
