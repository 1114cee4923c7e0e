"""Writes format_1.zip, a small run as the first release stored it: python -m tests.promises.make_format_1"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.release import FIRST, checkout

ARCHIVE = Path(__file__).with_name("format_1.zip")
SETTINGS = ["eval.episodes=8", "eval.retest_episodes=16", "eval.confirm_episodes=16", "eval.scenarios.weak.motor=0.5"]
TRAINING = [
    *("task=Cartpole", "experiment=run", "num_envs=64", "max_iterations=12", "task.env.episodeLength=60"),
    *("train.params.network.mlp.units=[8]", "train.params.config.save_frequency=4", "eval.snapshot_seconds=0"),
    *("eval_worker=True", "headless=True", "capture_video=True", "video.width=64", "video.height=64"),
    *("video.seconds=0.2", "eval.idle_priority=False"),
]


def main():
    release = checkout(FIRST)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, release / "train.py", *TRAINING, *SETTINGS]
        subprocess.run(command, cwd=folder, env={**os.environ, "PYTHONPATH": str(release)}, check=True)
        shutil.make_archive(str(ARCHIVE.with_suffix("")), "zip", Path(folder) / "runs" / "run")


if __name__ == "__main__":
    main()
