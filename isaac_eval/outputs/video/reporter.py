"""Decides which checkpoints are filmed, and keeps the filming out of scoring's way."""

from __future__ import annotations

import concurrent.futures
import contextlib
import functools
import logging
import threading
import time
from typing import Callable, Iterable, NamedTuple, Protocol, Sequence, TypeVar

from isaac_eval.outputs.video.camera import Camera
from isaac_eval.outputs.video.encoding import mp4
from isaac_eval.outputs.video.errors import FailureLog, VideoFailed
from isaac_eval.outputs.video.frames import Clip, Tick
from isaac_eval.outputs.video.schedule import VideoSchedule
from isaac_eval.outputs.video.store import Content
from isaac_eval.outputs.video.timelapse import Timelapse
from isaac_eval.scoring.reporter import Reporter
from isaac_eval.store.best_record import BestRecord, ScorerStatus, ScorerSummary
from isaac_eval.store.records import Headline, Result, is_nominal_score, trainer_step
from isaac_eval.terminal import short_path
from isaac_eval.trees import fingerprint

log = logging.getLogger(__name__)

Outcome = TypeVar("Outcome")


class Turns(Protocol):
    """What a thread that films must know of the scorer, to keep out of its way."""

    finishing: threading.Event  # set once training is over

    def alive(self) -> None:
        """Gives a sign of life, from the scorer's own thread."""

    def wait_for_turn(self, cancelled: threading.Event, patient_until: float) -> None:
        """Waits while the scorer needs the CPU more."""


class _Cancelled(Exception):
    pass


class _Filming(NamedTuple):
    """A checkpoint's video that is under way."""

    score: Headline
    future: concurrent.futures.Future[None]
    cancelled: threading.Event


