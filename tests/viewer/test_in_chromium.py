"""The page in real headless Chromium. The tests share one viewer and one tab, since drawing in software is slow."""

import contextlib

import imageio_ffmpeg
import numpy as np
import pytest
from playwright.sync_api import expect

from isaac_eval.scene.shapes import Episode, Replays, Scene, Shape
from isaac_eval.store.replays import load_replays, save_replays
from tests.support import make_run, save_untrained, scores, wait_until
from tests.viewer.browser import CHROMIUM, PATIENCE_MS, Tab
from tests.viewer.viewing import pixel_run, score, serving

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: tools/install_system_packages.sh")
MARKUP = "<img src=x onerror=window.ran=1>.pth"


def orange(picture):
    """Where the poles are."""
    red, green, blue = picture.transpose(2, 0, 1)
    return (red > green + 15) & (green > blue + 25)


def violet(picture):
    """Where the ghost is."""
    red, green, blue = picture.transpose(2, 0, 1)
    return (red > green + 8) & (blue > green + 20)


class Site:
    """A viewer on a run that does not exist until `begin`."""

    def __init__(self, context, run, url):
        self.context, self.run, self.url = context, run, url
        self.tab = Tab(context, url)

    def begin(self):
        if not self.run.exists():
            make_run(self.run)
        if not scores(self.run):
            save_untrained(self.run, 1)
            save_untrained(self.run, 2)
            score(self.run)
        self.tab.says("±")


@pytest.fixture(scope="class")
def site(context, tmp_path_factory):
    run = tmp_path_factory.mktemp("site") / "run"
    with serving(run, viewer={"num_envs": 2, "fps": 5}, eval={"poll_seconds": 0.25}) as server:
        site = Site(context, run, server.url)
        yield site
        site.tab.page.close()


@contextlib.contextmanager
def paused(tab):
    """From a fresh start."""
    tab.press("Space")
    tab.says("paused")
    tab.press("r")
    tab.shows("step", 0)
    yield
    tab.click("Resume")
    expect(tab.page.locator("#ie-header")).not_to_contain_text("paused", timeout=PATIENCE_MS)


