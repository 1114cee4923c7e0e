"""A contract with every pattern and default worked out, for an export's metadata. docs/outputs.md lists the keys."""

from __future__ import annotations

import math
from typing import Iterable

import numpy as np

from isaac_eval.tasks.rebuilt.contract import JOINT_TERMS
from isaac_eval.tasks.rebuilt.mdp.robot_state import RobotState
from isaac_eval.tasks.rebuilt.task import ContractTask
from isaac_eval.trees import Tree

VERSION = 1


def _finite(values: Iterable[float]) -> list[float | None]:
    """The values, with None for each that stands for no limit."""
    return [float(value) if abs(value) < 1e9 else None for value in values]


def deployment(task: ContractTask) -> Tree:
    """All that a controller needs besides the network. Each value is fit for strict JSON."""
    contract, joints, motors, actions = task.built.contract, task.built.joints, task.built.motors, task.action_manager
    observations, robot = [], RobotState(task)
    for term, size in zip(contract.observations, task.observation_manager.sizes):
        params = dict(term.params)
        if term.term in JOINT_TERMS:
            params["joints"] = robot.joint_names_matching(params.get("joints"))  # type: ignore[arg-type]
        observations.append(
            {
                **{key: getattr(term, key) for key in ("name", "term", "history", "delay")},
                "size": size,
                "params": params,
                "clip": term.clip and _finite(term.clip),
                "scale": np.broadcast_to(term.scale, size).tolist(),
            }
        )
    per_action = {
        "action_scale": actions.scales,
        "action_offset": actions.offsets,
        "target_low": actions.bounds[0],
        "target_high": actions.bounds[1],
    }
    # Only a task that needs these keys has them, so that a plain controller can tell what it cannot play.
    unusual: Tree = {"motor_params": contract.motor_params} if contract.motor_params else {}
    if set(joints.actions.values()) != {"position"}:
        unusual["action"] = [joints.actions[name] for name in joints.driven_names]
    action_clip, observation_clip = _finite([contract.action_clip or math.inf, contract.observation_clip or math.inf])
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
        "action_joints": joints.driven_names,
        **{key: _finite(values[joints.driven]) for key, values in per_action.items()},
        "action_clip": action_clip,
        "observation_clip": observation_clip,
        "observations": observations,
        **{key: getattr(contract, key) for key in ("history_order", "newest_first", "velocity_point")},
        **unusual,
        **task.command_term.deployment(),
    }
