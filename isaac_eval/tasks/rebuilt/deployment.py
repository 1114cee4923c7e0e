"""A contract with every pattern and default worked out, for an export's metadata. docs/outputs.md lists the keys."""

from __future__ import annotations

import math

import numpy as np

from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.task import ContractTask
from isaac_eval.trees import Tree

VERSION = 1


def _finite(values: np.ndarray) -> list[float | None]:
    return [float(value) if abs(value) < 1e9 else None for value in values]


def deployment(task: ContractTask) -> Tree:
    """All that a controller needs besides the network. Each value is fit for strict JSON."""
    contract, joints, motors, actions = task.built.contract, task.built.joints, task.built.motors, task.action_manager
    observations, robot = [], RobotState(task)
    for term, size in zip(contract.observations, task.observation_manager.sizes):
        params = dict(term.params)
        if term.term in ("joint_pos", "joint_pos_rel", "joint_vel", "joint_effort"):
            params["joints"] = robot.joint_names_matching(params.get("joints"))  # type: ignore[arg-type]
        observations.append(
            {
                **{key: getattr(term, key) for key in ("name", "term", "history", "delay")},
                "size": size,
                "params": params,
                "clip": term.clip and _finite(np.array(term.clip)),
                "scale": np.broadcast_to(term.scale, size).tolist(),
            }
        )
    per_action = {
        "action_scale": actions.scales,
        "action_offset": actions.offsets,
        "target_low": actions.bounds[0],
        "target_high": actions.bounds[1],
    }
    # What has no key in the export of a plain task, which a controller for such exports could not play.
    unusual: Tree = {"motor_params": contract.motor_params} if contract.motor_params else {}
    if set(joints.actions.values()) != {"position"}:
        unusual["action"] = [joints.actions[joints.names[index]] for index in joints.driven]
    return {
        "contract_version": VERSION,
        "control_period": contract.control_period,
        "joint_names": joints.names,
        "default_pose": joints.values("default_pose", 0).tolist(),
        "motor": motors.kinds,
        # An actuator network has the gains of the drive that it was learnt from, which nothing here knows.
        "stiffness": _finite(np.where(motors.is_network, math.inf, motors.stiffness)),
        "damping": _finite(np.where(motors.is_network, math.inf, motors.damping)),
        "effort_limit": _finite(motors.effort_limit),
        "armature": task.built.armature.tolist(),
        "action_joints": [joints.names[index] for index in joints.driven],
        **{key: _finite(values[joints.driven]) for key, values in per_action.items()},
        **{
            key: _finite(np.array([getattr(contract, key) or math.inf]))[0]
            for key in ("action_clip", "observation_clip")
        },
        "observations": observations,
        **{key: getattr(contract, key) for key in ("history_order", "newest_first", "velocity_point")},
        **unusual,
        **task.command_term.deployment(),
    }
