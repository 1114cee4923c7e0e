"""Keeps PD motors stable at any gain, and their brakes at any speed limit.

A motor's torque is held for a whole physics step. On a light joint it overshoots, and once a step takes over twice the
joint's momentum the error grows.
"""

from __future__ import annotations

import mujoco
import numpy as np

from isaac_eval.tasks.rebuilt.joints import Joints
from isaac_eval.tasks.rebuilt.model.motors import Motors

USUAL_ARMATURE = 0.01  # kg m^2


def keep_stable(
    model: mujoco.MjModel, data: mujoco.MjData, joints: Joints, motors: Motors
) -> tuple[np.ndarray, list[str]]:
    """Gives the joints more inertia if the motors are unstable in `data`'s pose.

    Returns the rotors' inertia, without what only steadies the simulation, and a note for each change.
    """
    dofs, step = np.array([model.joint(name).dofadr[0] for name in joints.names]), model.opt.timestep
    # A DC motor at its limit has the slope for its damping.
    damping = motors.stiffness * step / 2
    if not motors.is_implicit:
        damping = np.maximum(damping + motors.damping, motors.slopes)
    else:  # the physics cannot integrate a function's damping implicitly
        damping = damping + motors.damping * motors.is_remotized
    notes, stated = [], joints.named("armature")
    unstated = [dof for dof, name in zip(dofs, joints.names) if name not in stated]
    unstated = [dof for dof in unstated if model.dof_armature[dof] < USUAL_ARMATURE]
    if unstated and not motors.is_implicit and not _is_stable(model, data, dofs, damping):
        _set_armature(model, unstated, USUAL_ARMATURE)
        notes.append(
            f"Neither the run nor the model gives an armature, and its PD controller is unstable without, so "
            f"{USUAL_ARMATURE} kg m^2 is assumed. eval.task.armature= sets another."
        )
    rotors = model.dof_armature[dofs]
    if not _is_stable(model, data, dofs, damping):
        # With this much inertia a step is the implicit Euler step, which is stable in every pose.
        needed = np.maximum(motors.damping + motors.stiffness * step, motors.slopes) * step
        _set_armature(model, dofs, np.maximum(rotors, needed))
        notes.append(
            f"The gains of {', '.join(np.array(joints.names)[needed > rotors])} are too high for a physics step of "
            f"{1000 * step:.3g} ms. They are integrated implicitly, which acts as an armature of up to "
            f"{needed.max():.2g} kg m^2, and hides the shaking that a real controller may have. Check the stiffness "
            "and the damping, or shorten eval.task.physics_step."
        )
    return rotors, notes


def steady_brakes(model: mujoco.MjModel, data: mujoco.MjData, joints: Joints, motors: Motors, warp: bool) -> list[str]:
    """Keeps a speed limit's brake from kicking a light joint. Returns a note if there is one.

    Such a joint passes its limit by far in one step. The brake's force is then huge, and only the discrete integrator
    lets the contacts see how little of it acts.
    """
    dofs, step = np.array([model.joint(name).dofadr[0] for name in joints.names]), model.opt.timestep
    is_light = motors.inertia_for_brakes(step) * _response(model, data, dofs).diagonal() > 1
    if not is_light.any():
        return []
    cause = (
        f"The motors of {', '.join(np.array(joints.names)[is_light])} can pass joint_speed_limit in one physics step"
    )
    fallback = f"those joints get an armature of at least {USUAL_ARMATURE} kg m^2, and the limit may still kick them"
    # That integrator takes no negative damping, of which a DC motor is made.
    if warp or motors.is_dc.any():
        _set_armature(model, dofs[is_light], np.maximum(model.dof_armature[dofs[is_light]], USUAL_ARMATURE))
        return [f"{cause}, so {fallback}. A shorter eval.task.physics_step helps."]
    model.opt.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    motors.make_brakes_one_sided(model)
    return [
        f"{cause}, so all motors' stiffness is integrated implicitly too. MuJoCo Warp cannot do that: there {fallback}."
    ]


def _response(model: mujoco.MjModel, data: mujoco.MjData, dofs: np.ndarray) -> np.ndarray:
    """How each of these joints accelerates under a unit of torque on each."""
    mujoco.mj_fwdPosition(model, data)
    response = np.empty((len(dofs), model.nv))
    mujoco.mj_solveM(model, data, response, np.eye(model.nv)[dofs])
    return response[:, dofs]


def _is_stable(model: mujoco.MjModel, data: mujoco.MjData, dofs: np.ndarray, damping: np.ndarray) -> bool:
    return bool(np.abs(np.linalg.eigvals(_response(model, data, dofs) * damping * model.opt.timestep)).max() < 2)


def _set_armature(model: mujoco.MjModel, dofs: list[int] | np.ndarray, armature: float | np.ndarray) -> None:
    model.dof_armature[dofs] = armature
    mujoco.mj_setConst(model, mujoco.MjData(model))
