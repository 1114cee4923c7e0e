"""Decides which checkpoints are filmed, and keeps the filming out of scoring's way."""

from __future__ import annotations

import concurrent.futures
import contextlib
import logging
import threading
from typing import TYPE_CHECKING, Any, Callable, Iterable

from isaac_eval.reporting.protocol import Reporter
from isaac_eval.reporting.video.camera import Camera
from isaac_eval.reporting.video.encoding import mp4
from isaac_eval.reporting.video.errors import Troubles, VideoFailed
from isaac_eval.reporting.video.footage import Reel, Tick
from isaac_eval.reporting.video.schedule import Schedule
from isaac_eval.reporting.video.timelapse import Timelapse
from isaac_eval.run_folder.results import Result, is_nominal_score
from isaac_eval.trees import fingerprint

if TYPE_CHECKING:
    from isaac_eval.scoring.pacing import Pace

log = logging.getLogger(__name__)


class _Cancelled(Exception):
    pass


class Videos(Reporter):
    """For a whole run. Recorded poses are filmed on a thread, one video at a time, while scoring goes on."""

    def __init__(
        self,
        camera: Camera,
        schedule: Schedule,
        pace: Pace,
        timelapse: Timelapse,
        results: Callable[[], Iterable[Result]],
        available: Callable[[set[str]], set[str]],
        follow: bool,
    ) -> None:
        self._camera = camera
        self._shelf = camera.shelf
        self._schedule = schedule
        self._pace = pace
        self._timelapse = timelapse
        self._results = results
        self._available = available
        self._follow = follow
        self._newest: Result | None = None
        self._best: Result | None = None
        self._thread = concurrent.futures.ThreadPoolExecutor(1, "video")
        self._filming: tuple[Result, concurrent.futures.Future[None]] | None = None
        self._closing = threading.Event()
        self._troubles = Troubles()
        self._announced = False

    def result(self, result: Result) -> None:
        # Even with no GL here: the chapters let another machine make the time-lapse.
        if is_nominal_score(result) and self._camera.footage.recorded:
            self._offer(result)

    def status(self, status: dict[str, Any]) -> None:
        self._newest = status["newest"]
        if status["state"] != "stopped":
            self.idle()

    def best(self, best: dict[str, Any]) -> None:
        self._best = best

    def idle(self) -> None:
        if self._troubles.hopeless or (self._filming and not self._filming[1].done()):
            return
        with self._troubles.borne():
            self._collect()
            newest, best = self._newest, self._uncrowned()
            if newest and self._lacks(newest) and self._schedule.newest_is_due(newest["frame"]):
                self._schedule.begin_newest(newest["frame"])
                self._begin(newest)
                if not self._camera.footage.recorded:
                    self._offer(newest)
            elif best and self._follow and not self._pace.finishing.is_set() and self._schedule.best_is_due():
                self._schedule.begin_best()
                self._begin(best)

    def finish(self, summary: dict[str, Any]) -> None:
        if self._troubles.hopeless or not self._newest:
            return
        log.info("Making the last videos. Ctrl-C skips that.")
        self._best = summary["best"]
        for step in (self._collect, self._film_newest, self._film_best, self._join_chapters):
            if not self._troubles.hopeless:
                with self._troubles.borne():
                    step()
        made = [path.name for path in (self._shelf.best, self._shelf.timelapse) if path.exists()]
        if made and not self._troubles.hopeless:
            log.info("Videos: %s in %s", " and ".join(made), self._shelf.folder)

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown()

    def _lacks(self, score: Result) -> bool:
        return not self._shelf.holds(self._shelf.path(score), score["weights"])

    def _uncrowned(self) -> Result | None:
        """The best, if best.mp4 shows another and it has no video to copy there."""
        best = self._best
        if not best or self._shelf.holds(self._shelf.best, best["weights"]):
            return None
        if self._lacks(best):
            return best
        self._shelf.crown(best)
        return None

    def _offer(self, score: Result) -> None:
        with self._troubles.borne():
            self._shelf.folder.mkdir(exist_ok=True)
            self._timelapse.offer(score, self._pace.alive)

    def _begin(self, score: Result) -> None:
        reel = self._camera.footage.reel(score["weights"], self._camera.seconds)
        if reel and self._camera.footage.recorded:
            self._filming = score, self._thread.submit(self._film, score, reel, self._check_open)
        elif reel:
            self._film(score, reel, self._pace.alive)
            self._shelve(score)

    def _film(self, score: Result, reel: Reel, tick: Tick) -> None:
        try:
            self._camera.film(score, reel, tick)
        finally:
            self._schedule.end()

    def _check_open(self) -> None:
        if self._closing.is_set():
            raise _Cancelled

    def _collect(self) -> None:
        """Wait for the video that is being made."""
        if not self._filming:
            return
        score, future = self._filming
        while not concurrent.futures.wait([future], 0.1).done:
            self._pace.alive()
        self._filming = None
        future.result()
        self._shelve(score)

    def _shelve(self, score: Result) -> None:
        self._shelf.note(self._shelf.path(score), score["weights"])
        if not self._announced:
            log.info("First video: %s", self._shelf.path(score))
        self._announced = True

    def _film_newest(self) -> None:
        if self._newest and self._lacks(self._newest):
            self._begin(self._newest)
            self._collect()

    def _film_best(self) -> None:
        best = self._uncrowned()
        if best:
            self._begin(best)
            self._collect()
            self._uncrowned()

    def _join_chapters(self) -> None:
        camera, tick = self._camera, self._pace.alive
        scores = list(filter(is_nominal_score, self._results()))
        self._shelf.folder.mkdir(exist_ok=True)
        chapters = self._timelapse.complete(scores, self._available({score["weights"] for score in scores}), tick)
        content = fingerprint({"chapters": [score["weights"] for score in chapters], "scores": len(scores)})
        if len(chapters) < 2 or self._shelf.holds(self._shelf.timelapse, content):
            return
        pictures = self._timelapse.pictures(chapters, scores, camera.task, camera.size, tick)
        with contextlib.closing(pictures), mp4(self._shelf.timelapse, camera.size, camera.footage.frame_time) as write:
            for picture in pictures:
                write(picture)
        self._shelf.note(self._shelf.timelapse, content)


class OneVideo(Reporter):
    """For a job that is one checkpoint."""

    def __init__(self, camera: Camera, pace: Pace) -> None:
        self._camera = camera
        self._pace = pace

    def result(self, result: Result) -> None:
        if not is_nominal_score(result):
            return
        camera, path = self._camera, self._camera.shelf.path(result)
        with Troubles().borne():
            if not camera.shelf.holds(path, result["weights"]):
                reel = camera.footage.reel(result["weights"], camera.seconds)
                if not reel:
                    raise VideoFailed(f"{result['checkpoint']} went before it could be filmed.")
                camera.film(result, reel, self._pace.alive)
                camera.shelf.note(path, result["weights"])
            log.info("Video: %s", path)

    recalled = result
