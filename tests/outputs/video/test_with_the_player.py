import contextlib
import io
import json
import re
import shutil
import urllib.request

import numpy as np
import psutil
import pytest
from PIL import Image

from tests.outputs.video.props import TINY, animations, frames_of
from tests.support import SHARED_RUNS, Program, make_run, needs_shared_runs, results, run_cli, save_untrained, scores
from tests.toys import save_constant, toy_run

FEW = ("headless=True", "eval.episodes=3", "eval.num_envs=3", "eval.retest_episodes=0", "eval.idle_priority=False")


@pytest.fixture(autouse=True)
def _no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


def play(*arguments, status=0):
    code, output = run_cli("play", *FEW, *arguments)
    assert code == status, output
    return output


def cartpole(folder, *epochs):
    run = make_run(folder)
    for epoch in epochs:
        save_untrained(run, epoch)
    return run


def names(run):
    return sorted(path.name for path in (run / "eval/videos").glob("*.mp4"))


def name_of(score):
    return f"epoch_{score['epoch']}_{score['weights'][:8]}.mp4"


def figures(run):
    return sorted(
        (line["epoch"], line["kind"], line["return"]["mean"], line["length"]["mean"]) for line in results(run)
    )


@contextlib.contextmanager
def tensorboard(folder):
    """Yields a function that reads from a real one."""
    arguments = ("--logdir", folder, "--host", "127.0.0.1", "--port", "0", "--reload_interval", "1")
    with Program("-m", "tensorboard.main", *arguments, cwd=folder) as program:
        url = program.wait_for(lambda: re.search(r"http://127.0.0.1:\d+/", program.output))[0]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            yield program, lambda path: opener.open(f"{url}data/plugin/images/{path}").read()
        finally:
            for child in psutil.Process(program.process.pid).children():
                child.kill()


@needs_shared_runs
def test_the_mp4_shows_a_walking_ant_and_tensorboard_serves_its_animation(tmp_path):
    import torch

    run = tmp_path / "ant"
    shutil.copytree(SHARED_RUNS / "isaacgym_ant", run, copy_function=shutil.copyfile)
    small = ("capture_video=True", "video.width=240", "video.height=136", "eval.max_steps=150")
    play(f"checkpoint={run}/nn/Ant.pth", *small, "video.seconds=2")
    (score,) = scores(run)
    pictures = frames_of(run / "eval/videos" / name_of(score))
    assert pictures.shape == (60, 136, 240, 3)
    legs = pictures[..., 0] > pictures[..., 2] + 80
    assert legs.sum(axis=(1, 2)).min() > 100
    assert np.mean([(one ^ other).sum() / one.sum() for one, other in zip(legs[20:], legs[23:])]) > 0.4
    assert np.abs(pictures[40, -15:] - pictures[45, -15:]).mean() > 2  # the ground passes

    with tensorboard(run / "eval/summaries") as (program, read):

        def served():
            with contextlib.suppress(urllib.error.HTTPError):
                return {entry["step"]: entry for entry in json.loads(read("images?run=videos&tag=eval/video"))}

        entry = program.wait_for(served)[score["frame"]]
        assert Image.open(io.BytesIO(read(f"individualImage?{entry['query']}"))).n_frames >= 20

        # An earlier checkpoint's, added later, must not hide it.
        earlier = make_run(tmp_path / "other", "Ant")
        state = torch.load(save_untrained(earlier, 3))
        torch.save(state, run / "nn/early.pth")
        play(f"checkpoint={run}/nn/early.pth", *small, "video.seconds=0.2")
        program.wait_for(lambda: list(served() or ()) == [3000, score["frame"]])


def test_videos_change_no_score_and_are_not_made_twice(tmp_path):
    plain, run = cartpole(tmp_path / "plain", 1, 2, 3), cartpole(tmp_path / "run", 1, 2, 3)
    retests = ("eval.retest_episodes=16", "eval.confirm_episodes=3")
    play(f"dir_to_monitor={plain}", *retests)
    play(f"dir_to_monitor={run}", *retests, "capture_video=True", *TINY)
    assert figures(run) == figures(plain)
    best, (newest,) = json.loads((run / "eval/best.json").read_text()), scores(run, epoch=3)
    assert names(run) == sorted({"best.mp4", "timelapse.mp4", name_of(best), name_of(newest)})
    assert (run / "eval/videos/best.mp4").read_bytes() == (run / "eval/videos" / name_of(best)).read_bytes()
    assert len(frames_of(run / "eval/videos/timelapse.mp4")) == 3 * 6
    assert set(animations(run / "eval/summaries")) == {3000, best["frame"]}

    written = {path: path.stat().st_mtime_ns for path in (run / "eval/videos").glob("*.mp4")}
    play(f"dir_to_monitor={run}", *retests, "capture_video=True", *TINY)
    assert {path: path.stat().st_mtime_ns for path in written} == written