class TestOneTab:
    @pytest.fixture
    def tab(self, site):
        if not scores(site.run):
            site.begin()
        yield site.tab
        assert not site.tab.problems

    def test_it_waits_in_sight_for_the_run_and_then_for_a_checkpoint(self, site):
        site.tab.says("Waiting for a run to appear")
        expect(site.tab.page.locator("#ie-learning")).to_contain_text("No score", timeout=PATIENCE_MS)
        make_run(site.run)
        site.tab.says("Waiting for a checkpoint")

    def test_the_robots_are_drawn_and_move(self, tab):
        tab.wait_for_picture(lambda picture: orange(picture).sum() > 20)
        first = orange(tab.picture())
        tab.wait_for_picture(lambda picture: (orange(picture) & ~first).sum() > 10)

    def test_the_curves_are_drawn(self, tab):
        expect(tab.page.locator("#ie-learning .faint")).to_have_count(1, timeout=PATIENCE_MS)
        expect(tab.page.locator("#ie-terms")).to_contain_text("pole_angle", timeout=PATIENCE_MS)

    def test_choosing_a_checkpoint(self, tab):
        tab.choose("Policy", "Checkpoint", "epoch 1 · last_ep_1.pth")
        tab.shows("epoch", 1)
        tab.choose("Policy", "Checkpoint", "Newest")
        tab.says("following the newest")

    def test_a_new_checkpoint_changes_the_header_with_no_click_and_its_name_stays_text(self, site, tab):
        path = save_untrained(site.run, 30, MARKUP)
        tab.shows("epoch", 30)
        tab.says(MARKUP)
        assert tab.page.evaluate("window.ran") is None
        path.unlink()
        tab.shows("epoch", 2)

    def test_pause_single_step_and_push(self, tab, monkeypatch):
        monkeypatch.setattr("isaac_eval.viewer.session._REMARK_SECONDS", PATIENCE_MS / 1000)
        with paused(tab):
            tab.click("Step")
            tab.shows("step", 1)
            calm = tab.figure("reward")
            tab.click("Push")
            tab.says("Pushed env 0")
            tab.press("n")
            tab.shows("step", 2)
            assert tab.figure("reward") < calm - 0.005  # the cart's speed costs

    @pytest.mark.slow
    def test_a_robot_under_the_pointer_raises_no_error_and_a_click_chooses_it(self, tab):
        with paused(tab):
            tab.wait_for_frames(2)
            picture, canvas = tab.picture(), tab.box("canvas[data-engine]")
            spots = np.argwhere(orange(picture))[:, ::-1] * canvas["width"] / picture.shape[1]
            sideways = np.abs(spots[:, 0] - canvas["width"] / 2)  # the chosen robot is in the middle
            other = np.median(spots[sideways > 0.6 * sideways.max()], axis=0)
            tab.page.mouse.move(*other)
            tab.wait_for_frames(2)
            assert not tab.problems
            tab.page.mouse.click(*other)
            expect(tab.page.locator("#ie-terms")).to_contain_text("env 1", timeout=PATIENCE_MS)
            tab.choose("View", "Env", "0")

    def test_on_a_phone_the_header_the_scene_and_the_controls_each_have_their_own_space(self, tab):
        def robots_are_in_the_clear(picture):
            canvas, header = tab.box("canvas[data-engine]"), tab.box("#ie-header")
            rows = canvas["y"] + np.flatnonzero(orange(picture).any(1)) * canvas["height"] / len(picture)
            is_drawn = picture.shape[1] == 390 // 2 and len(rows)
            return is_drawn and header["y"] + header["height"] < rows.min() < rows.max() < tab.box(panel)["y"]

        wide, panel = tab.page.viewport_size, ".mantine-Paper-root:has(#ie-header)"
        tab.page.set_viewport_size({"width": 390, "height": 844})
        try:
            expect(tab.page.locator(panel)).to_have_css("width", "390px", timeout=PATIENCE_MS)
            tab.wait_for_picture(robots_are_in_the_clear)
        finally:
            tab.page.set_viewport_size(wide)

    def test_in_a_small_window_a_long_header_leaves_the_robots_in_view(self, tab):
        wide = tab.page.viewport_size
        tab.page.set_viewport_size({"width": 640, "height": 420})
        try:
            with paused(tab):
                tab.press("t")  # for more notes
                tab.says("You drive")
                tab.wait_for_picture(lambda picture: picture.shape[1] < 200 and orange(picture).any())
                tab.wait_for_frames(2)
                picture, canvas, header = tab.picture(), tab.box("canvas[data-engine]"), tab.box("#ie-header")
                tab.press("t")
        finally:
            tab.page.set_viewport_size(wide)
        rows = canvas["y"] + np.flatnonzero(orange(picture).any(1)) * canvas["height"] / len(picture)
        assert header["y"] + header["height"] < rows.min() < rows.max() < 420

    def test_the_keys_work_after_a_value_is_typed_beside_a_slider(self, tab, monkeypatch):
        monkeypatch.setattr("isaac_eval.viewer.session._REMARK_SECONDS", PATIENCE_MS / 1000)
        tab.click("View", "tab")
        field = tab.page.locator(".mantine-NumberInput-input").first
        field.fill("1")
        tab.press("p")
        assert tab.page.evaluate("document.activeElement === document.body")
        tab.says("Pushed env 0 at 1 m/s")
        field.fill("3")
        tab.press("Enter")
        assert tab.page.evaluate("document.activeElement === document.body")

    def test_the_verdicts_reasons_open_with_a_click(self, tab):
        reason = tab.page.locator("#ie-standing li").first
        expect(reason).to_be_hidden()
        tab.page.get_by_text("The best, epoch").click()
        expect(reason).to_be_visible()
        tab.page.get_by_text("The best, epoch").click()

    def test_the_keyboard_drives_an_env_and_in_wait_mode_steps_it(self, tab):
        tab.click("Drive", "tab")
        expect(tab.page.locator("#ie-keys")).to_contain_text("drive left", timeout=PATIENCE_MS)
        tab.page.get_by_label("Wait for keys").click()
        tab.page.wait_for_function("document.activeElement === document.body", polling=50)
        tab.press("t")
        tab.says("It steps on each press")
        tab.press("r")
        tab.shows("step", 0)
        tab.press("l", "l", "j")
        tab.says("J is latched")
        tab.shows("step", 3)
        tab.click("Hand back")
        wait_until(lambda: tab.figure("step") != 3)

    def test_a_race_draws_a_ghost(self, tab):
        assert violet(tab.picture()).sum() < 5
        tab.choose("Policy", "Race against", "epoch 1 · last_ep_1.pth")
        tab.says("The ghost is epoch 1")
        tab.wait_for_picture(lambda picture: violet(picture).sum() > 20)
        tab.choose("Policy", "Race against", "Nobody")

    def test_a_replay_says_why_it_ended(self, tab):
        tab.click("Replay", "tab")
        tab.click("Worst")
        tab.shows("episode", "worst of 8")
        tab.shows("ending", "terminated")
        tab.wait_for_picture(lambda picture: orange(picture).sum() > 20 and violet(picture).sum() < 5)
        tab.click("Live")
        tab.shows("epoch", 2)

    def test_a_mesh_is_drawn(self, site, tab):
        corners, faces = np.vstack((np.zeros(3), np.eye(3))), np.array(((0, 2, 1), (0, 1, 3), (0, 3, 2), (1, 2, 3)))
        scene = Scene(("rock",), (Shape("mesh", 0, rgba=(0.6, 0.2, 0.9, 1.0), vertices=corners, faces=faces),))
        episode = Episode("median", 1.0, 1, "capped", np.array([[[0, 0, 0.1, 1, 0, 0, 0]]], np.float32), 0.1)
        for path in site.run.glob("eval/kept/*/*.npz"):
            save_replays(path, Replays(scene, (episode, *load_replays(path).episodes)))
        tab.click("Replay", "tab")
        tab.click("Median")
        tab.wait_for_picture(lambda picture: violet(picture).sum() > 500 and not orange(picture).any())
        tab.click("Live")
        tab.wait_for_picture(lambda picture: orange(picture).any())

    def test_recording_saves_a_video_of_the_robots_over_a_caption_with_a_backing(self, tab, tmp_path):
        tab.press("v")
        for _ in range(3):
            before = tab.picture()
            tab.wait_for_picture(lambda picture, before=before: (picture != before).any())
        with tab.page.expect_download() as download:
            tab.click("Stop and save")
        path = tmp_path / download.value.suggested_filename
        download.value.save_as(path)
        about, *frames = imageio_ffmpeg.read_frames(str(path))
        last = np.frombuffer(frames[-1], np.uint8).reshape(*about["size"][::-1], 3).astype(int)
        assert frames[0] != frames[-1]
        assert orange(last).sum() > 10
        assert last[-2].max() < 100
        assert last[-24:].max() > 150  # its letters

    def test_a_double_click_on_record_starts_one_recording_and_no_empty_video_is_saved(self, tab):
        downloads, button = [], tab.page.locator("#ie-record")
        tab.page.on("download", lambda download: downloads.append(download))
        button.dblclick()
        tab.wait_for_frames(3)
        assert button.inner_text() == "Stop and save"
        assert not downloads
        with tab.page.expect_download():
            button.click()
        button.evaluate("button => { button.click(); button.click(); }")
        expect(button).to_contain_text("Too short to save", timeout=PATIENCE_MS)
        assert len(downloads) == 1

    def test_the_page_asks_no_other_host_and_has_no_share_button(self, site, tab):
        assert all(url.startswith((site.url, "blob:", "data:")) for url in tab.requests)
        assert not tab.page.locator(".tabler-icon-share").count()

    @pytest.mark.slow
    def test_closing_and_reopening_the_tab(self, site, tab):
        tab.page.close()
        save_untrained(site.run, 40)
        site.tab = Tab(site.context, site.url)
        site.tab.shows("epoch", 40)
        site.tab.wait_for_picture(lambda picture: orange(picture).sum() > 20)


