"""What the benchmarks share: the run that they work on, and how a figure is stated."""

from __future__ import annotations

import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Sequence

import numpy as np

from isaac_eval.rollout.statistics import describe
from isaac_eval.run.resolve import resolve
from isaac_eval.run.spec import RunSpec
from isaac_eval.settings import EvalSettings, Job, Limits
from isaac_eval.trainers.rl_games.checkpoints import peek_progress
from tests.support import REPO, Program


@dataclass(frozen=True)
class BenchSetup:
    run: Path
    device: str
    rehearsal: bool  # tiny sizes, with Warp on its CPU device: exercises the GPU rows' code, and measures nothing
    rounds: int

    @property
    def imports(self) -> list[str]:
        return ["tools.bench.warp_on_cpu"] if self.rehearsal else []

    @property
    def envs(self) -> int:
        return 2 if self.rehearsal else 64

    @property
    def for_gpu(self) -> bool:
        """Whether the GPU's rows and targets apply."""
        return self.device != "cpu" or self.rehearsal

    def flags(self, *imports: str, device: str = "") -> list[str]:
        sizes = [f"eval.num_envs={self.envs}", f"eval.episodes={self.envs}"]
        return [f"eval.device={device or self.device}", f"imports=[{','.join([*self.imports, *imports])}]", *sizes]

    def resolved(self, envs: int = 0, follow: bool = False, **more: Any) -> RunSpec:
        settings = EvalSettings(num_envs=envs or self.envs, device=self.device, **more)
        return resolve(Job(str(self.run), follow=follow, imports=self.imports, eval=settings))

    def checkpoints(self) -> list[Path]:
        """The newest last."""
        return sorted((self.run / "nn").glob("*.pth"), key=lambda path: peek_progress(path, Limits()))

    def checkpoint(self) -> Path:
        return self.checkpoints()[-1]

    def fresh_run(self) -> Path:
        """With the run's config, and no checkpoint."""
        run = Path(tempfile.mkdtemp(dir=self.run.parent))
        (run / "nn").mkdir()
        shutil.copy(self.run / "config.yaml", run)
        return run

    def peer(self, mode: str, folder: Path, envs: int = 0) -> Program:
        """rl_games' own player, in a process with the watchdog and the torch.load that its evaluation mode needs."""
        path = os.pathsep.join([str(REPO / ".venv" / "peer"), str(REPO)])
        arguments = (mode, self.run, folder, self.device, envs or self.envs, *self.imports)
        env = {"PYTHONPATH": path, "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
        return Program("-m", "tools.bench.peer", *arguments, cwd=self.run.parent, env=env)

    def seconds(self, work: Callable[[], object], repeats: int = 1) -> float:
        import torch

        wait = torch.cuda.synchronize if self.device != "cpu" else lambda: None
        wait()
        started = time.perf_counter()
        for _ in range(repeats):
            work()
        wait()
        return (time.perf_counter() - started) / repeats


def report(title: str, samples: Sequence[float], target: str = "", note: str = "") -> None:
    """A row of the table: the mean, and its 95% interval over the samples."""
    figures = describe(np.asarray(samples, dtype=float))
    mean = figures["mean"]
    style = ",.0f" if mean >= 100 else ".3f" if mean >= 0.1 else ".4f"
    spread = f" +- {figures['ci95'][1] - mean:{style}}" if figures["ci95"] else ""
    print(f"| {title} | {mean:{style}}{spread} | {target} | {note} |", flush=True)
