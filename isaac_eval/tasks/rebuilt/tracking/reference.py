"""The reference of a tracking task: its motion on its robot, with a row for each control step."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation, Slerp

from isaac_eval.errors import UsageError
from isaac_eval.formats.motion import PlayedMotion, is_csv, motion_in_export
from isaac_eval.scene.transforms import from_wxyz, to_wxyz
from isaac_eval.tasks.rebuilt.mdp.kinematics import Kinematics
from isaac_eval.tasks.rebuilt.model.build import RobotModel
from isaac_eval.tasks.rebuilt.model.checks import require
from isaac_eval.tasks.rebuilt.tracking.contract import TrackingContract
from isaac_eval.tasks.rebuilt.tracking.files import motion_of
from isaac_eval.tasks.rebuilt.tracking.fit import misfit_of
from isaac_eval.tasks.rebuilt.tracking.layout import frame_of, layout_of, tracked_bodies

_CHUNK = 4096  # frames whose bodies are worked out at once
_SAME_RATE = 1e-3  # relative
_FASTEST = 10_000  # frames a second
_MOST_STEPS = 250_000


class Reference:
    """The part of the clip that is played. Its first row is the start, and an episode's last step ends on its last."""

    def __init__(self, contract: TrackingContract, built: RobotModel) -> None:
        """Raises UsageError for all that is wrong with the motion on this robot."""
        settings = contract.motion
        self.file = motion_of(settings)
        self.layout = layout_of(settings, self.file, built)
        _check(contract)
        self.bodies, self.anchor = tracked_bodies(settings, built), settings.anchor or built.robot.base
        # The tracked bodies, and then the anchor.
        self.frames = [
            *(frame_of(name, "bodies", built) for name in self.bodies),
            frame_of(self.anchor, "anchor", built),
        ]
        kinematics = Kinematics(built.model, self.frames)
        self.misfit = misfit_of(settings, self.file, self.layout, built)
        self._contract, self._built = contract, built
        self._is_resampled = abs(contract.frames_per_step - 1) > 1e-9
        self.qpos, self.qvel = self._played()  # as MuJoCo has them
        poses = [kinematics(chunk) for chunk in torch.tensor(self.qpos).float().split(_CHUNK)]
        self.poses = torch.cat(poses).contiguous().numpy()  # (steps, frames, 3, 4)

    def _played(self) -> tuple[np.ndarray, np.ndarray]:
        contract, steps = self._contract, self._contract.clip_steps
        first = max(0, steps.start - 1)  # a step more on each side, for the velocities at its ends
        last = min(steps.stop + 1, math.floor((len(self.file.position) - 1) / contract.frames_per_step + 1e-6))
        qpos = self.layout.configurations(self.file, self._built)
        if self._is_resampled:
            qpos = _resampled(qpos, np.arange(first, last + 1) * contract.frames_per_step)
        else:
            qpos = qpos[first : last + 1]
        turns = from_wxyz(qpos[:, 3:7])
        qvel = self._differences(qpos, turns)
        if not self._is_resampled:
            self._take_saved_velocities(qvel, turns, slice(first, last + 1))
        part = slice(steps.start - first, steps.stop - first + 1)
        return qpos[part], qvel[part]

    def _differences(self, qpos: np.ndarray, turns: Rotation) -> np.ndarray:
        """Velocities by central differences, as the tools that convert a CSV for training take them."""
        model, period = self._built.model, self._contract.control_period
        qvel, speeds = np.zeros((len(qpos), model.nv)), np.gradient(qpos, period, axis=0)
        rows = np.arange(len(qpos))
        before, after = np.maximum(rows - 1, 0), np.minimum(rows + 1, rows[-1])
        angular = (turns[after] * turns[before].inv()).as_rotvec() / (period * (after - before)[:, None])
        qvel[:, :3], qvel[:, 3:6] = speeds[:, :3], turns.inv().apply(angular)
        for joint in map(model.joint, self._built.joints.names):
            qvel[:, joint.dofadr[0]] = speeds[:, joint.qposadr[0]]
        return qvel

    def _take_saved_velocities(self, qvel: np.ndarray, turns: Rotation, frames: slice) -> None:
        model, names, file = self._built.model, self._built.joints.names, self.file
        if file.joint_velocity is not None:
            columns = [model.joint(name).dofadr[0] for name in names]
            qvel[:, columns] = file.joint_velocity[frames][:, self.layout.columns_of(names)]
        if file.base_velocity is not None:
            linear, angular = np.hsplit(file.base_velocity[frames].astype(float), 2)
            if self._contract.velocity_point == "centre_of_mass":
                linear = linear - np.cross(angular, turns.apply(model.body_ipos[1].copy()))
            qvel[:, :3], qvel[:, 3:6] = linear, turns.inv().apply(angular)

    def is_inside(self, export: bytes) -> bool:
        """Whether this ONNX model holds the very motion that is played, at the rate at which it is played."""
        try:
            return not self._is_resampled and motion_in_export(export).digest == self.file.digest
        except ValueError:
            return False

    def as_tables(self) -> PlayedMotion:
        """For an export: the policy's joints, and the base, the tracked bodies and the anchor."""
        model, joints = self._built.model, self._built.joints.names
        names = [*self.bodies, self.anchor]
        others = [name for name in dict.fromkeys(names) if name != self._built.robot.base]
        poses = self.poses[:, [names.index(name) for name in others]]
        turns = to_wxyz(Rotation.from_matrix(poses[..., :3].reshape(-1, 3, 3))) if others else np.empty((0, 4))
        turns = turns.reshape(len(poses), len(others), 4)
        tables = {
            "joint_pos": self.qpos[:, [model.joint(name).qposadr[0] for name in joints]],
            "joint_vel": self.qvel[:, [model.joint(name).dofadr[0] for name in joints]],
            "body_pos_w": np.concatenate((self.qpos[:, None, :3], poses[..., 3]), axis=1),
            "body_quat_w": np.concatenate((self.qpos[:, None, 3:7], turns), axis=1),
        }
        floats = {name: table.astype(np.float32) for name, table in tables.items()}
        return PlayedMotion(floats, joints, [self._built.robot.base, *others])

    def notes(self) -> list[str]:
        """A sentence for each doubt about the motion."""
        contract, stated = self._contract, self.file.fps
        settings, rate = contract.motion, 1 / contract.control_period
        notes = [self.misfit.sentence(settings.file)] if self.misfit else []
        if settings.fps is None and stated and abs(stated / rate - 1) > _SAME_RATE:
            notes.append(
                f"{Path(settings.file).name} has {stated:g} frames a second, and the policy acts at {rate:.4g} Hz. "
                f"Training takes one frame for each action, and so the clip is played at {rate / stated:.2g} times its "
                f"speed. eval.task.motion.fps={stated:g} plays it at its own."
            )
        if settings.fps and stated and abs(stated / settings.fps - 1) > _SAME_RATE:
            notes.append(
                f"{Path(settings.file).name} has {stated:g} frames a second, and motion.fps is {settings.fps:g}. So "
                f"the clip is played at {settings.fps / stated:.2g} times its speed."
            )
        return notes