@pytest.mark.slow
def test_a_second_env_that_runs_far_off_stays_in_view(context, tmp_path):
    run = make_run(tmp_path / "run", "Ant")
    with serving(run, viewer={"twin": "tests.viewer.viewing:FarAhead", "fps": 2}) as server:
        tab = Tab(context, server.url)
        tab.says("Waiting for a checkpoint")
        tab.wait_for_picture(lambda picture: violet(picture).sum() > 50 and orange(picture).sum() > 50)
        picture = tab.picture()
        assert not (violet(picture) | orange(picture))[:, [0, -1]].any()
        tab.page.close()


@pytest.mark.slow
def test_a_pixel_env_is_driven_with_the_default_keys_and_the_page_comes_back_after_a_stop(context, tmp_path):
    with serving(pixel_run(tmp_path / "run"), imports=["tests.toys"], viewer={"fps": 2}) as server:
        tab = Tab(context, server.url)
        tab.says("Waiting for a checkpoint")
        tab.wait_for_picture(lambda picture: orange(picture).sum() > 200 and violet(picture).sum() > 200)  # its noise
        tab.press("t", "0")
        tab.says("0 is latched")
        stopped = tab.page.get_by_text("The viewer has stopped")
        expect(stopped).to_be_hidden()
    expect(stopped).to_be_visible(timeout=PATIENCE_MS)
    expect(tab.page.locator("#ie-header")).to_be_hidden()
    tab.page.evaluate("document.hasFocus = () => false; window.dispatchEvent(new Event('blur'))")  # as from a terminal
    with serving(tmp_path / "another", viewer={"port": server.get_port()}):
        tab.says("Waiting for a run")
        expect(stopped).to_be_hidden()
        tab.page.close()


@pytest.mark.slow
def test_the_page_comes_back_after_the_viewer_was_down_for_a_minute(context, tmp_path):
    """In real time: what holds a page back is the browser's own delay after many failed connections."""
    with serving(tmp_path / "first") as server:
        tab = Tab(context, server.url)
        tab.says("Waiting for a run")
    tab.page.wait_for_timeout(60_000)
    with serving(tmp_path / "second", viewer={"port": server.get_port()}):
        expect(tab.page.locator("#ie-header")).to_contain_text("second", timeout=30_000)
        tab.page.close()
