"""Refuses a robot that cannot be: with a value that is no number, in other units than metres, or with y up."""

from __future__ import annotations

from typing import Mapping, Sequence

import mujoco
import numpy as np

from isaac_eval.errors import UsageError
from isaac_eval.scene.transforms import from_wxyz

_LARGE = 5.0  # m
# kg/m^3 in a cube of the robot's size. Legged robots have 0.1 to 100, and an error of 10 in lengths is 1,000 here.
_LEAST_DENSITY, _MOST_DENSITY = 0.01, 1e6
_CLEARLY = 4  # times as lopsided along y as along what is up
_FURTHER_DOWN = 1.1  # times as lopsided downward, which a mere lean does not make a robot
_LEAST_LOPSIDED = 0.1  # of the robot's size


def check_numbers(model: mujoco.MjModel) -> None:
    """Raises ValueError for a NaN, which MuJoCo takes from a file, and derives from masses that it cannot invert."""
    fields = [name for name in dir(model) if name.startswith(("body_", "jnt_", "geom_"))]
    for field in sorted(fields, key=lambda name: name.endswith("invweight0")):  # a cause goes before its effect
        if len(rows := np.argwhere(np.isnan(getattr(model, field)))):
            kind, _, value = field.replace("jnt_", "joint_").partition("_")
            name = getattr(model, kind)(rows[0, 0]).name or f"number {rows[0, 0]}"
            raise ValueError(f"MuJoCo finds that the {value} of the {kind} {name} is not a number")


def check_units(model: mujoco.MjModel) -> None:
    """Raises ValueError where no robot of this mass has this size."""
    size, mass = _size(model, _posed(model, {})), float(model.body_mass.sum())
    stated = f"it is {size:.3g} m across and weighs {mass:.3g} kg, so its units cannot be metres and kilograms"
    if not np.isfinite([size, mass]).all() or size > 1e9:
        raise ValueError(stated)
    if size > _LARGE and mass < _LEAST_DENSITY * size**3:
        raise ValueError(f'{stated}. Divide millimetres by 1000, and give a mesh in them scale="0.001 0.001 0.001"')
    if mass > _MOST_DENSITY * size**3:
        raise ValueError(f"{stated}. Check whether its lengths were scaled down twice")


def check_upright(model: mujoco.MjModel, pose: Mapping[str, float], rotation: Sequence[float], name: str) -> None:
    """Raises UsageError for a robot whose legs point sideways at its start.

    `pose` has the joints' angles, and `rotation` (wxyz) is the base's. A robot that stands is alike on its left and
    right, and reaches further down than up. One with y up has those two swapped.
    """
    data = _posed(model, pose)
    tips = _tips(model, data)
    if len(tips) < 2:
        return
    along_y, along_up = np.abs(_lopsidedness(tips - data.subtree_com[1], (0, 1, 0), _up(rotation)))
    if along_y > _CLEARLY * along_up and along_y > _LEAST_LOPSIDED * _size(model, data):
        raise UsageError(
            f"{name} starts on its side: its legs point along the y axis, as in a file with y up, and here z is up. "
            "Turn the model so that z is up. If the policy was trained on this very file, give the rotation that "
            "stands it up with eval.task.reset.rotation=[W,X,Y,Z]."
        )


def standing_rotation(model: mujoco.MjModel, pose: Mapping[str, float], start: Sequence[float]) -> Sequence[float]:
    """The base's rotation (wxyz) in which the robot stands on its limbs.

    That is the rotation at its `start` only if the limbs then point down clearly more than in the file itself. Any
    other start has it lying or leaning.
    """
    data = _posed(model, pose)
    if not len(tips := _tips(model, data)):
        return start
    in_file, at_start = -_lopsidedness(tips - data.subtree_com[1], (0, 0, 1), _up(start))
    return start if at_start > _FURTHER_DOWN * max(in_file, 0.0) else (1.0, 0.0, 0.0, 0.0)


def _up(rotation: Sequence[float]) -> np.ndarray:
    """What is up, in the frame of a base that has this rotation."""
    return from_wxyz(rotation).inv().apply((0, 0, 1))


def _lopsidedness(tips: np.ndarray, *axes: Sequence[float] | np.ndarray) -> np.ndarray:
    """For each axis, how much further the limbs reach along it than against it."""
    reaches = np.sort(tips @ np.column_stack(axes), axis=0)
    skipped = 1 if len(tips) > 2 else 0  # the furthest each way, which may be an arm or a tail
    return reaches[skipped] + reaches[-1 - skipped]


def _posed(model: mujoco.MjModel, pose: Mapping[str, float]) -> mujoco.MjData:
    data = mujoco.MjData(model)
    data.qpos[:7] = 0, 0, 0, 1, 0, 0, 0
    for joint, angle in pose.items():
        data.joint(joint).qpos = angle
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    return data


def _tips(model: mujoco.MjModel, data: mujoco.MjData) -> np.ndarray:
    """The end of each limb: of the last moving part of a chain, the point that is furthest from its joint."""
    parts = set(model.body_weldid[model.body_weldid > 1])
    tips = []
    for part in sorted(parts - set(model.body_weldid[model.body_parentid[list(parts)]])):
        bodies = np.flatnonzero(model.body_weldid == part)
        points = np.concatenate([data.xipos[bodies], data.geom_xpos[np.isin(model.geom_bodyid, bodies)]])
        tips.append(points[np.linalg.norm(points - data.xpos[part], axis=1).argmax()])
    return np.array(tips)


def _size(model: mujoco.MjModel, data: mujoco.MjData) -> float:
    """The longest side of a box around the robot's joints, masses and shapes."""
    own = model.geom_bodyid > 0
    centres, radii = data.geom_xpos[own], model.geom_rbound[own, None]
    points = np.concatenate([data.xanchor[1:], data.xipos[model.body_mass > 0], centres - radii, centres + radii])
    return float(np.ptp(points, axis=0).max())