def _resampled(qpos: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The configurations at these places between the frames."""
    frames = np.arange(len(qpos))
    places = np.minimum(places, frames[-1])
    result = np.column_stack([np.interp(places, frames, column) for column in qpos.T])
    turns = Slerp(frames, from_wxyz(qpos[:, 3:7]))(places)
    result[:, 3:7] = to_wxyz(turns)
    return result


def _check(contract: TrackingContract) -> None:
    motion = contract.motion
    require(not contract.fixed_base, "fixed_base", True, "False, since a motion moves the base")
    if motion.fps is None and is_csv(motion.file):
        raise UsageError(
            f"Nothing gives the rate of {Path(motion.file).name}: a CSV does not hold it, and no controller's "
            "config.yaml names this motion. Add it, as in eval.task.motion.fps=30."
        )
    is_sound = motion.fps is None or 0.1 <= motion.fps <= _FASTEST
    require(is_sound, "motion.fps", motion.fps, f"a rate from 0.1 to {_FASTEST:,}")
    seconds = (motion.frames - 1) / contract.frames_per_step * contract.control_period
    require(
        seconds >= contract.control_period * (1 - 1e-6), "motion.fps", motion.fps, "one at which the clip lasts a step"
    )
    require(0 <= motion.start < seconds, "motion.start", motion.start, f"a time within the clip's {seconds:.4g} s")
    key = "start" if motion.end is None else "end"
    is_long = motion.end == motion.end and contract.clip_steps  # which NaN is not
    require(is_long, f"motion.{key}", getattr(motion, key), "a time that leaves a control step or more to play")
    is_short = len(contract.clip_steps) <= _MOST_STEPS
    require(is_short, "motion.end", motion.end, f"one that leaves at most the limit of {_MOST_STEPS:,} control steps")
    require(len(set(motion.bodies)) == len(motion.bodies), "motion.bodies", motion.bodies, "each body once")
