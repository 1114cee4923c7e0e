"""Scoring a motion-tracking policy, against bare physics."""

from __future__ import annotations

import tempfile
from pathlib import Path

from isaac_eval.run.resolve import resolve
from isaac_eval.settings import Job
from tests.support import SHARED_RUNS
from tests.tracking import runs
from tools.bench.setup import BenchSetup
from tools.bench.speed import over_bare_physics

_TURNS = 4


def subject(folder: Path) -> tuple[str, Path, Path]:
    """A real G1 policy where that lies beside the checkout, and else the tests' quadruped."""
    kick = SHARED_RUNS / "tracking_spinkick" / "spinkick_safe.onnx"
    if kick.is_file():
        return "G1", kick, SHARED_RUNS.parent / "robots" / "g1_mjlab" / "g1.xml"
    return "quadruped", runs.write_run(folder, arrays=runs.tables(5.0))[0] / "model_100.pt", folder / "quadruped.urdf"


def scoring(bench: BenchSetup) -> None:
    with tempfile.TemporaryDirectory() as folder:
        name, path, robot = subject(Path(folder))
        resolved = resolve(Job(str(path), single=True, follow=True, robot=str(robot)))
        over_bare_physics(bench, f"{name} on a clip, following a run", "0.8 or more", resolved, [path], _TURNS)
