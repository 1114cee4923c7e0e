"""Scoring a legged robot in a rebuilt task, against bare physics and against the one-env loop that people write."""

from __future__ import annotations

import tempfile
from pathlib import Path

import mujoco
import numpy as np
import torch

import isaac_eval
from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.cores import physics_threads
from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import Job, Limits
from tests.robots.runs import isaaclab_env, write_run
from tests.support import SHARED_RUNS
from tools.bench.setup import BenchSetup, report
from tools.bench.speed import over_bare_physics, play_a_score

_TURNS = 4
_PLAIN_STEPS = 3000


def subject(folder: Path) -> tuple[str, Path, Path]:
    """A real Go2 policy where that lies beside the checkout, and else the tests' quadruped."""
    go2 = SHARED_RUNS / "isaaclab_go2_flat" / "model_8k.pt"
    if go2.is_file():
        return "Go2", go2, SHARED_RUNS.parent / "robots" / "go2" / "go2.urdf"
    return "quadruped", write_run(folder, isaaclab_env(20.0))[0] / "model_350.pt", folder / "quadruped.urdf"


def _plain_loop(resolved: RunSpec, policy: object) -> None:
    """The same model and policy. It keeps no statistics, and never checks for a fall."""
    task = resolved.rebuilt.task
    model, built = task.model, task.built
    positions, velocities = task.position_columns.numpy(), task.velocity_columns.numpy()
    data, pose, action = mujoco.MjData(model), task.default_pose.numpy(), np.zeros(task.actions.shape[1])
    data.qpos[2], data.qpos[positions] = built.start_height, pose
    mujoco.mj_forward(model, data)
    for _ in range(_PLAIN_STEPS):
        to_base = data.xmat[1].reshape(3, 3).T
        terms = {
            "base_lin_vel": to_base @ data.qvel[:3],
            "base_ang_vel": data.qvel[3:6],
            "projected_gravity": -to_base[:, 2],
            "command": (0.5, 0.2, 0.3),
            "joint_pos_rel": data.qpos[positions] - pose,
            "joint_vel": data.qvel[velocities],
            "last_action": action,
        }
        action = policy.act(
            np.concatenate([terms[term.term] for term in built.contract.observations], dtype=np.float32)
        )
        data.ctrl[: len(pose)] = pose + task.action_manager.scales * action
        mujoco.mj_step(model, data, built.substeps)
    assert data.qpos[2] > built.start_height / 2, "the plain loop's robot fell"


def scoring(bench: BenchSetup) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        name, path, robot = subject(Path(folder))
        for follow, title, target in ((True, "following a run", 0.8), (False, "alone on all threads", 0.85)):
            resolved = resolve(Job(str(path), single=True, follow=follow, robot=str(robot)))
            over_bare_physics(bench, f"{name}, {title}", f"{target} or more", resolved, [path], _TURNS)
        over_bare_physics(bench, f"{name}, a backlog of 4 on all threads", "0.8 or more", resolved, [path] * 4, 2)
        evaluator, policy = make_evaluator(resolved), isaac_eval.load_policy(path)
        checkpoint = resolved.run.format.read(path, Limits())
        steps, ratios, rates = play_a_score(bench, evaluator, checkpoint), [], []
        for _ in range(_TURNS):
            rates.append(_PLAIN_STEPS / bench.seconds(lambda: _plain_loop(resolved, policy)))
            ratios.append(steps / bench.seconds(lambda: play_a_score(bench, evaluator, checkpoint)) / rates[-1])
        note = f"{physics_threads()} threads, against {np.median(rates):,.0f} steps/s"
        report(f"Scoring rate over a plain one-env loop, {name}", ratios, "3 or more", note)
