"""Makes the README's clip from a run: a few of its checkpoints, drawn as the time-lapse draws them.

python player.py dir_to_monitor=runs/Ant_... headless=True
python tools/make_clip.py runs/Ant_... --epochs 0 100 300
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from PIL import Image

from isaac_eval.app.scorer.evaluators import make_evaluator
from isaac_eval.app.scorer.replay_source import ReplaySource
from isaac_eval.errors import UsageError
from isaac_eval.outputs.video.frames import PoseFrames
from isaac_eval.outputs.video.thinning import spread
from isaac_eval.outputs.video.timelapse import Timelapse
from isaac_eval.results.reader import RunResults
from isaac_eval.run.resolve import resolve
from isaac_eval.scoring.ledger import Ledger
from isaac_eval.scoring.pacing import Pace
from isaac_eval.settings import EvalSettings, Job, VideoSettings
from isaac_eval.store.presence import ScorerLock
from isaac_eval.store.records import is_nominal_score

MAX_BYTES = 2_000_000
CHECKPOINTS = 3
QUALITIES = (80, 65, 50, 35, 25)


def make_clip(run: Path, out: Path, epochs: list[int], seconds: float) -> None:
    results = RunResults.read(resolve(Job(str(run))).run.out)
    scores = list(filter(is_nominal_score, results.lines(results.current())))
    if not scores:
        raise UsageError(f"{run} has no scores. First run: python player.py dir_to_monitor={run} headless=True")
    measured = scores[0]["settings"]
    settings = EvalSettings(
        **{key: measured[key] for key in ("num_envs", "episodes", "max_steps", "seed", "deterministic", "device")},
        rank_by=results.best["rank_by"] if results.best else "return",  # so that the best stays the best
    )
    resolved = resolve(Job(str(run), eval=settings))
    if resolved.settings_id != scores[0]["settings_id"]:
        raise UsageError(f"{run} was scored with changes to its task. Score it without them.")
    evaluator, lock, video = make_evaluator(resolved), ScorerLock(resolved.run.out), VideoSettings()
    ledger = Ledger(
        resolved.run, settings, resolved.settings_id, evaluator.scenarios, lambda one: evaluator.verify(one).digest
    )
    source = ReplaySource(evaluator, ledger, Pace().pause, settings)
    frame_source = PoseFrames(source, video, evaluator.spec.step_time)
    available = source.available({score["weights"] for score in scores})
    held = [score["epoch"] for score in scores if score["weights"] in available]
    epochs = epochs or [held[index] for index in spread(held, CHECKPOINTS)]
    wanted = {score["weights"] for score in scores if score["epoch"] in epochs} & available
    with tempfile.TemporaryDirectory() as folder:
        timelapse = Timelapse(Path(folder), resolved.settings_id, frame_source, seconds)
        chapters = timelapse.complete(scores, wanted, lambda: None)
        pictures = list(timelapse.pictures(chapters, scores, resolved.config.task_name, video.size, lambda: None))
    lock.release()
    if not pictures:
        raise UsageError(f"{run} no longer has a checkpoint of those epochs. Leave --epochs out.")
    save_webp(out, pictures, frame_source.frame_time, MAX_BYTES)
    print(f"{out}: epochs {[score['epoch'] for score in chapters]}, {out.stat().st_size / 1e6:.2f} MB")


def save_webp(out: Path, pictures: list[Image.Image], frame_time: float, max_bytes: int, **encoding: int) -> None:
    """A loop, at the best quality that fits."""
    for quality in QUALITIES:
        options = {"duration": round(1000 * frame_time), "loop": 0, "quality": quality, **encoding}
        pictures[0].save(out, save_all=True, append_images=pictures[1:], **options)
        if out.stat().st_size < max_bytes:
            return
    raise UsageError(f"{out} is over {max_bytes / 1e6:g} MB. Make it shorter with --seconds.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--out", type=Path, default=Path("docs/images/clip.webp"))
    parser.add_argument(
        "--epochs", type=int, nargs="*", default=[], help="by default, the first, a middle one and the last"
    )
    parser.add_argument("--seconds", type=float, default=2.5, help="for each checkpoint")
    try:
        make_clip(**vars(parser.parse_args()))
    except UsageError as error:
        sys.exit(str(error))
