"""Scoring unitree_rl_gym's G1 from its own source, against bare physics. UNITREE_RL_GYM names the checkout."""

from __future__ import annotations

import itertools
import os
import statistics
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.cores import physics_threads
from isaac_eval.run.request import make_job
from isaac_eval.run.resolve import resolve
from isaac_eval.scoring.pacing import Pace
from isaac_eval.settings import Limits
from tools.bench.setup import BenchSetup, report
from tools.bench.speed import scoring_rollout

_TITLE = "Scoring rate over bare physics, G1 from source, following a run"
_TURNS = 6
_SECONDS = 6  # of an episode
_BLOCK_STEPS = 50


def _noted_steps(bench: BenchSetup, evaluator: Any, checkpoint: Any, threads: int) -> list[tuple[torch.Tensor, ...]]:
    """What each physics step of a score starts from. The task's torques would not keep a replay upright alone."""
    physics, steps = evaluator.stepper().env.simulated.sim.physics, []
    step, state = physics.step, physics.state

    def noting() -> None:
        steps.append(tuple(each.clone() for each in (state.qpos, state.qvel, state.ctrl)))
        step()

    with mock.patch.object(physics, "step", noting):
        evaluator.play_all([scoring_rollout(bench, evaluator, checkpoint)], threads)
    return steps


def _replay(physics: Any, steps: list[tuple[torch.Tensor, ...]]) -> None:
    for start in steps:
        for tensor, values in zip((physics.state.qpos, physics.state.qvel, physics.state.ctrl), start):
            tensor.copy_(values)
        physics.step()


def scoring(bench: BenchSetup) -> None:
    if not (checkout := os.environ.get("UNITREE_RL_GYM")):
        print(f"| {_TITLE} | | 0.6 or more | needs a checkout in UNITREE_RL_GYM |", flush=True)
        return
    torch.set_num_threads(1)  # as the scorer does
    path, threads = Path(checkout, "deploy/pre_train/g1/motion.pt"), physics_threads(confined=True)
    settings = {"source": checkout, "task": "g1", "trust_code": True, "single": True, "follow": True}
    resolved = resolve(make_job(path, {**settings, "eval": {"task": {"episode_seconds": _SECONDS}}}))
    evaluator, checkpoint = make_evaluator(resolved), resolved.run.format.read(path, Limits())
    steps, bare = _noted_steps(bench, evaluator, checkpoint, threads), resolved.make_env().simulated.sim.physics
    sim, ratios, rates = evaluator.stepper().env.simulated.sim, [], []
    last_frame = sim.frames  # of every score, since each starts from one snapshot
    for _ in range(2 if bench.rehearsal else _TURNS):
        rollout, ours, theirs, taken = scoring_rollout(bench, evaluator, checkpoint), 0.0, 0.0, 0
        while not rollout.result:  # in turns, so that both meet the same machine
            block_ends = map(_BLOCK_STEPS.__le__, itertools.count(1)).__next__
            ours += bench.seconds(partial(evaluator.batch.advance, [rollout], threads, Pace().pause, block_ends))
            reached = len(steps) - (last_frame - sim.frames)
            theirs += bench.seconds(partial(_replay, bare, steps[taken:reached]))
            taken = reached
        ratios.append(theirs / ours)
        rates.append(rollout.result.lengths.sum() / ours)
    # The first turn also plays a round again, which shows once that the simulator repeats itself.
    report(_TITLE, ratios[1:], "0.6 or more", f"{statistics.median(rates):,.0f} env-steps/s")
