"""When all is scored, plays the best again under each scenario, to keep the end of its worst episode for the report."""

from __future__ import annotations

import dataclasses
import logging
from typing import TYPE_CHECKING

import numpy as np

from isaac_eval.envs.protocol import Visible, ability
from isaac_eval.outputs.video.captions import Caption
from isaac_eval.outputs.video.encoding import mp4
from isaac_eval.outputs.video.errors import FailureLog
from isaac_eval.outputs.video.frames import Tick
from isaac_eval.outputs.video.renderer import Renderer
from isaac_eval.results.failures import Failure, failure_file, how_it_ended, read_failure
from isaac_eval.robustness.worst_episode import WorstEpisode
from isaac_eval.scene.shapes import Episode, Scene
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.settings import Job
from isaac_eval.store.best_record import BestRecord, ScorerSummary
from isaac_eval.store.files import write_json
from isaac_eval.store.layout import OutFolder
from isaac_eval.terminal import short_path

if TYPE_CHECKING:
    from isaac_eval.policy.policy import StagedWeights
    from isaac_eval.rollout.evaluator import Evaluator
    from isaac_eval.rollout.loop import Pause
    from isaac_eval.scoring.ledger import Ledger

log = logging.getLogger(__name__)

_HOLD_SECONDS = 0.8  # on the last picture


@dataclasses.dataclass
class Failures(Reporter):
    """Keeps a record and a video of the best's worst episode under each scenario."""

    job: Job
    out: OutFolder
    evaluator: Evaluator
    ledger: Ledger
    pause: Pause
    alive: Tick

    def finish(self, summary: ScorerSummary) -> None:
        best, out, video_failures = summary["best"], self.out, FailureLog()
        checkpoint = self.ledger.find(best["weights"]) if best else None
        if not (best and checkpoint):
            return
        owed = [
            name
            for name in self.evaluator.scenarios
            if not (read_failure(out, best, name) and failure_file(out, name, ".mp4").is_file())
        ]
        if owed:
            log.info("Filming the best's worst episode under each scenario, into %s.", short_path(out.failures))
        for name in owed:
            with video_failures.catching():
                self._keep(best, self.evaluator.verify(checkpoint), name, films=not video_failures.cannot_film)

    def _keep(self, best: BestRecord, weights: StagedWeights, scenario: str, films: bool) -> None:
        env, settings = self.evaluator.stepper(scenario).env, self.job.eval
        worst, visible = WorstEpisode(env.spec), ability(env, Visible)
        self.evaluator.play(weights, settings.episodes, settings.seed, scenario, [worst], self.pause)
        assert worst.ending
        assert visible
        episode, ended_by, traces = worst.ending
        failure: Failure = {
            "weights": best["weights"],
            "settings_id": best["settings_id"],
            "scenario": scenario,
            "scenario_settings": self.ledger.scenarios[scenario],
            "total_return": episode.total_return,
            "seconds": episode.length * env.spec.step_time,
            "ending": episode.ending,
            "ended_by": ended_by,
            "traces": traces,
        }
        self.out.failures.mkdir(exist_ok=True)
        failure_file(self.out, scenario, ".mp4").unlink(missing_ok=True)  # of an earlier best
        write_json(failure_file(self.out, scenario), failure, durable=False)
        if films:
            self._film(visible.scene(), episode, failure, best["epoch"])

    def _film(self, scene: Scene, episode: Episode, failure: Failure, epoch: int) -> None:
        video, path = self.job.video, failure_file(self.out, failure["scenario"], ".mp4")
        caption = Caption(
            video.size,
            [f"{failure['scenario']} \N{MIDDLE DOT} epoch {epoch}", f"worst episode: {how_it_ended(failure)}"],
        )
        renderer = Renderer(scene, episode.poses[0], video.size, video.camera, self.alive)
        with renderer, mp4(path, video.size, episode.frame_time) as write:
            picture = caption.on(np.zeros((1, 1, 3), np.uint8))
            for pixels in renderer.frames(episode.poses, episode.frame_time):
                write(picture := caption.on(pixels))
            for _ in range(round(_HOLD_SECONDS / episode.frame_time)):
                write(picture)
