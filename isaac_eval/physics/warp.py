"""MuJoCo Warp: the state lives in Warp's arrays, and torch sees the same memory."""

from __future__ import annotations

import contextlib
import logging
from functools import partial
from typing import Iterator, NamedTuple

import mujoco
import mujoco_warp as mjw
import numpy as np
import torch
import warp as wp
from torch import Tensor

from isaac_eval.errors import UsageError
from isaac_eval.physics.model import SCALED_FIELDS
from isaac_eval.physics.protocol import MUJOCO_FIELDS, Control, State
from isaac_eval.physics.reactions import reaction_sensors, window_steps
from isaac_eval.physics.recordings import recorded_columns
from isaac_eval.physics.warp_buffers import LOSSES, Room, capacity, convex_pairs
from isaac_eval.physics.warp_collisions import collisions_repaired
from isaac_eval.physics.warp_compiling import compiling_in_turn
from isaac_eval.physics.warp_driver import cuda_problem, start_warp
from isaac_eval.physics.warp_graph import WarpGraph, device_guard
from isaac_eval.physics.warp_kernels import add_reactions, clear_diverged, note_overflow, upload
from isaac_eval.physics.warp_model import put_model

log = logging.getLogger(__name__)

_LOOK_STEPS = 16  # between two looks for lost contacts, where episodes follow each other without end


class _Arrays(NamedTuple):
    """What we keep on the device beside MuJoCo Warp's model and data."""

    sensors: list[wp.array]
    reactions: wp.array
    rest: wp.array  # the `qpos` at which an env that has blown up is put
    diverged: wp.array
    counted: wp.array  # for each env: its lost contacts matter, as its episode goes on
    lost: wp.array  # for each env: it has lost contacts
    # Since the buffers last grew: the kinds of overflow, the most contacts in all, and the most constraints in an env.
    overflow: wp.array


class _Substeps(NamedTuple):
    """What one graph runs: a whole control step, or one of its substeps. Substeps that are alike share a graph."""

    opens_step: bool
    reaction_shares: tuple[float, ...]  # for each substep, its weight in the reaction sensors