@pytest.mark.slow
def test_videos_of_an_earlier_best_are_neither_shown_nor_left_under_their_names(tmp_path):
    def videos_in_the_report():
        assert run_cli("report", run)[0] == 0
        return (run / "eval/report.html").read_text(encoding="utf-8").count("<video")

    run = cartpole(tmp_path, 1, 2)
    play(f"dir_to_monitor={run}", "capture_video=True", *TINY)
    play(f"dir_to_monitor={run}")
    assert videos_in_the_report() == 2
    play(f"dir_to_monitor={run}", "eval.seed=1")
    assert videos_in_the_report() == 0
    assert {"best.mp4", "timelapse.mp4"}.isdisjoint(names(run))


@pytest.mark.slow
def test_a_run_scored_without_videos_gets_them_later_though_its_replays_were_pruned(tmp_path):
    run = cartpole(tmp_path, 1, 2, 3, 4)
    play(f"dir_to_monitor={run}", "eval.keep=1")
    before = results(run)
    play(
        f"dir_to_monitor={run}", "eval.keep=1", "capture_video=True", *TINY, "capture_video_len=8", "force_render=False"
    )
    assert len(frames_of(run / "eval/videos/timelapse.mp4")) == 4 * 4
    assert results(run) == before


@pytest.mark.slow
def test_with_no_gl_it_says_once_what_to_install_and_scores_all(tmp_path, monkeypatch):
    (tmp_path / "OpenGL.py").write_text("raise ImportError('a stand-in for a machine without GL')")
    monkeypatch.syspath_prepend(tmp_path)
    run = cartpole(tmp_path / "run", 1, 2, 3)
    output = play(f"dir_to_monitor={run}", "capture_video=True", *TINY)
    assert output.count("apt-get install libosmesa6") == 1
    assert len(scores(run)) == 3
    assert names(run) == []


@pytest.mark.slow
def test_an_env_with_only_pixels_is_filmed_and_keeps_its_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    brief = (
        "num_envs=2",
        "max_iterations=3",
        "train.params.config.save_frequency=1",
        "train.params.config.save_best_after=0",
    )
    status, output = run_cli("train", "task=Gymnasium", "task.env.id=Pendulum-v1", "experiment=plain", *brief)
    assert status == 0, output
    plain, run = tmp_path / "runs/plain", shutil.copytree(tmp_path / "runs/plain", tmp_path / "run")
    sampled = ("eval.max_steps=30", "eval.deterministic=False", "eval.retest_episodes=16", "eval.confirm_episodes=3")
    play(f"dir_to_monitor={plain}", *sampled)
    play(
        f"dir_to_monitor={run}",
        *sampled,
        "capture_video=True",
        "video.width=200",
        "video.height=200",
        "capture_video_len=40",
    )
    assert len(scores(run)) > 1
    assert figures(run) == figures(plain)
    pictures = frames_of(run / "eval/videos/best.mp4")
    rod = pictures[..., 0] > pictures[..., 1] + 60
    assert len(pictures) >= 20
    assert rod.any(axis=(1, 2)).all()
    assert (rod[0] != rod[10]).sum() > 50
    assert len(frames_of(run / "eval/videos/timelapse.mp4")) == len(scores(run)) * len(pictures)


def test_an_env_with_nothing_to_show_is_still_scored(tmp_path):
    run = toy_run(tmp_path)
    save_constant(run, 1)
    output = play(f"dir_to_monitor={run}", "imports=[tests.toys]", "capture_video=True", "usd=True")
    assert "gives no poses and no pixels" in output
    assert "gives no body poses" in output
    assert len(scores(run)) == 1


@pytest.mark.slow
def test_ctrl_c_in_the_midst_of_a_video_ends_it_all(tmp_path):
    run = cartpole(tmp_path, 1)
    large = ("video.width=3840", "video.height=2160")
    with Program(
        "player.py", f"dir_to_monitor={run}", "evaluation=True", *FEW, "capture_video=True", *large, cwd=run
    ) as program:
        player = psutil.Process(program.process.pid)
        program.wait_for(lambda: len(player.children()) == 2)
        helpers = player.children()
        assert program.interrupt() == 0
        assert "Traceback" not in program.output
    assert not any(helper.is_running() for helper in helpers)
    assert [path.name for path in (run / "eval/videos").iterdir()] == ["chapters"]


@pytest.mark.parametrize(
    ("word", "remedy"),
    [("video.camera=tpo", "Did you mean top?"), ("capture_video_freq=0", "1 or more"), ("video.width=8", "from 64")],
)
def test_a_wrong_setting_is_explained(tmp_path, word, remedy):
    assert remedy in play(f"dir_to_monitor={tmp_path}", "capture_video=True", word, status=2)
