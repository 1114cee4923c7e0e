"""Measures what videos and USD cost, on a copy of one checkpoint: python tools/measure_video.py runs/Ant_.../nn/Ant.pth

First the CPU time of a score, a video and a stage; then memory while the real scorer makes 100 tiny videos.
"""

from __future__ import annotations

import argparse
import os
import tempfile
import time
from pathlib import Path

import psutil
import torch

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.app.scorer.score import open_scorer
from isaac_eval.outputs.video import schedule
from isaac_eval.run.resolve import resolve
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import EvalSettings, Job, VideoSettings


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def costs(checkpoint: Path, out: Path) -> None:
    """After the first, the score is recalled, so that only the output is left to pay for."""
    settings = EvalSettings(out=str(out), device="cpu")
    for name, asked in (("score", {}), ("video", {"capture_video": True}), ("stage", {"usd": True})):
        resolved = resolve(Job(str(checkpoint), single=True, eval=settings, **asked))
        evaluator = make_evaluator(resolved)
        with open_scorer(resolved, evaluator, Reporter()) as (scorer, _):
            before = cpu_seconds()
            scorer.run()
            print(f"{name}: {cpu_seconds() - before:.2f} s of CPU time")
        evaluator.close()
    for path in (*out.glob("videos/*.mp4"), *out.glob("summaries/videos/held/*"), *out.glob("usd/*.usdc")):
        print(f"{path.parent.name}: {path.stat().st_size / 1e6:.2f} MB")


def memory(checkpoint: Path, run: Path, videos: int) -> None:
    (run / "nn").mkdir(parents=True)
    schedule.REST = 0  # there is no training to make way for
    settings = EvalSettings(num_envs=2, episodes=2, max_steps=20, retest_episodes=0, device="cpu", poll_seconds=0.05)
    tiny = VideoSettings(minutes=0, seconds=0.2, width=96, height=64)
    config = str(resolve(Job(str(checkpoint), single=True)).config.path)
    resolved = resolve(Job(str(run), follow=True, run_config=config, eval=settings, capture_video=True, video=tiny))
    state, process = torch.load(checkpoint, weights_only=False), psutil.Process()
    with open_scorer(resolved, make_evaluator(resolved), Reporter()) as (scorer, _):
        for epoch in range(1, videos + 1):
            state["model"]["a2c_network.mu.bias"] += 1e-3
            torch.save({**state, "epoch": epoch, "frame": 1000 * epoch}, run / "nn" / f"ep_{epoch}.pth")
            while not any(run.glob(f"eval/videos/epoch_{epoch}_*.mp4")):
                if not scorer.step():
                    time.sleep(0.1)
            if epoch % 10 == 0:
                print(f"{epoch} videos: {process.memory_info().rss / 2**20:.1f} MB resident", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="one that you trained yourself, as torch.load reads it")
    parser.add_argument("--videos", type=int, default=100, help="0 leaves memory out")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        costs(arguments.checkpoint, Path(folder) / "costs")
        memory(arguments.checkpoint, Path(folder) / "run", arguments.videos)
