"""Legged robots on a GPU: on flat ground, on terrain, on a clip, and with a project's own code."""

from __future__ import annotations

import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Limits
from tools.bench import robot, tracking
from tools.bench.setup import BenchSetup, report
from tools.bench.speed import scoring_rollout

_BATCH = 16


def _measure(bench: BenchSetup, title: str, path: Path, changes: dict[str, Any], **settings: Any) -> None:
    """Whole scores of one checkpoint: alone, and where the task allows, 16 of them side by side."""
    torch.set_num_threads(1)  # as the scorer does
    sizes = {"num_envs": bench.envs, "device": bench.device, "max_steps": 4 if bench.rehearsal else None}

    def timed(batch: int) -> tuple[float, Any, Any]:
        chosen = {"single": True, "imports": bench.imports, "eval": {**sizes, "batch": batch, "task": changes}}
        resolved = resolve(make_job(path, {**settings, **chosen}))
        evaluator, checkpoint = make_evaluator(resolved), resolved.run.format.read(path, Limits())
        for _ in range(2):  # the first turn builds the graphs
            rollouts = [scoring_rollout(bench, evaluator, checkpoint) for _ in range(batch)]
            seconds = bench.seconds(partial(evaluator.play_all, rollouts, 1))
        evaluator.close()
        return seconds, rollouts[0].result, evaluator

    alone, episodes, evaluator = timed(1)
    figures = evaluator.figures(episodes)
    note = f"{1000 * alone / episodes.lengths.max():.1f} ms a step; return {figures['return']['mean']:.4g}; "
    report(f"One score of {title}, s", [alone], "", note + f"{figures['metrics']['fall_rate']:.0%} falls")
    if evaluator.simulators.can_batch:
        count = 2 if bench.rehearsal else _BATCH
        report(f"{count} of them batched, times faster", [count * alone / timed(count)[0]], "8 or more")


def on_ground(bench: BenchSetup, **terrain: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        name, path, model = robot.subject(Path(folder))
        _measure(bench, f"a {name} on {terrain.get('terrain', 'flat ground')}", path, terrain, robot=str(model))


def on_terrain(bench: BenchSetup) -> None:
    on_ground(bench, terrain="stairs", terrain_height=0.04)


def on_a_clip(bench: BenchSetup) -> None:
    with tempfile.TemporaryDirectory() as folder:
        name, path, model = tracking.subject(Path(folder))
        _measure(bench, f"a {name} on a clip", path, {}, robot=str(model))


def from_source(bench: BenchSetup) -> None:
    if not (checkout := os.environ.get("UNITREE_RL_GYM")):
        print("| One score of a G1 from source, s | | | needs a checkout in UNITREE_RL_GYM |", flush=True)
        return
    path = Path(checkout, "deploy/pre_train/g1/motion.pt")
    _measure(bench, "a G1 from source", path, {"episode_seconds": 6}, source=checkout, task="g1", trust_code=True)
