"""Editable physics in MuJoCo Warp."""

from __future__ import annotations

from functools import partial

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp

from isaac_eval.physics.editable.protocol import EDITABLE_FIELDS, Inputs, Kinematics
from isaac_eval.physics.reactions import reaction_sensors
from isaac_eval.physics.warp import WarpPhysics
from isaac_eval.physics.warp_buffers import Room
from isaac_eval.physics.warp_compiling import compiling_in_turn
from isaac_eval.physics.warp_graph import WarpGraph


class EditableWarpPhysics(WarpPhysics):
    """`EditablePhysics` on Warp's device. Each env has its own copy of all that may differ."""

    def __init__(self, model: mujoco.MjModel, num_envs: int, substeps: int, device: str) -> None:
        super().__init__(model, num_envs, substeps, device, per_env_models=True)
        with self._allocating():
            for owner, name in [(self._model.opt, "gravity"), *((self._model, name) for name in EDITABLE_FIELDS)]:
                shared = getattr(owner, name)
                if shared.size:
                    setattr(owner, name, wp.array(np.repeat(shared.numpy()[:1], num_envs, 0), dtype=shared.dtype))
        self.inputs = Inputs(*(self._view(getattr(self._data, name)) for name in Inputs._fields))

    def _make_data(self, room: Room) -> mjw.Data:
        data = super()._make_data(room)
        if hasattr(self, "inputs"):  # the buffers grow, and the caller holds this very memory
            for name in Inputs._fields:
                setattr(data, name, getattr(self._data, name))
        self._placing: WarpGraph | None = None
        return data

    def set_model(self, model: mujoco.MjModel, envs: np.ndarray) -> None:
        pairs = [(getattr(self._model, name), getattr(model, name)) for name in EDITABLE_FIELDS]
        pairs.append((self._model.opt.gravity, model.opt.gravity))
        pairs.append((self._model.stat.meaninertia, model.stat.meaninertia))
        pairs.append((self._arrays.sensors[-1], reaction_sensors(model).inertia))
        rows = torch.as_tensor(envs, device=self.diverged.device)
        for array, values in pairs:
            if array.size:
                view = wp.to_torch(array)
                view[rows] = view.new_tensor(np.array(values, dtype=np.float32)).reshape(view.shape[1:])

    def kinematics(self) -> Kinematics:
        if self._placing is None:
            self._placed = Kinematics(*(self._view(getattr(self._data, name)) for name in Kinematics._fields))
            self._placing = WarpGraph(partial(_place, self._model, self._data), self._device)
            positions = self._placed.xipos[:, 1:]
            with compiling_in_turn(), self._allocating():
                # Spoilt before each run, so that a graph that does nothing cannot pass.
                self._placing.capture(lambda: _spoil(positions), (positions.flatten(1),))
        self._placing()
        return self._placed


def _spoil(tensor: torch.Tensor) -> None:
    tensor.fill_(torch.nan)


def _place(model: mjw.Model, data: mjw.Data) -> None:
    mjw.kinematics(model, data)
    mjw.com_pos(model, data)
    mjw.com_vel(model, data)
