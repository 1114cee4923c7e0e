"""A contract with every pattern and default worked out, for an export's metadata. docs/export.md lists the keys."""

from __future__ import annotations

import math

import numpy as np

from isaac_eval.tasks.rebuilt.robot_state import RobotState
from isaac_eval.tasks.rebuilt.task import VelocityTask
from isaac_eval.trees import Tree

VERSION = 1


def _finite(values: np.ndarray) -> list[float | None]:
    return [float(value) if abs(value) < 1e9 else None for value in values]


def deployment(task: VelocityTask) -> Tree:
    """All that a controller needs besides the network. Each value is fit for strict JSON."""
    contract, joints, motors, drive = task.built.contract, task.built.joints, task.built.motors, task.drive
    observations, robot = [], RobotState(task)
    for term, size in zip(contract.observations, task.observer.sizes):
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
        "action_scale": drive.scales,
        "action_offset": drive.offsets,
        "target_low": drive.bounds[0],
        "target_high": drive.bounds[1],
    }
    return {
        "contract_version": VERSION,
        "control_period": contract.control_period,
        "joint_names": joints.names,
        "default_pose": joints.values("default_pose", 0).tolist(),
        "motor": motors.kinds,
        **{key: _finite(getattr(motors, key)) for key in ("stiffness", "damping", "effort_limit")},
        "armature": task.built.armature.tolist(),
        "action_joints": [joints.names[index] for index in joints.driven],
        **{key: _finite(values[joints.driven]) for key, values in per_action.items()},
        **{
            key: _finite(np.array([getattr(contract, key) or math.inf]))[0]
            for key in ("action_clip", "observation_clip")
        },
        "observations": observations,
        **{key: getattr(contract, key) for key in ("history_order", "newest_first", "velocity_point")},
        "command_ranges": {key: getattr(contract.commands, key) for key in ("x", "y", "yaw")},
    }
