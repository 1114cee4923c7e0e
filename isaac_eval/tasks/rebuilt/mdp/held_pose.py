"""A robot as its controller hands it to the policy: standing still in its default pose."""

from __future__ import annotations

import mujoco
import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

from isaac_eval.scene.transforms import from_wxyz, to_wxyz
from isaac_eval.tasks.rebuilt.mdp.robot_task import RobotTask
from isaac_eval.tasks.robots.proportions import standing_rotation

# Radians by which a joint may be off. No robot is held exactly, and episodes without noise would all be one.
_SLACK = 0.005


def hold(task: RobotTask, envs: Tensor, seed: int) -> None:
    """Starts the new episodes of these envs from the held pose, at the place and heading that each has drawn.

    The first observation then fills the history, and the last action is zero, as in a robot's controller.
    """
    built, random, data = task.built, np.random.default_rng(seed), mujoco.MjData(task.model)
    motors = task.position_columns.numpy()[~built.motors.is_passive]
    for env in envs.nonzero()[:, 0].tolist():
        data.qpos[:] = built.pose
        data.qpos[motors] += random.uniform(-_SLACK, _SLACK, len(motors))
        if not built.contract.fixed_base:
            _stand_up(task, data, task.qpos[env, :7].numpy().astype(float))
        task.qpos[env] = task.previous_qpos[env] = task.tensor(data.qpos)
        task.qvel[env] = 0.0
    task.on_episode_start(envs)


def _stand_up(task: RobotTask, data: mujoco.MjData, start: np.ndarray) -> None:
    """Puts the base upright above this pose, so low that the robot just touches the ground."""
    built = task.built
    standing = from_wxyz(
        standing_rotation(built.robot.model, built.joints.named("default_pose"), built.contract.reset.rotation)
    )
    _, _, z, w = (from_wxyz(start[3:]) * standing.inv()).as_quat()
    rotation = Rotation.from_euler("z", 2 * np.arctan2(z, w)) * standing
    data.qpos[:7] = *start[:2], 0.0, *to_wxyz(rotation)
    mujoco.mj_kinematics(task.model, data)
    solid = np.flatnonzero((task.model.geom_contype | task.model.geom_conaffinity) * task.model.geom_bodyid)
    ground = task.ground_height(torch.tensor(data.geom_xpos[None, solid, :2], dtype=torch.float32))[0].numpy()
    data.qpos[2] = max(ground - np.array([_bottom(task.model, data, geom) for geom in solid.tolist()]))


def _bottom(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> float:
    """The height of a geom's lowest point. Its box would not do: that of a ball on a bent leg reaches further."""
    up, size, kinds = data.geom_xmat[geom, 6:], model.geom_size[geom], mujoco.mjtGeom
    kind = model.geom_type[geom]
    if kind == kinds.mjGEOM_SPHERE:
        reach = size[0]
    elif kind == kinds.mjGEOM_CAPSULE:
        reach = size[0] + size[1] * abs(up[2])
    elif kind == kinds.mjGEOM_CYLINDER:
        reach = size[0] * np.hypot(*up[:2]) + size[1] * abs(up[2])
    elif kind == kinds.mjGEOM_ELLIPSOID:
        reach = np.linalg.norm(size * up)
    elif kind == kinds.mjGEOM_MESH:
        mesh = model.geom_dataid[geom]
        reach = -(model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]] @ up).min()
    else:
        reach = size @ np.abs(up)
    return float(data.geom_xpos[geom, 2] - reach)