class WarpPhysics:
    """Physics in MuJoCo Warp.

    With `per_env_models`, each env has its own copy of what `retune` changes. Otherwise all read one copy.
    """

    def __init__(
        self, model: mujoco.MjModel, num_envs: int, substeps: int, device: str, per_env_models: bool = False
    ) -> None:
        start_warp()
        self.substeps = substeps
        self._device, self._host_model, self._num_envs = _warp_device(device), model, num_envs
        self._models = num_envs if per_env_models else 1
        window = window_steps(model, substeps)
        shares = tuple(1 / window if substeps - index <= window else 0.0 for index in range(substeps))
        self._whole_step = _Substeps(True, shares)
        self._each_substep = [_Substeps(index == 0, (share,)) for index, share in enumerate(shares)]
        self._graphs: dict[_Substeps, WarpGraph] = {}
        self._steps = 0
        with self._allocating():
            self._model, self.assumptions = put_model(model, self._models)
            self._data = self._make_data(
                Room(*capacity(model), convex_pairs(model), self._model.opt.contact_sensor_maxmatch)
            )
            sensors = reaction_sensors(model)
            self._arrays = _Arrays(
                sensors=upload(sensors, self._models),
                reactions=wp.zeros((num_envs, sensors.inertia.size), dtype=float),
                rest=wp.clone(self._data.qpos),
                diverged=wp.zeros(num_envs, dtype=wp.bool),
                counted=wp.zeros(num_envs, dtype=wp.bool),
                lost=wp.zeros(num_envs, dtype=wp.bool),
                overflow=wp.zeros(3, dtype=int),
            )
            self._overflow_on_host = torch.zeros(3, dtype=torch.int32, pin_memory=self._device.is_cuda)
        arrays = self._arrays
        self._time, self._history = self._view(self._data.time), self._view(self._data.history)
        self._recorded = torch.from_numpy(recorded_columns(model)).to(self._time.device)
        fields = [self._view(getattr(self._data, name)) for name in MUJOCO_FIELDS]
        fields += [self._view(arrays.reactions), self._time.new_zeros(num_envs, len(self._recorded))]
        self.state = State(*fields)
        self.diverged, self._counted, self._lost, self._overflow = map(
            self._view, (arrays.diverged, arrays.counted, arrays.lost, arrays.overflow)
        )

    @contextlib.contextmanager
    def _allocating(self) -> Iterator[None]:
        """Warp works on a stream of its own, so the device is idle before and after."""
        try:
            with device_guard(self._device), wp.ScopedDevice(self._device):
                wp.synchronize_device()
                yield
                wp.synchronize_device()
        except RuntimeError as error:
            if "Failed to allocate" not in str(error):
                raise
            raise UsageError(
                f"{self._device} has too little free memory for {self._num_envs} envs ({error}). To score, lower "
                "eval.batch or eval.num_envs, or use eval.device=cpu. To train, lower num_envs."
            ) from None

    def _make_data(self, room: Room) -> mjw.Data:
        self._room, self._model.opt.contact_sensor_maxmatch = room, room.sensed_contacts
        pairs = min(room.convex_pairs, room.contacts)
        return mjw.make_data(
            self._host_model, nworld=self._num_envs, nconmax=room.contacts, nccdmax=pairs, njmax=room.constraints
        )

    def _view(self, array: wp.array) -> Tensor:
        if array.size == 0:  # it has no memory to share
            return torch.zeros(array.shape, dtype=torch.float32, device=wp.device_to_torch(self._device))
        return wp.to_torch(array)

    def warm_up(self) -> None:
        # At the model's own pose, a robot may be buried in the terrain.
        self._view(self._arrays.rest).copy_(self.state.qpos)
        self._graph(self._whole_step)

    @property
    def stepping(self) -> WarpGraph:
        """Runs a whole control step."""
        return self._graph(self._whole_step)

    def _graph(self, substeps: _Substeps) -> WarpGraph:
        if substeps not in self._graphs:
            with compiling_in_turn(), self._allocating():
                self._graphs[substeps] = self._captured(substeps)
        return self._graphs[substeps]

    def _captured(self, substeps: _Substeps) -> WarpGraph:
        """Runs these substeps. The runs that compile and check it start from the present state, and are undone."""
        # Not a method: a reference back to this object would keep the device's memory until a garbage collection.
        advance = partial(_advance, self._model, self._data, self._arrays, substeps)
        stepping = WarpGraph(advance, self._device)
        live = (*self.state, self._time, self._history, self.diverged, self._lost, self._overflow)
        before = [tensor.clone() for tensor in live]

        def restore() -> None:
            for tensor, saved in zip(live, before):
                tensor.copy_(saved)

        def prepare() -> None:
            restore()
            self.state.qvel.fill_(0.1)  # so that a graph that does nothing cannot pass

        stepping.capture(prepare, (self.state.qpos, self.state.qvel))
        restore()
        return stepping

    def step(self, active: Tensor | None = None, control: Control | None = None) -> None:
        """Steps every env, since skipping some would save no launch."""
        if active is None:
            self._look_for_overflow()
            self._counted.fill_(True)
        else:
            self._counted.copy_(active)
        if len(self._recorded):
            self._time.zero_()
        if control:
            for index, substep in enumerate(self._each_substep):
                control(index)
                self._graph(substep)()
        else:
            self.stepping()
        if len(self._recorded):
            torch.index_select(self._history, 1, self._recorded, out=self.state.recordings)

    def _look_for_overflow(self) -> None:
        """For training, which cannot play steps again. It reads what the last look sent, and so never waits."""
        self._steps += 1
        if self._steps % _LOOK_STEPS:
            return
        if self._overflow_on_host[0] and self._grow():
            log.warning(
                "MuJoCo Warp lost contacts within the last %d steps, and goes on with more room. To start with that "
                'much, put <size nconmax="%d" njmax="%d"/> in the model.',
                *(2 * _LOOK_STEPS, self._room.contacts, self._room.constraints),
            )
        self._overflow_on_host.copy_(self._overflow, non_blocking=True)

    def forget_overflow(self, envs: slice) -> None:
        self._lost[envs] = False

    def recover_from_overflow(self, envs: slice) -> bool:
        if not self._lost[envs].any():
            return False
        if self._grow():
            log.warning(
                "MuJoCo Warp lost contacts, so those episodes are played again, with room for %d contacts and %d "
                "constraints in each env.",
                *(self._room.contacts, self._room.constraints),
            )
        self.forget_overflow(envs)
        return True

    def _grow(self) -> bool:
        """Enlarges the buffers that have overflowed, and keeps the state. False if they have grown since."""
        kinds, contacts, constraints = self._overflow.tolist()
        if not kinds:
            return False
        room = self._room.grown(mjw.OverflowType(kinds), contacts / self._num_envs, constraints)
        with self._allocating():
            self._graphs = {}
            data = self._make_data(room)
            for name in (*MUJOCO_FIELDS, "time", "history"):  # the task, and torch's graphs, hold this very memory
                setattr(data, name, getattr(self._data, name))
            self._data = data
        self._overflow.zero_()
        return True

    def retune(self, model: mujoco.MjModel, envs: slice = slice(None)) -> None:
        """Give the model to these envs. In place, so the captured graph stays valid."""
        every = range(self._num_envs)
        if self._models < len(every) and len(every[envs]) < len(every):
            raise ValueError("These envs share one model. To retune only some, build them with per_env_models=True.")
        pairs = [(getattr(self._model, name), getattr(model, name)) for name in SCALED_FIELDS]
        pairs.append((self._model.stat.meaninertia, model.stat.meaninertia))
        pairs.append((self._arrays.sensors[-1], reaction_sensors(model).inertia))
        for array, values in pairs:
            if array.size:
                view = wp.to_torch(array)
                view[envs].copy_(torch.from_numpy(np.array(values, dtype=np.float32)).reshape(view.shape[1:]))


def _advance(model: mjw.Model, data: mjw.Data, arrays: _Arrays, substeps: _Substeps) -> None:
    if substeps.opens_step:
        arrays.diverged.zero_()
        arrays.reactions.zero_()
    for share in substeps.reaction_shares:
        # Before every substep, since a wild world's contacts would use up the buffer that all worlds share.
        clear_diverged(arrays.rest, data, arrays.reactions, arrays.diverged)
        with collisions_repaired(model.opt.ccd_iterations):
            mjw.step(model, data)
        if share:
            add_reactions(arrays.sensors, data, share, arrays.reactions)
    note_overflow(data, int(LOSSES), arrays.counted, arrays.lost, arrays.overflow)
    clear_diverged(arrays.rest, data, arrays.reactions, arrays.diverged)


def _warp_device(name: str) -> wp.Device:
    if name.startswith("cpu"):
        return wp.get_device("cpu")
    index = torch.device(name).index
    index = torch.cuda.current_device() if index is None else index
    problem = cuda_problem(index)
    if problem:
        raise UsageError(f"The built-in simulator cannot run on {name}, only on cpu. {problem}")
    return wp.get_device(f"cuda:{index}")