class Videos(Reporter):
    """Films a whole run: its newest checkpoint and its best from time to time, and a time-lapse at the end.

    While it trains, recorded poses are filmed on a thread, one video at a time. After that, no video takes a core
    before the best is known. Then the last ones are made side by side.
    """

    def __init__(
        self,
        camera: Camera,
        schedule: VideoSchedule,
        turns: Turns,
        timelapse: Timelapse,
        results: Callable[[], Iterable[Result]],
        available: Callable[[set[str]], set[str]],
        follow: bool,
    ) -> None:
        self._camera = camera
        self._store = camera.store
        self._schedule = schedule
        self._turns = turns
        self._timelapse = timelapse
        self._results = results
        self._available = available
        self._follow = follow
        self._newest: Headline | None = None
        self._best: Headline | None = None
        self._threads = concurrent.futures.ThreadPoolExecutor(1, "video")
        self._filming: list[_Filming] = []
        self._all_scored = threading.Event()
        self._closing = threading.Event()
        self._failures = FailureLog()
        self._announced = False

    def result(self, result: Result) -> None:
        # Even with no GL here: the chapters let another machine make the time-lapse.
        if is_nominal_score(result) and self._camera.frame_source.recorded:
            self._offer(result)

    def status(self, status: ScorerStatus) -> None:
        self._newest = status["newest"]
        if status["state"] != "stopped":
            self.idle()

    def best(self, best: BestRecord) -> None:
        self._best = best

    def idle(self) -> None:
        """Collects a finished video, and begins the next if one is due."""
        if self._failures.cannot_film or not all(filming.future.done() for filming in self._filming):
            return
        with self._failures.catching():
            if self._filming:
                self._collect(self._filming[0])
            newest, best = self._newest and self._captioned(self._newest), self._unfilmed_best()
            if not self._follow or self._turns.finishing.is_set():
                return
            step = trainer_step(newest["frame"], newest["epoch"], 1) if newest else 0
            if newest and self._lacks(newest) and self._schedule.newest_is_due(step):
                self._schedule.begin_newest(step)
                self._begin(newest)
                if not self._camera.frame_source.recorded:
                    self._offer(newest)
            elif best and self._schedule.best_is_due():
                self._schedule.begin_best()
                self._begin(best)

    def finish(self, summary: ScorerSummary) -> None:
        """Makes the videos of the newest checkpoint and of the best, and the time-lapse."""
        if self._failures.cannot_film or not self._newest:
            return
        log.info("Making the last videos. Ctrl-C skips that.")
        self._best = summary["best"]
        newest, best = self._captioned(self._newest), (self._best or self._newest)
        if self._filming and self._filming[0].future.done():  # if it failed, it gets another try
            self._attempt(lambda: self._collect(self._filming[0]))
        for filming in list(self._filming):
            if Content.of(filming.score) not in (Content.of(newest), Content.of(best)):
                filming.cancelled.set()
                if filming.score["weights"] in (newest["weights"], best["weights"]):  # its file is wanted anew
                    self._attempt(functools.partial(self._collect, filming))
        self._all_scored.set()
        # New ones, for the newest, the best and the time-lapse: without privileges the old keeps its idle priority.
        self._threads.shutdown(wait=False)
        self._threads = concurrent.futures.ThreadPoolExecutor(3, "video")
        self._attempt(lambda: self._begin_last(newest))
        self._attempt(lambda: self._begin_last(self._unfilmed_best()))
        collect_timelapse = self._attempt(self._begin_timelapse)
        # The best first: until it is copied to best.mp4, its video could go to make room for another.
        for filming in sorted(self._filming, key=lambda filming: filming.score["weights"] != best["weights"]):
            self._attempt(functools.partial(self._collect, filming))
        if collect_timelapse:
            self._attempt(collect_timelapse)
        made = [path.name for path in (self._store.best, self._store.timelapse) if path.exists()]
        # After training, the trainer lists them with all else that was made.
        if made and not self._failures.cannot_film and not self._turns.finishing.is_set():
            log.info("Videos: %s in %s", " and ".join(made), short_path(self._store.folder))

    def close(self) -> None:
        self._closing.set()
        for filming in self._filming:
            filming.cancelled.set()
        concurrent.futures.wait([filming.future for filming in self._filming])
        self._threads.shutdown()

    def _attempt(self, step: Callable[[], Outcome]) -> Outcome | None:
        if not self._failures.cannot_film:
            with self._failures.catching():
                return step()
        return None

    def _lacks(self, score: Headline) -> bool:
        return not self._store.holds(self._store.path(score), Content.of(score))

    def _captioned(self, score: Headline) -> Headline:
        """The score for a caption. The best gets the figure of best.json, not the first score that helped choose it."""
        return self._best if self._best and self._best["weights"] == score["weights"] else score

    def _unfilmed_best(self) -> Headline | None:
        """The best, if best.mp4 does not show it and it has no video to copy there."""
        best = self._best
        if not best or self._store.holds(self._store.best, Content.of(best)):
            return None
        if self._lacks(best):
            return best
        self._store.copy_to_best(best)
        return None

    def _offer(self, score: Headline) -> None:
        with self._failures.catching():
            self._store.folder.mkdir(exist_ok=True)
            self._timelapse.offer(score, self._turns.alive)

    def _begin(self, score: Headline) -> None:
        clip = self._camera.frame_source.clip(score["weights"], self._camera.seconds)
        if clip and self._camera.frame_source.recorded:
            cancelled, patient_until = threading.Event(), self._schedule.patient_until()
            future = self._threads.submit(self._film, score, clip, lambda: self._take_turn(cancelled, patient_until))
            self._filming.append(_Filming(score, future, cancelled))
        elif clip:
            self._film(score, clip, self._turns.alive)
            self._store_video(score)

    def _begin_last(self, score: Headline | None) -> None:
        under_way = [filming.score["weights"] for filming in self._filming]
        if score and self._lacks(score) and score["weights"] not in under_way:
            self._begin(score)

    def _film(self, score: Headline, clip: Clip, tick: Tick) -> None:
        try:
            tick()  # before the renderer starts, which would keep whatever priority this thread has now
            self._camera.film(score, clip, tick)
        finally:
            self._schedule.end()

    def _take_turn(self, cancelled: threading.Event, patient_until: float) -> None:
        """Waits until a video's thread may draw its next frame. From training's end, that is once all is scored."""
        asked = time.monotonic()
        self._turns.wait_for_turn(cancelled, patient_until)
        self._schedule.waited(time.monotonic() - asked)
        while self._turns.finishing.is_set() and not self._all_scored.is_set() and not cancelled.wait(0.05):
            pass
        if cancelled.is_set():
            raise _Cancelled

    def _check_open(self) -> None:
        if self._closing.is_set():
            raise _Cancelled

    def _wait(self, future: concurrent.futures.Future[None]) -> None:
        while not concurrent.futures.wait([future], 0.1).done:
            self._turns.alive()

    def _collect(self, filming: _Filming) -> None:
        self._wait(filming.future)
        self._filming.remove(filming)
        with contextlib.suppress(_Cancelled):
            filming.future.result()
            self._store_video(filming.score)

    def _store_video(self, score: Headline) -> None:
        self._store.note(self._store.path(score), Content.of(score))
        self._unfilmed_best()
        if not self._announced and not self._all_scored.is_set():
            log.info("First video: %s", short_path(self._store.path(score)))
        self._announced = True

    def _begin_timelapse(self) -> Callable[[], None] | None:
        """Starts the time-lapse. Returns the function that waits for it, or None if none is needed."""
        scores = list(filter(is_nominal_score, self._results()))
        self._store.folder.mkdir(exist_ok=True)
        available = self._available({score["weights"] for score in scores})
        chapters = self._timelapse.complete(scores, available, self._turns.alive)
        subject = fingerprint({"chapters": [score["weights"] for score in chapters], "scores": len(scores)})
        content = Content(subject, self._timelapse.settings_id)
        if len(chapters) < 2 or self._store.holds(self._store.timelapse, content):
            return None
        future = self._threads.submit(self._join, chapters, scores)

        def collect() -> None:
            self._wait(future)
            future.result()
            self._store.note(self._store.timelapse, content)

        return collect

    def _join(self, chapters: Sequence[Headline], scores: Sequence[Headline]) -> None:
        camera = self._camera
        pictures = self._timelapse.pictures(chapters, scores, camera.task, camera.size, self._check_open)
        with contextlib.closing(pictures), mp4(
            self._store.timelapse, camera.size, camera.frame_source.frame_time
        ) as write:
            for picture in pictures:
                write(picture)


class OneVideo(Reporter):
    """Films the checkpoint of a job that scores only one."""

    def __init__(self, camera: Camera, alive: Tick) -> None:
        self._camera = camera
        self._alive = alive

    def result(self, result: Result) -> None:
        if not is_nominal_score(result):
            return
        camera, path = self._camera, self._camera.store.path(result)
        with FailureLog().catching():
            if not camera.store.holds(path, Content.of(result)):
                clip = camera.frame_source.clip(result["weights"], camera.seconds)
                if not clip:
                    raise VideoFailed(f"{result['checkpoint']} went before it could be filmed.")
                camera.film(result, clip, self._alive)
                camera.store.note(path, Content.of(result))
            log.info("Video: %s", short_path(path))

    recalled = result
