"""MuJoCo on a pool of CPU threads, through mjbatch."""

from __future__ import annotations

import contextlib
import ctypes
import threading

import mujoco
import numpy as np
import torch
from mjbatch import Batch
from torch import Tensor

from isaac_eval.cores import has_idle_priority, usable_cores
from isaac_eval.physics.model import SCALED_FIELDS
from isaac_eval.physics.protocol import MAX_SPEED, MUJOCO_FIELDS, Control, State
from isaac_eval.physics.reactions import reaction_sensors, reader, window_steps
from isaac_eval.physics.recordings import recorded_columns

# MuJoCo writes to stderr and to MUJOCO_LOG.TXT when a warning's count is 0, and its auto-reset leaves counts of 0 or 1.
# Counts that rest at 2 keep it quiet, and any other value shows that something went wrong.
RESTING_COUNT = 2
_CTRL, _SENSORDATA = MUJOCO_FIELDS.index("ctrl"), MUJOCO_FIELDS.index("sensordata")


def _stop_profiler() -> None:
    """MuJoCo's bindings time each stage of each step, which takes 8% of an Ant's, and offer no way to stop that."""
    with contextlib.suppress(AttributeError, OSError, ValueError):
        ctypes.c_void_p.in_dll(ctypes.CDLL(mujoco._callbacks.__file__), "mjcb_time").value = None


class ThreadedPhysics:
    """Physics on CPU threads.

    The float32 tensors are the whole state: MuJoCo's doubles are overwritten before each step, and hide nothing.
    """

    assumptions: tuple[str, ...] = ()

    def __init__(self, model: mujoco.MjModel, num_envs: int, substeps: int, threads: int = 0) -> None:
        _stop_profiler()
        self._num_envs = num_envs
        self.substeps = substeps
        self._threads = threads or usable_cores()  # mjbatch would count those that this process may not use
        self._lock: threading.Lock | None = None
        self._recorded = recorded_columns(model)
        self.retune(model)
        sizes = [array.shape[1] for array in self._doubles] + [
            reaction_sensors(model).inertia.size,
            self._recorded.size,
        ]
        self.state = State(*(torch.zeros(num_envs, size, dtype=torch.float32) for size in sizes))
        self.diverged = torch.zeros(num_envs, dtype=torch.bool)
        self._floats = [tensor.numpy() for tensor in self.state]
        self._qpos, self._qvel, self._diverged = self.state.qpos.numpy(), self.state.qvel.numpy(), self.diverged.numpy()
        self._reactions, self._recordings = self.state.reactions.numpy(), self.state.recordings.numpy()
        self._qpos[:] = model.qpos0

    def warm_up(self) -> None:
        """There is nothing to compile."""

    def recover_from_overflow(self, envs: slice) -> bool:
        """Never: MuJoCo warns when it runs out of room, and the env then counts as diverged."""
        return False

    def forget_overflow(self, envs: slice) -> None:
        """There is nothing to forget."""

    def retune(self, model: mujoco.MjModel, envs: slice = slice(None)) -> None:
        """Reaction sensors keep the inertia of the last model that all envs were given."""
        if len(range(self._num_envs)[envs]) == self._num_envs:
            self._model = model
            self._own_fields: dict[str, np.ndarray] = {}  # with a row for each env
            self._start_pool()
            return
        for name in SCALED_FIELDS:
            values = getattr(model, name)
            if name in self._own_fields or not np.array_equal(values, getattr(self._model, name)):
                self._own_fields[name] = self._batch.expand(name)
                self._own_fields[name][envs] = values

    def _start_pool(self) -> None:
        model, self._pool_is_idle = self._model, has_idle_priority()  # its threads get the caller's priority
        own_fields = {name: values.copy() for name, values in self._own_fields.items()}
        self._batch = Batch(model, self._num_envs, self._threads)
        for name, values in own_fields.items():
            self._own_fields[name] = self._batch.expand(name)
            self._own_fields[name][:] = values
        self._doubles = [self._batch.bind(name) for name in MUJOCO_FIELDS]
        sensors = reaction_sensors(model)
        self._read_reactions = reader(sensors, self._batch.bind) if len(sensors.sites) else None
        if self._recorded.size:
            self._time, self._history = self._batch.bind("time"), self._batch.bind("history")
        self._warnings = self._batch.bind("warning")[..., 1]
        self._warnings[:] = RESTING_COUNT

    def use_threads(self, count: int, lock: threading.Lock | None) -> None:
        """The caller of `step` holds `lock`, which is let go while MuJoCo works."""
        self._lock = lock
        if count != self._threads or (count > 1 and self._pool_is_idle != has_idle_priority()):
            self._threads = count
            self._start_pool()

    def step(self, active: Tensor | None = None, control: Control | None = None) -> None:
        for double, single in zip(self._doubles, self._floats):
            double[:] = single
        if self._recorded.size:
            self._time[:] = 0
        with np.errstate(over="ignore", invalid="ignore"):
            self._advance(None if active is None else active.numpy(), control)
            for double, single in zip(self._doubles, self._floats):
                single[:] = double
            if self._recorded.size:
                self._recordings[:] = self._history[:, self._recorded]
        self._diverged[:] = False
        if not (np.abs(self._qvel).max() < MAX_SPEED and (self._warnings == RESTING_COUNT).all()):
            self._clear_diverged()

    def latest_readings(self) -> np.ndarray:
        """A copy of `sensordata` in the last substep. Unlike the state's, it is current within a control step."""
        return self._doubles[_SENSORDATA].copy()

    def _advance(self, active: np.ndarray | None, control: Control | None) -> None:
        """In as few calls as the control and the reaction sensors allow."""
        window = window_steps(self._model, self.substeps) if self._read_reactions else 1
        counts = (1,) * self.substeps if control else (self.substeps - window + 1, *(1,) * (window - 1))
        self._reactions[:] = 0
        for index, count in enumerate(counts):
            if control:
                self._qpos[:], self._qvel[:] = self._doubles[:2]
                control(index)
                self._doubles[_CTRL][:] = self._floats[_CTRL]
            self._step_batch(active, count)
            if self._read_reactions and index >= len(counts) - window:
                self._reactions += self._read_reactions() / window

    def _step_batch(self, active: np.ndarray | None, count: int) -> None:
        if self._lock:
            self._lock.release()
        try:
            self._batch.step(active, count)
        finally:
            if self._lock:
                self._lock.acquire()

    def _clear_diverged(self) -> None:
        self._diverged[:] = ~(np.abs(self._qvel) < MAX_SPEED).all(1) | (self._warnings != RESTING_COUNT).any(1)
        self._warnings[:] = RESTING_COUNT
        for array in self._floats:
            array[self._diverged] = 0
        self._qpos[self._diverged] = self._model.qpos0
