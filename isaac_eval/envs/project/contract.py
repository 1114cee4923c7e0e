"""What can be known of how a project's policy is wired, for an export's metadata. docs/outputs.md lists the keys."""

from __future__ import annotations

import math

from torch import Tensor

from isaac_eval.envs.project.controller import per_joint
from isaac_eval.envs.project.env import ProjectEnv
from isaac_eval.trees import Tree

_CLIPS = {
    "action_clip": ("normalization.clip_actions", "env.clipActions"),
    "observation_clip": ("normalization.clip_observations", "env.clipObservations"),
}
_MEASURED = ("stiffness", "damping", "action_joints", "action_scale", "action_offset")


def known_contract(env: ProjectEnv) -> Tree:
    """The keys of a rebuilt task's contract that the built task shows. `unknown` names those that it does not."""
    known: Tree = {"control_period": round(env.spec.step_time, 9)}
    for name, keys in _CLIPS.items():
        for clip in (env.settings[key] for key in keys if isinstance(env.settings.get(key), (int, float))):
            known[name] = clip if math.isfinite(clip) else None
    simulated = env.simulated
    if simulated:
        known["joint_names"] = simulated.joint_names
        if (pose := per_joint(env.task, "default_dof_pos", len(simulated.joint_names))) is not None:
            known["default_pose"] = _numbers(pose)
        if simulated.command_ranges:
            known["command_ranges"] = simulated.command_ranges
    if simulated and simulated.controller:
        stiffness, damping, scale, offset = map(_numbers, simulated.controller)
        known.update(zip(_MEASURED, (stiffness, damping, simulated.joint_names, scale, offset)))
        if set(simulated.joint_actions) != {"position"}:
            known["action"] = simulated.joint_actions
        if (limits := per_joint(env.task, "torque_limits", len(stiffness))) is not None:
            known["effort_limit"] = _numbers(limits)
    wanted = ("joint_names", "default_pose", *_MEASURED, "effort_limit", *_CLIPS, "observations")
    return {**known, "unknown": [key for key in wanted if key not in known]}


def _numbers(values: Tensor) -> list[float | None]:
    return [float(f"{value:.6g}") if abs(value) < 1e9 else None for value in values.tolist()]
