"""Whether a motion is of this robot, and is read as it was written. The bodies in its file tell."""

from __future__ import annotations

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from isaac_eval.errors import UsageError
from isaac_eval.formats.motion import MotionFile
from isaac_eval.tasks.rebuilt.mdp.kinematics import Kinematics
from isaac_eval.tasks.rebuilt.model.build import RobotModel
from isaac_eval.tasks.rebuilt.tracking.contract import Motion
from isaac_eval.tasks.rebuilt.tracking.layout import OTHER_ROBOT, Layout, frame_of, other_layouts, tracked_bodies

_FRAMES = 16  # that are compared
_NEAR = 0.02  # m, as a mean over the bodies. Revisions of one robot differ by less.


class Misfit(NamedTuple):
    """A motion whose bodies are not where its base and its joints put them."""

    metres: float
    remedy: dict[str, object]  # the keys under `motion` with which they are, if there are any

    def sentence(self, file: str) -> str:
        words = " ".join(f"eval.task.motion.{key}={_typed(value)}" for key, value in self.remedy.items())
        return (
            f"The bodies in {Path(file).name} lie {self.metres:.2f} m from where its base and its joints put them, "
            f"and the reference follows those.{f' They agree with {words}.' if words else ''}"
        )


def _typed(value: object) -> str:
    return f"[{','.join(value)}]" if isinstance(value, list) else str(value)


def misfit_of(settings: Motion, motion: MotionFile, layout: Layout, built: RobotModel) -> Misfit | None:
    """None if the bodies agree, or the file has none. Raises UsageError for the motion of another robot."""
    if motion.body_position is None:
        return None
    _check_count(settings, motion, built)
    frames = slice(None, None, math.ceil(len(motion.position) / _FRAMES))
    saved, model = motion.body_position[frames], built.model
    names = [built.robot.base, *(model.body(model.joint(name).bodyid[0]).name for name in built.joints.names)]
    has_all = not _is_export(settings)
    names = list(dict.fromkeys(names if has_all else (*names, *(motion.body_names or settings.bodies))))
    kinematics = Kinematics(model, [frame_of(name, "bodies", built) for name in names])

    def gaps(candidate: Layout) -> np.ndarray:
        """For each frame. A file need not name its bodies, so each goes by the nearest on the other side."""
        ours = kinematics(torch.tensor(candidate.configurations(motion, built, frames)).float())[..., :3, 3].numpy()
        distances = np.linalg.norm(ours[:, :, None] - saved[:, None], axis=3)
        return distances.min(2 if has_all else 1).mean(1)

    own = gaps(layout)
    if own.mean() <= _NEAR:
        return None
    others = [(keys, gaps(other)) for keys, other in other_layouts(layout, built)]
    if min(each.min() for each in (own, *(each for _, each in others))) > _NEAR:
        robot = built.robot
        raise UsageError(
            f"The motion {Path(settings.file).name} is of another robot than {robot.path.name}: its bodies lie "
            f"{own.mean():.2f} m from where its joints put them here. It has {len(layout.joints)} joints and "
            f"{saved.shape[1]} bodies, and the robot has {len(robot.joints)} and {len(robot.scene.bodies)}. "
            f"{OTHER_ROBOT} If only its joints are in another order, list them in eval.task.motion.joint_order."
        )
    return Misfit(float(own.mean()), next((keys for keys, each in others if each.mean() <= _NEAR), {}))


def _is_export(settings: Motion) -> bool:
    return Path(settings.file).suffix.lower() == ".onnx"


def _check_count(settings: Motion, motion: MotionFile, built: RobotModel) -> None:
    """An export holds the tracked bodies. An .npz holds all, and a simulator may keep or merge the fixed ones."""
    assert motion.body_position is not None
    robot, count, path = built.robot, motion.body_position.shape[1], Path(settings.file)
    bodies, moving = robot.scene.bodies, len(set(robot.model.body_weldid[1:]))
    links, named = {*bodies, *robot.source.fused_links}, set(motion.body_names)
    if _is_export(settings):
        fits = named <= links
    else:
        is_named = set(tracked_bodies(settings, built)) <= named <= links and count >= moving
        fits = is_named or count in (len(bodies), moving, len(links))
    if not fits:
        lacking = f", without {min(named - links)}" if named - links else ""
        raise UsageError(
            f"The motion {path.name} has {count} bodies, and {robot.path.name} has {len(bodies)}{lacking}. "
            + OTHER_ROBOT
        )
