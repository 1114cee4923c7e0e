"""MuJoCo checks each state before it steps, and MuJoCo Warp does not. This kernel does."""

# Without `from __future__ import annotations`: Warp compiles a kernel from its annotations.
import mujoco_warp as mjw
import warp as wp

from isaac_eval.physics.protocol import MAX_SPEED

MAX_VALUE = 1e10  # MuJoCo's own limit

wp.set_module_options({"enable_backward": False})


@wp.func
def _is_wild(values: wp.array2d[float], world: int, limit: float) -> bool:
    for index in range(values.shape[1]):
        if not wp.isfinite(values[world, index]) or wp.abs(values[world, index]) >= limit:
            return True
    return False


@wp.func
def _zero(values: wp.array2d[float], world: int) -> None:
    for index in range(values.shape[1]):
        values[world, index] = 0.0


@wp.kernel
def _clear_diverged(
    rest: wp.array2d[float],
    qpos: wp.array2d[float],
    qvel: wp.array2d[float],
    act: wp.array2d[float],
    ctrl: wp.array2d[float],
    warmstart: wp.array2d[float],
    sensordata: wp.array2d[float],
    diverged: wp.array[bool],
) -> None:
    world = wp.tid()
    if _is_wild(qpos, world, MAX_VALUE) or _is_wild(qvel, world, MAX_SPEED) or _is_wild(ctrl, world, MAX_VALUE):
        diverged[world] = True
        for index in range(qpos.shape[1]):
            qpos[world, index] = rest[0, index]
        _zero(qvel, world)
        _zero(act, world)
        _zero(ctrl, world)
        _zero(warmstart, world)
        _zero(sensordata, world)


def clear_diverged(model: mjw.Model, data: mjw.Data, diverged: wp.array) -> None:
    """Flag each world that has blown up, and put it at rest."""
    state = [data.qpos, data.qvel, data.act, data.ctrl, data.qacc_warmstart, data.sensordata]
    wp.launch(_clear_diverged, dim=data.nworld, inputs=[model.qpos0, *state, diverged])
