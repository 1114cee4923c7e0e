"""Figures that need whole processes: how soon new weights act, memory, and how cost grows."""

from __future__ import annotations

import random
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import torch

from isaac_eval.run_folder.files import read_json
from tests.support import Program, make_run, save_untrained, scores
from tools.bench.rig import Rig, report
from tools.spectator import Spectator

_STOPWATCH = "tools.bench.stopwatch"


def _printed(program: Program, label: str) -> list[float]:
    return [float(value) for value in re.findall(rf"{label} ([\d.]+)\n", program.output)]


def _fresh_run(rig: Rig) -> Path:
    run = Path(tempfile.mkdtemp(dir=rig.run.parent))
    (run / "nn").mkdir()
    shutil.copy(rig.run / "config.yaml", run)
    return run


def _delays(rig: Rig, program: Program, run: Path, count: int) -> list[float]:
    state, chance, delays = torch.load(rig.checkpoint(), "cpu", weights_only=False), random.Random(0), []
    for index in range(count + 1):
        state["model"]["a2c_network.mu.bias"] += 1e-4
        seen = len(_printed(program, "acted at"))
        torch.save({**state, "epoch": index, "frame": index}, run / "nn" / f"{index}.pth")
        closed = time.time()
        delays.append(program.wait_for(lambda seen=seen: _printed(program, "acted at")[seen:])[0] - closed)
        time.sleep(chance.uniform(0.1, 1.7))  # so that files land anywhere in rl_games' 100 steps
    return delays[1:]


def latency(rig: Rig) -> None:
    run, count = _fresh_run(rig), 1 if rig.rehearsal else 10
    words = ("view", run, "viewer.port=0", f"imports=[{_STOPWATCH}]")
    with Program("-c", "import sys; from isaac_eval.cli.main import main; main()", *words, cwd=run) as viewer:
        url = viewer.wait_for(lambda: re.search(r"http://\S+", viewer.output))[0]
        with Spectator(url):
            ours = _delays(rig, viewer, run, count)
    run = _fresh_run(rig)
    with rig.peer("real-time", run / "nn", envs=16) as peer:
        peer.wait_for("ready")
        stock = sum(_delays(rig, peer, run, count)) / count
    note = f"{1000 * sum(ours) / count:.0f} ms and {1000 * stock:.0f} ms"
    report(
        "File closed to first action in the viewer, over rl_games'",
        [delay / stock for delay in ours],
        "0.33 or less",
        note,
    )


def _score(rig: Rig, run: Path, *flags: str) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of a whole `player.py`."""
    shutil.rmtree(run / "eval", ignore_errors=True)
    with Program(
        "player.py", f"dir_to_monitor={run}", "headless=True", *rig.flags(_STOPWATCH), *flags, cwd=run
    ) as player:
        assert player.wait() == 0, player.output
        return scores(run)[0]["cost"]["cpu_seconds"], _printed(player, "peak MB")[0]


def memory(rig: Rig) -> None:
    run, ratios = _fresh_run(rig), []
    shutil.copy(rig.checkpoint(), run / "nn")
    for _ in range(2):
        ours = _score(rig, run)[1]
        with rig.peer("once", run / "nn") as peer:
            assert peer.wait() == 0, peer.output
            ratios.append(ours / _printed(peer, "peak MB")[0])
    report("Scorer's peak memory, over rl_games' player's", ratios, "1.1 or less", f"{ours:.0f} MB")


def gpu_memory(rig: Rig) -> None:
    """The card's own count, which includes the CUDA context and Warp's buffers."""

    def used() -> float:
        if rig.device == "cpu":
            return 0.0
        query = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--id=0"]
        return float(subprocess.check_output(query))

    run, before = _fresh_run(rig), used()
    shutil.copy(rig.checkpoint(), run / "nn")
    flags = ("evaluation=True", "headless=True", "eval.gpu_share=1", *rig.flags())
    with Program("player.py", f"dir_to_monitor={run}", *flags, cwd=run) as player:
        player.wait_for(lambda: read_json(run / "eval" / "best.json"))
        report("The worker's GPU memory, MB", [used() - before], "under 1500")


def growth(rig: Rig) -> None:
    """Untrained Ants for 100 steps, so that every episode has the same length."""

    def cost(envs: int = 64, episodes: int = 64, units: str = "256,128,64") -> tuple[float, float]:
        run = make_run(
            Path(tempfile.mkdtemp(dir=rig.run.parent)) / "run", "Ant", f"train.params.network.mlp.units=[{units}]"
        )
        save_untrained(run, 1)
        fixed = ("eval.max_steps=100", "eval.task.env.terminationHeight=-1.0")
        return _score(rig, run, f"eval.num_envs={envs}", f"eval.episodes={episodes}", *fixed)

    base = cost()
    larger = {"envs and episodes": cost(640, 640), "episodes": cost(episodes=640), "weights": cost(units="896,448,224")}
    for name, (seconds, megabytes) in larger.items():
        report(f"CPU time with 10x the {name}", [seconds / base[0]], "10 or less", f"memory x{megabytes / base[1]:.2f}")
