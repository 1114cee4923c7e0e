"""The reporter, with real files and a real encoder. A stand-in gives the pictures, so that hundreds cost little."""

import gc
import hashlib
import threading

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from isaac_eval.outputs.video.animations import MAX_ANIMATIONS, Animations
from isaac_eval.outputs.video.camera import Camera
from isaac_eval.outputs.video.captions import Caption
from isaac_eval.outputs.video.reporter import Videos
from isaac_eval.outputs.video.schedule import VideoSchedule
from isaac_eval.outputs.video.store import VideoStore
from isaac_eval.outputs.video.thinning import spread
from isaac_eval.outputs.video.timelapse import CHAPTERS, Timelapse
from isaac_eval.scoring.pacing import Pace
from tests.outputs.video.props import animations, frames_of
from tests.support import wait_until

SIZE = (160, 120)


class StandInFootage:
    """Each checkpoint is a flat grey, as bright as twice its epoch."""

    recorded, frame_time, suffix = True, 1 / 15, ".txt"

    def __init__(self):
        self.filmed, self.epochs, self.gate = [], {}, threading.Event()
        self.gate.set()
        self.running = set()

    def clip(self, weights, seconds):
        epoch = self.epochs[weights]
        self.filmed.append(epoch)

        def run(show, tick):
            self.running.add(epoch)
            while not self.gate.wait(0.01):
                tick()
            for picture in self._pictures(epoch):
                tick()
                show(picture, "")

        return run

    def _pictures(self, epoch):
        return [np.full((*SIZE[::-1], 3), 2 * epoch % 256, np.uint8)] * 3

    def save_chapter(self, weights, seconds, path, tick):
        path.write_text(str(self.epochs[weights]))

    def chapters(self, paths, tick):
        self.running.add("time-lapse")
        yield from (self._pictures(int(path.read_text())) for path in paths)


class Studio:
    """Tells the reporter what a scorer would, by a clock of its own."""

    def __init__(self, folder, minutes=5.0, frames=0, max_mb=200.0, earlier=(), follow=True):
        self.now, self.scores, self.frame_source, self.beats = 0.0, list(earlier), StandInFootage(), []
        self.store = VideoStore(folder / "videos", "look", max_mb)
        camera = Camera("Toy", self.frame_source, self.store, Animations(folder / "summaries/videos", "id"), SIZE, 1.0)
        self.pace = Pace(lambda: self.beats.append(1))
        self.videos = Videos(
            camera,
            VideoSchedule(minutes, frames, clock=lambda: self.now),
            self.pace,
            Timelapse(folder / "videos/chapters", "id", self.frame_source, 1.0),
            lambda: self.scores,
            lambda weights: weights & set(self.frame_source.epochs),
            follow=follow,
        )

    def score(self, epoch, leads=False, settle=True):
        weights = hashlib.sha256(bytes(epoch)).hexdigest()
        score = {"kind": "score", "status": "ok", "scenario": "nominal", "checkpoint": f"{epoch}.pth", "epoch": epoch}
        score.update({"weights": weights, "frame": 1000 * epoch, "return": {"mean": float(epoch), "ci95": None}})
        self.frame_source.epochs[weights] = epoch
        self.scores.append(score)
        self.videos.result(score)
        self.videos.status({"state": "scoring", "newest": score})
        if leads:
            self.videos.best(score)
        while settle and self.videos._filming:
            wait_until(self.videos._filming[0].future.done)
            self.videos.status({"state": "scoring", "newest": score})
        return score

    def epochs_on_disk(self):
        return sorted(int(path.name.split("_")[1]) for path in self.store.folder.glob("epoch_*.mp4"))


def epochs_shown(path):
    return [round(level / 2) for level in frames_of(path)[::3, -10:].mean(axis=(1, 2, 3))]


def test_a_scorer_that_is_never_idle_films_at_once_and_then_ever_less_often(tmp_path):
    studio = Studio(tmp_path)
    for epoch in range(40):
        studio.now = 30.0 * epoch
        studio.score(epoch, leads=epoch == 0)
    assert [30 * epoch for epoch in studio.frame_source.filmed] == [0, 60, 180, 420, 720, 1020]


