"""The scorer's outputs. Each is imported only when it is asked for."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Callable

from isaac_eval.app.scorer.replay_source import ReplaySource
from isaac_eval.envs.gym.whole_games import has_training_aids
from isaac_eval.envs.protocol import Pixels, Visible, ability
from isaac_eval.run.resolve import check_usd
from isaac_eval.run.spec import RunSpec
from isaac_eval.trainers.registry import trainer_of
from isaac_eval.trees import fingerprint

if TYPE_CHECKING:
    from isaac_eval.rollout.evaluator import Evaluator
    from isaac_eval.scoring.ledger import Ledger
    from isaac_eval.scoring.pacing import Pace
    from isaac_eval.scoring.reporter import Reporter

log = logging.getLogger(__name__)


def outputs(resolved: RunSpec, evaluator: Evaluator, ledger: Ledger, pace: Pace) -> list[Reporter]:
    """The reporters that write the files which the job asks for."""
    from isaac_eval.outputs.outdated import OutdatedFiles
    from isaac_eval.outputs.tensorboard import TensorBoard

    reporters: list[Reporter] = []
    source = ReplaySource(evaluator, ledger, pace.pause, resolved.job.eval)
    per_step = resolved.config.training.frames_per_step(evaluator.spec.num_agents)
    if ledger.owns_folder:
        tag = _reward_tag(resolved)
        reporters.append(TensorBoard(resolved.run.out, ledger.settings_id, ledger.curves, ledger.tally, per_step, tag))
    if resolved.job.usd:
        reporters += _usd(resolved, evaluator, source, pace.alive)
    if resolved.job.capture_video:
        reporters += _videos(resolved, evaluator, ledger, source, pace, per_step)
        has_scenarios = len(evaluator.scenarios) > 1 or resolved.rebuilt or resolved.project
        if has_scenarios and ledger.owns_folder and ability(evaluator.stepper().env, Visible):
            from isaac_eval.app.scorer.failures import Failures

            reporters.append(Failures(resolved.job, resolved.run.out, evaluator, ledger, pace.pause, pace.alive))
    if ledger.owns_folder:  # last, so that a new report holds the last videos
        reporters.append(OutdatedFiles(resolved.run.out, lambda: _write_report(resolved)))
    return reporters


def _reward_tag(resolved: RunSpec) -> Callable[[], str]:
    """Gives the tag of the trainer's reward curve, or nothing where a score is of another reward."""
    trainer, config = trainer_of(resolved.job), resolved.config
    has_own_reward = resolved.rebuilt and not resolved.rebuilt.contract.is_training_reward
    if trainer.is_export or has_own_reward or has_training_aids(config.task, config.task_name):
        return lambda: ""
    return trainer.training_curve(resolved.run.root).tag


def _write_report(resolved: RunSpec) -> None:
    from isaac_eval.app.report import report

    report([resolved.job])


def _usd(resolved: RunSpec, evaluator: Evaluator, source: ReplaySource, alive: Callable[[], None]) -> list[Reporter]:
    if not ability(evaluator.stepper().env, Visible):
        log.warning("No USD stage will be written: %s gives no body poses. Scoring goes on.", resolved.task_name)
        return []
    check_usd()
    from isaac_eval.outputs.usd import UsdFile

    run = resolved.run
    return [UsdFile(run.out.root / "usd", resolved.task_name, source, alive, single=bool(run.only))]


def _videos(
    resolved: RunSpec, evaluator: Evaluator, ledger: Ledger, source: ReplaySource, pace: Pace, per_step: int
) -> list[Reporter]:
    from isaac_eval.outputs.tensorboard import curves_folder
    from isaac_eval.outputs.video.animations import Animations
    from isaac_eval.outputs.video.camera import Camera
    from isaac_eval.outputs.video.frames import PixelFrames, PoseFrames
    from isaac_eval.outputs.video.reporter import OneVideo, Videos
    from isaac_eval.outputs.video.schedule import VideoSchedule
    from isaac_eval.outputs.video.store import VideoStore
    from isaac_eval.outputs.video.timelapse import CHAPTER_SECONDS, Timelapse

    settings, out, env = resolved.job.video, resolved.run.out, evaluator.stepper().env
    task, step_time = resolved.task_name, env.spec.step_time
    if not (ability(env, Visible) or ability(env, Pixels)):
        log.warning("No videos will be made: %s gives no poses and no pixels. Scoring goes on.", task)
        return []
    frame_source = (PoseFrames if ability(env, Visible) else PixelFrames)(source, settings, step_time)
    seconds = settings.steps * step_time if settings.steps else settings.seconds
    look = fingerprint({"of": ledger.settings_id, "size": settings.size, "camera": settings.camera, "for": seconds})
    store = VideoStore(out.root / "videos", look, settings.max_mb, "" if ledger.owns_folder else ledger.settings_id)
    board = curves_folder(out, ledger.settings_id) / "videos"
    animations = Animations(board, ledger.settings_id, per_step) if ledger.owns_folder else None
    camera = Camera(task, frame_source, store, animations, settings.size, seconds)
    if resolved.run.only:
        return [OneVideo(camera, pace.alive)]
    frames = (settings.every_steps or 0) * (resolved.config.training.num_envs or 1)
    timelapse = Timelapse(store.folder / "chapters", ledger.settings_id, frame_source, min(seconds, CHAPTER_SECONDS))
    schedule = VideoSchedule(settings.minutes, frames)
    return [Videos(camera, schedule, pace, timelapse, ledger.results, source.available, resolved.job.follow)]
