"""Makes the README's clip of a robot: of the best checkpoint's recorded episodes, the stretch that climbs most.

isaac-eval play RUN robot=go2.urdf headless=True eval.episodes=8 eval.retest_episodes=0 eval.task.terrain=stairs \\
    'eval.task.commands={x:[0.8,0.8],y:[0,0],heading:[0,0],heading_share:1}'
python -m tools.make_robot_clip RUN

The README's run is go2_blind_rough from github.com/felipemohr/IsaacLab-Quadruped-Tasks, which has the MIT licence.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from isaac_eval.errors import UsageError
from isaac_eval.outputs.video.renderer import Renderer
from isaac_eval.results.older.copies import kept_for_reading
from isaac_eval.results.reader import RunResults
from isaac_eval.scene.shapes import Replays
from isaac_eval.settings import Job
from isaac_eval.store.replays import load_replays
from isaac_eval.trainers.registry import run_folder
from tools.make_clip import save_webp

MAX_BYTES = 600_000
SIZE = (512, 288)


def steepest_stretch(replays: Replays, frames: int) -> np.ndarray:
    episodes, base = [episode.poses for episode in replays.episodes], replays.scene.focus
    stretches = [poses[start : start + frames] for poses in episodes for start in range(len(poses) - frames + 1)]
    if not stretches:
        raise UsageError("No recorded episode is that long. Give fewer --seconds.")
    return max(stretches, key=lambda poses: poses[-1, base, 2] - poses[0, base, 2])


def make_robot_clip(run: Path, out: Path, seconds: float) -> None:
    folder = run_folder(Job(str(run))).out
    best = RunResults.read(folder).best
    replays = load_replays(kept_for_reading(folder, best["settings_id"]).replays(best["weights"])) if best else None
    if not replays:
        raise UsageError(f"{run} has no recorded episodes. First run: isaac-eval play {run} robot=FILE headless=True")
    frame_time = replays.episodes[0].frame_time
    poses = steepest_stretch(replays, max(1, round(seconds / frame_time)))
    with Renderer(replays.scene, replays.episodes[0].poses[0], SIZE) as renderer:
        pictures = [Image.fromarray(pixels) for pixels in renderer.frames(poses, frame_time)]
    # Only key frames, since WebP smears the ground where it keeps a part of the frame before.
    save_webp(out, pictures, frame_time, MAX_BYTES, method=6, kmax=1)
    print(f"{out}: {out.stat().st_size / 1e3:.0f} KB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/images/robot.webp"))
    parser.add_argument("--seconds", type=float, default=4.6)
    try:
        make_robot_clip(**vars(parser.parse_args()))
    except UsageError as error:
        sys.exit(str(error))