def test_a_leader_that_keeps_changing_is_filmed_once_a_period_and_is_right_at_the_end(tmp_path):
    studio = Studio(tmp_path, frames=10**9)
    for epoch in range(1, 41):
        studio.now = 20.0 * epoch
        last = studio.score(epoch, leads=True)
    assert studio.frame_source.filmed == [1, 15, 30]
    studio.videos.finish({"best": last})
    assert studio.frame_source.filmed == [1, 15, 30, 40]
    assert studio.store.best.read_bytes() == studio.store.path(last).read_bytes()


@pytest.mark.parametrize("first_video", ["done", "under way"])
def test_the_best_is_captioned_with_its_confirmed_figure_and_not_with_its_first_score(tmp_path, first_video):
    studio = Studio(tmp_path)
    if first_video == "under way":
        studio.frame_source.gate.clear()
    first = studio.score(50, leads=True, settle=first_video == "done")
    confirmed = {**first, "return": {"mean": 1234.5, "ci95": [1200.0, 1269.0]}}
    studio.pace.finish()
    studio.frame_source.gate.set()
    studio.videos.finish({"best": confirmed})

    def distance(figure):
        expected = Caption(SIZE, ["Toy \N{MIDDLE DOT} epoch 50", figure, ""]).on(studio.frame_source._pictures(50)[0])
        return np.abs(frames_of(studio.store.best)[0] - np.asarray(expected))[:24, :56].mean()

    assert distance("return 1234.5 \N{PLUS-MINUS SIGN} 34.5") < distance("return 50.0")


def test_a_period_in_frames_replaces_the_turn_log(tmp_path):
    studio = Studio(tmp_path, frames=4000)
    for epoch in range(1, 11):
        studio.score(epoch)
    assert studio.epochs_on_disk() == [1, 5, 9]


def test_scoring_goes_on_during_a_slow_video_and_then_has_three_times_as_long_alone(tmp_path):
    studio = Studio(tmp_path, minutes=0)
    studio.frame_source.gate.clear()
    for epoch in (1, 2, 3):
        studio.score(epoch, settle=False)
    studio.now = 100.0
    studio.frame_source.gate.set()
    for epoch, studio.now in ((4, 100.0), (5, 399.0), (6, 400.0)):
        studio.score(epoch)
    assert studio.frame_source.filmed == [1, 6]


def test_closing_abandons_a_video(tmp_path):
    studio = Studio(tmp_path)
    studio.frame_source.gate.clear()
    studio.score(1, settle=False)
    studio.videos.close()
    assert [path.name for path in studio.store.folder.iterdir()] == ["chapters"]


def test_waiting_for_the_last_video_is_no_hang(tmp_path):
    studio = Studio(tmp_path)
    studio.frame_source.gate.clear()
    score = studio.score(1, settle=False)
    opener = threading.Thread(
        target=lambda: (wait_until(lambda: len(studio.beats) > 2), studio.frame_source.gate.set())
    )
    opener.start()
    studio.videos.finish({"best": score})
    opener.join()
    assert studio.store.best.exists()


@pytest.mark.parametrize("follow", [True, False])
def test_once_nothing_trains_no_video_starts_before_the_best_is_known(tmp_path, follow):
    studio = Studio(tmp_path, minutes=0, follow=follow)
    if follow:
        studio.pace.finish()
    best = studio.score(1, leads=True)
    studio.score(2)
    assert studio.frame_source.filmed == []
    studio.videos.finish({"best": best})
    assert studio.epochs_on_disk() == [1, 2]


def test_the_last_videos_are_made_side_by_side(tmp_path):
    studio = Studio(tmp_path, follow=False)
    best, _ = studio.score(1), studio.score(2)
    studio.frame_source.gate.clear()
    finishing = threading.Thread(target=studio.videos.finish, args=({"best": best},))
    finishing.start()
    try:
        wait_until(lambda: studio.frame_source.running == {1, 2, "time-lapse"})
    finally:
        studio.frame_source.gate.set()
        finishing.join()
    assert epochs_shown(studio.store.best) == pytest.approx([1], abs=1)
    assert set(animations(tmp_path / "summaries")) == {1000, 2000}


