"""What more threads and checkpoints would give, by a model of costs that are measured on one thread.

A step has a part in MuJoCo, which the threads share, and a part in Python, which runs on one thread at a time however
many checkpoints play. Each thread that has to be woken adds to the first.
"""

from __future__ import annotations

import itertools
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.rollout.batch import thread_shares
from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.scoring.pacing import Pace
from isaac_eval.settings import EvalSettings, Job, Limits
from tools.bench import robot, tracking
from tools.bench.setup import BenchSetup, report
from tools.bench.speed import scoring_rollout

_STEPS = 150
_WAKING = 10e-6  # seconds for each further thread; assumed


class _Costs(NamedTuple):
    mujoco: float  # seconds a step, as is the next
    python: float

    def rate(self, threads: int, checkpoints: int) -> float:
        """Steps a second, over all of them."""
        shares = thread_shares(threads, checkpoints)
        steps = (self.python + self.mujoco / share + _WAKING * (share - 1) for share in shares)
        return min(sum(1 / step for step in steps), 1 / self.python)


class _Stopwatch:
    """Stands in for the lock that the physics lets go of while MuJoCo works."""

    seconds = 0.0

    def release(self) -> None:
        self.seconds -= time.thread_time()

    def acquire(self) -> None:
        self.seconds += time.thread_time()


def _measure(bench: BenchSetup, resolved: RunSpec, path: Path) -> _Costs:
    evaluator, checkpoint = make_evaluator(resolved), resolved.run.format.read(path, Limits())
    rollout = scoring_rollout(bench, evaluator, checkpoint)
    evaluator.batch.advance([rollout], 1, Pace().pause, lambda: True)
    ((stepper,),) = evaluator.simulators.further.values()
    env: Any = stepper.env
    stopwatch, steps = _Stopwatch(), itertools.count()

    def has_enough() -> bool:
        env.use_threads(1, stopwatch)
        return next(steps) == _STEPS

    started = time.thread_time()
    evaluator.batch.advance([rollout], 1, Pace().pause, has_enough)
    count = next(steps)
    whole, mujoco = (time.thread_time() - started) / count, stopwatch.seconds / (count - 1)
    return _Costs(mujoco, whole - mujoco)


def model(bench: BenchSetup) -> None:
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as legs, tempfile.TemporaryDirectory() as clip:
        subjects = {"Ant": (bench.resolved(max_steps=2 * _STEPS), bench.checkpoint())}
        walker, dancer = robot.subject(Path(legs)), tracking.subject(Path(clip))
        for (name, path, file), where, task in (
            (walker, "", {}),
            (walker, " on stairs", {"terrain": "stairs"}),
            (dancer, " on a clip", {}),
        ):
            settings = EvalSettings(max_steps=2 * _STEPS, task=task)
            subjects[name + where] = resolve(Job(str(path), single=True, robot=str(file), eval=settings)), path
        for name, subject in subjects.items():
            _report(name, _measure(bench, *subject))


def _report(name: str, costs: _Costs) -> None:
    rate = costs.rate
    figures = {
        "One checkpoint on 16 threads, over 8": rate(16, 1) / rate(8, 1),
        "One checkpoint on 32 threads, over 16": rate(32, 1) / rate(16, 1),
        "Four checkpoints on 16 threads, over 8": rate(16, 4) / rate(8, 4),
        "A checkpoint for each thread, over four, at most": max(rate(n, n) / rate(n, 4) for n in range(4, 17)),
    }
    report(f"Milliseconds a step in MuJoCo, {name}", [costs.mujoco * 1e3])
    report(f"Milliseconds a step in Python, {name}", [costs.python * 1e3])
    for title, figure in figures.items():
        report(f"{title}, {name}", [figure], note="modelled")
