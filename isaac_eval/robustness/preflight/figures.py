"""The figures of each joint and each foot in one episode. Importing this loads no torch."""

from __future__ import annotations

import math
from typing import Literal, Mapping, NamedTuple

import numpy as np
from scipy.fft import dct

from isaac_eval.scene.trajectory import Trajectory
from isaac_eval.store.preflight import Motor
from isaac_eval.task_spec import Metric

CHATTER_HZ = 10.0
_AT_LIMIT = 0.01  # of a joint's range: how near to its end counts as there
_LEAST_LOAD = 0.5  # of an even share. A foot that carries less hovers, and its slip counts for that much less.

Pooling = Literal["mean", "rms", "peak"]


class Figure(NamedTuple):
    """A figure of a joint or a foot, and how those of several episodes become one."""

    metric: Metric
    pooling: Pooling


def _figure(name: str, label: str, unit: str, pooling: Pooling) -> Figure:
    return Figure(Metric(name, label, unit, "lower", 0.0), pooling)


def _by_name(*figures: Figure) -> dict[str, Figure]:
    return {figure.metric.name: figure for figure in figures}


OF_JOINTS = _by_name(
    _figure("rms_torque", "RMS torque", "N m", "rms"),
    _figure("rms_torque_share", "RMS torque, of its limit", "share", "rms"),
    _figure("peak_torque", "peak torque", "N m", "peak"),
    _figure("peak_torque_share", "peak torque, of its limit", "share", "peak"),
    _figure("peak_speed", "peak speed", "rad/s", "peak"),
    _figure("peak_speed_share", "peak speed, of its limit", "share", "peak"),
    _figure("chatter", "chatter", "N m", "rms"),
    _figure("limit_time", "time at a joint limit", "share", "mean"),
    _figure("first_step", "first step", "rad", "mean"),
)
OF_FEET = _by_name(
    _figure("slip", "foot slip", "m/s", "mean"),
    Figure(Metric("load", "share of the load", "share", None, 0.0, 1.0), "mean"),
)
OF_PARTS = {**OF_JOINTS, **OF_FEET}


class Limits(NamedTuple):
    """What one joint can do."""

    motor: Motor
    range: tuple[float, float] | None
    most_torque: float = math.inf  # that the simulated motor gives, which may be above the real one's limit

    def ceiling(self, figure: str) -> float:
        """The most that a figure of this joint can be."""
        if figure in ("rms_torque", "peak_torque"):
            return self.most_torque
        if figure in ("rms_torque_share", "peak_torque_share"):
            return self.most_torque / (self.motor["torque_limit"] or 1.0)
        return 1.0 if figure == "limit_time" else math.inf


def rms(values: np.ndarray) -> np.ndarray:
    """The root mean square of each column."""
    return np.sqrt(np.square(values, dtype=float).mean(axis=0))


def chatter(torque: np.ndarray, physics_step: float) -> np.ndarray:
    """The RMS of each column above `CHATTER_HZ`.

    A cosine transform splits it. Unlike Fourier's, that sees no jump between an episode's end and its start.
    """
    spectrum = dct(torque.astype(float), axis=0, norm="ortho")
    hertz = np.arange(len(torque)) / (2 * len(torque) * physics_step)
    return np.sqrt(np.square(spectrum[hertz > CHATTER_HZ]).sum(axis=0) / len(torque))


def joint_figures(episode: Trajectory, limits: Mapping[str, Limits]) -> dict[str, dict[str, float]]:
    """The figures of each joint. One with no limit has no share of it."""
    columns = {
        "rms_torque": rms(episode.torque),
        "peak_torque": np.abs(episode.torque).max(axis=0),
        "peak_speed": np.abs(episode.velocity).max(axis=0),
        "chatter": chatter(episode.torque, episode.physics_step),
        "first_step": np.abs(episode.target[0] - episode.held),
    }
    by_joint = {}
    for index, name in enumerate(episode.joints):
        motor, ends = limits[name].motor, limits[name].range
        own = {figure: float(values[index]) for figure, values in columns.items()}
        own["limit_time"] = _time_at_ends(episode.position[:, index], *ends) if ends else 0.0
        torque, speed = motor["torque_limit"], motor["speed_limit"]
        for figure, limit in (("rms_torque", torque), ("peak_torque", torque), ("peak_speed", speed)):
            if limit:
                own[f"{figure}_share"] = own[figure] / limit
        by_joint[name] = own
    return by_joint


def _time_at_ends(position: np.ndarray, low: float, high: float) -> float:
    near = _AT_LIMIT * (high - low)
    return float(np.mean((position <= low + near) | (position >= high - near)))


def foot_figures(episode: Trajectory) -> dict[str, dict[str, float]]:
    """The figures of each foot. Its slip is weighted by its load, so that a graze counts for little."""
    carried = episode.foot_force.sum(axis=0, dtype=float)
    slid = (episode.foot_force * episode.foot_slip).sum(axis=0, dtype=float)
    least = _LEAST_LOAD * carried.sum() / max(1, len(carried))
    return {
        name: {"slip": float(slid[index] / (max(load, least) or 1.0)), "load": float(load / (carried.sum() or 1.0))}
        for index, (name, load) in enumerate(zip(episode.feet, carried))
    }