@pytest.mark.parametrize(("best", "kept"), [(0, [1, 2]), (1, [2])])
def test_a_video_under_way_at_the_end_of_training_is_completed_only_if_it_is_still_wanted(tmp_path, best, kept):
    studio = Studio(tmp_path)
    studio.frame_source.gate.clear()
    scores = [studio.score(epoch, settle=False) for epoch in (1, 2)]
    studio.pace.finish()
    studio.frame_source.gate.set()
    studio.videos.finish({"best": scores[best]})
    assert studio.frame_source.filmed == [1, 2]
    assert studio.epochs_on_disk() == kept


def test_the_best_has_its_video_though_there_is_room_for_none(tmp_path):
    studio = Studio(tmp_path, max_mb=0, follow=False)
    best, _ = studio.score(10), studio.score(50)
    studio.videos.finish({"best": best})
    assert epochs_shown(studio.store.best) == pytest.approx([10], abs=1)
    assert studio.epochs_on_disk() == [50]


def test_the_timelapse_has_chapters_from_before_a_restart_whose_weights_are_gone(tmp_path):
    first = Studio(tmp_path)
    for epoch in range(0, 61, 2):
        first.score(epoch)
        assert len(list((tmp_path / "videos/chapters").iterdir())) <= CHAPTERS
    first.videos.close()
    second = Studio(tmp_path, earlier=first.scores)
    for epoch in range(62, 101, 2):
        last = second.score(epoch)
    second.videos.finish({"best": last})
    shown = epochs_shown(second.store.timelapse)
    assert len(shown) == CHAPTERS
    assert shown == sorted(shown)
    assert (shown[0], shown[-1]) == pytest.approx((0, 100), abs=1)
    assert np.diff(np.sqrt(shown)).max() < 3


@pytest.mark.slow
def test_over_a_hundred_videos_memory_is_flat_and_disk_use_is_capped(tmp_path):
    (tmp_path / "videos").mkdir()
    (tmp_path / "videos/epoch_mine.txt").write_text("the user's")
    studio, process, marks = Studio(tmp_path, minutes=0, max_mb=0.03), psutil.Process(), []
    for epoch in range(1, 111):
        studio.score(epoch, leads=epoch == 1)
        if epoch in (10, 110):
            gc.collect()
            marks.append((process.memory_info().rss, process.num_fds(), process.num_threads()))
    assert len(studio.frame_source.filmed) == 110
    assert marks[1][0] - marks[0][0] < 3 * 2**20  # one picture kept of each video would be 7 MB
    assert marks[1][1:] <= marks[0][1:]
    assert sum(path.stat().st_size for path in studio.store.folder.glob("*.mp4")) <= 0.03 * 2**20
    assert studio.epochs_on_disk()[:: len(studio.epochs_on_disk()) - 1] == [1, 110]
    assert (tmp_path / "videos/epoch_mine.txt").exists()
    assert len(animations(tmp_path / "summaries")) == MAX_ANIMATIONS
    sizes = [path.stat().st_size for path in (tmp_path / "summaries").rglob("*") if path.is_file()]
    assert sum(size > 0 for size in sizes) == MAX_ANIMATIONS + 1  # a replaced event file stays a while, empty


def test_a_folder_that_cannot_be_written_is_said_once_and_tried_again(tmp_path, caplog):
    (tmp_path / "videos").write_text("in the way")
    studio = Studio(tmp_path, minutes=0)
    for epoch in (1, 2, 3):
        studio.score(epoch)
    assert caplog.text.count("A video is left out, and scoring goes on") == 1
    (tmp_path / "videos").unlink()
    studio.score(4)
    assert studio.epochs_on_disk() == [4]


@given(st.lists(st.integers(0, 10**9), min_size=1, max_size=100), st.integers(2, 12))
def test_thinning_keeps_both_ends_and_nothing_twice(progress, count):
    chosen = spread(progress, count)
    assert len(set(chosen)) == len(chosen) == min(count, len(progress))
    assert {min(progress), max(progress)} <= {progress[index] for index in chosen}
