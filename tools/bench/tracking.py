"""Scoring a motion-tracking policy, against bare physics and against mjlab."""

from __future__ import annotations

import json
import statistics
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.cores import physics_threads
from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Job, Limits
from tests.support import REPO, SHARED_RUNS
from tests.tracking import runs
from tools.bench.setup import BenchSetup, report
from tools.bench.speed import over_bare_physics, scoring_rollout

_TURNS = 4
_SPIN_KICK = SHARED_RUNS / "tracking_spinkick" / "spinkick_safe.onnx"  # of mujocolab/g1_spinkick_example


def subject(folder: Path) -> tuple[str, Path, Path]:
    """A real G1 policy where that lies beside the checkout, and else the tests' quadruped."""
    if _SPIN_KICK.is_file():
        return "G1", _SPIN_KICK, SHARED_RUNS.parent / "robots" / "g1_mjlab" / "g1.xml"
    return "quadruped", runs.write_run(folder, arrays=runs.tables(5.0))[0] / "model_100.pt", folder / "quadruped.urdf"


def scoring(bench: BenchSetup) -> None:
    with tempfile.TemporaryDirectory() as folder:
        name, path, robot = subject(Path(folder))
        resolved = resolve(Job(str(path), single=True, follow=True, robot=str(robot)))
        over_bare_physics(bench, f"{name} on a clip, following a run", "0.8 or more", resolved, [path], _TURNS)


def against_mjlab(bench: BenchSetup) -> None:
    """Both play the run that mjlab writes for the spin kick, in turns. Neither's start or compilation is timed."""
    if not _SPIN_KICK.is_file():
        raise SystemExit(f"This part needs the export of mujocolab/g1_spinkick_example, as {_SPIN_KICK}.")
    torch.set_num_threads(1)
    run = bench.run.parent / "spin_kick"
    arguments = ["-m", "tests.mjlab.timed_tracking", str(_SPIN_KICK), str(run), str(bench.envs), str(_TURNS)]
    command = [str(REPO / "tools" / "mjlab_python.sh"), *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mjlab:
        assert mjlab.stdout
        answers = (json.loads(line) for line in mjlab.stdout if line.startswith('{"'))
        path = run / "model_0.pt"
        resolved = resolve(Job(str(path), single=True, robot=next(answers)["robot"]))
        evaluator, checkpoint = make_evaluator(resolved), resolved.run.format.read(path, Limits())

        def rate(threads: int) -> float:
            rollout = scoring_rollout(bench, evaluator, checkpoint)
            seconds = bench.seconds(partial(evaluator.play_all, [rollout], threads))
            assert rollout.result
            return float(rollout.result.lengths.sum()) / seconds

        rate(physics_threads())  # builds the simulator
        theirs, falls = [], 0
        ours: dict[int, list[float]] = {physics_threads(): [], 1: []}
        for _ in range(_TURNS):
            print(file=mjlab.stdin, flush=True)
            turn = next(answers)
            theirs.append(turn["rate"])
            falls += turn["falls"]
            for threads, rates in ours.items():
                rates.append(rate(threads))
    for threads, rates in ours.items():
        title = "on all threads" if threads > 1 else "with ours on one thread"
        note = f"{statistics.mean(rates):,.0f} env-steps/s against {statistics.harmonic_mean(theirs):,.0f}"
        ratios = [own / other for own, other in zip(rates, theirs)]
        target = "5 or more" if threads == physics_threads() else ""
        report(f"Scoring rate over mjlab's, G1, {title}", ratios, target, f"{note}; {falls} falls in mjlab")
