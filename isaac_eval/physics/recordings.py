"""Sensors whose reading in every substep is kept, so that a control step need not be interrupted to look at them.

MuJoCo keeps them in its history buffers, which go by time. The physics sets the clock to zero before each control step,
so each substep overwrites the sample of the same substep in the step before, and no sample changes its place.
"""

from __future__ import annotations

from typing import Sequence

import mujoco
import numpy as np

_LIST = "recorded_sensors"
_HEADER = 2  # numbers in a sensor's buffer before the times of its samples, which their values follow


def record(spec: mujoco.MjSpec, sensors: Sequence[str], substeps: int) -> None:
    """Has these sensors of a model recorded. Nothing else in it may depend on the time."""
    for name in sensors:
        spec.sensor(name).nsample = substeps
    count = len(sensors)
    spec.add_tuple(name=_LIST, objtype=[mujoco.mjtObj.mjOBJ_SENSOR] * count, objname=sensors, objprm=[0.0] * count)


def recorded_columns(model: mujoco.MjModel) -> np.ndarray:
    """Where the readings lie in `mjData.history`: substep by substep, and within one sensor by sensor."""
    if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_TUPLE, _LIST) < 0:
        return np.zeros(0, np.int64)
    columns = []
    for sensor in model.tuple(_LIST).objid:
        samples, size = model.sensor_history[sensor, 0], model.sensor_dim[sensor]
        start = model.sensor_historyadr[sensor] + _HEADER + samples
        columns.append(start + np.arange(samples * size, dtype=np.int64).reshape(samples, size))
    return np.hstack(columns).ravel()
