"""Motion files for mjlab's G1."""

import mujoco
import numpy as np
from mjlab.asset_zoo.robots.unitree_g1.g1_constants import G1_XML

from isaac_eval.formats.motion import TABLES


def g1_model():
    return mujoco.MjModel.from_xml_path(str(G1_XML))


def write_states(path, states):
    """A frame for each (qpos, qvel), at 50 a second. MuJoCo works out the bodies."""
    model, rows = g1_model(), []
    data = mujoco.MjData(model)
    for qpos, qvel in states:
        data.qpos[:], data.qvel[:] = qpos, qvel
        mujoco.mj_forward(model, data)
        speeds = np.empty((model.nbody, 6))
        for body in range(1, model.nbody):
            mujoco.mj_objectVelocity(model, data, mujoco.mjtObj.mjOBJ_XBODY, body, speeds[body], 0)
        state = data.qpos[7:], data.qvel[6:], data.xpos[1:], data.xquat[1:], speeds[1:, 3:], speeds[1:, :3]
        rows.append([each.copy() for each in state])
    np.savez(path, fps=[50], **{name: np.array(values, np.float32) for name, values in zip(TABLES, zip(*rows))})
    return path
