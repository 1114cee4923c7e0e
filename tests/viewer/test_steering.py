"""Steering a robot that follows commands, on stairs: in a session, and then in real Chromium."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from isaac_eval.envs.protocol import Steerable, ability
from isaac_eval.viewer.checkpoint_loader import GHOST, MAIN, NOBODY
from isaac_eval.viewer.drawing.placement import SharedGround
from isaac_eval.viewer.page.header import header
from tests.outputs.grounds import STAIRS
from tests.robots.runs import isaaclab_env, walker, write_run
from tests.trainers.rsl_rl.saved import save
from tests.viewer.browser import CHROMIUM, PATIENCE_MS, Tab
from tests.viewer.viewing import advance, score, serve_until, serving, session_on


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    run, robot = write_run(tmp_path_factory.mktemp("walker"), isaaclab_env(seconds=2.0))
    score(run, robot, "eval.task.terrain=stairs")
    return run, {"robot": robot.partition("=")[2], "eval": {"task": {"terrain": "stairs"}}}


def commands(env):
    return ability(env, Steerable).command_and_actual()[:, 0].numpy()


def press(session, keys):
    for key in keys:
        session.press(key)


def test_keys_steer_every_robot_within_its_ranges_until_it_is_handed_back(scored):
    with session_on(scored[0], **scored[1]) as session:
        own = commands(session.simulation.env)
        press(session, "IIIJO")
        frame = advance(session, 60)
        np.testing.assert_allclose(commands(session.simulation.env), [(0.6, -0.1, 0.2)] * 4, atol=1e-6)
        np.testing.assert_allclose(*session.simulation.command_and_actual(), atol=0.3)
        np.testing.assert_allclose(frame.markers.vectors, [(0.6, -0.1, 0)] * 2, atol=0.3)
        assert "You steer" in header(session)
        press(session, "IIIII")
        session.steer(1, 99.0)
        session.steer(2, float("nan"))
        np.testing.assert_allclose(session.simulation.command_and_actual()[0], (0.8, 0.4, 0.2))
        np.testing.assert_allclose(session.frame().markers.vectors[0], (0.8, 0.4, 0))
        session.press("0")
        assert not session.frame().markers.vectors[0].any()
        session.toggle_driving()
        advance(session, 1)
        np.testing.assert_array_equal(commands(session.simulation.env), own)
        assert not session.driving


def test_steering_outlasts_new_weights_resets_scenarios_races_and_replays(scored, tmp_path):
    run, flat = shutil.copytree(scored[0], tmp_path / "run"), {"flat": {"task": {"terrain": "flat"}}}
    settings = {**scored[1], "eval": {**scored[1]["eval"], "scenarios": flat}}
    with session_on(run, **settings, viewer={"twin_task": {"terrain": "stairs"}}) as session:
        simulation = session.simulation

        def is_steered(steps=2):
            frame, text = advance(session, steps), header(session)
            shown = np.allclose([frame.markers.vectors[0], *commands(simulation.env)], (0.4, 0, 0))
            return shown and "You steer" in text

        press(session, "II")
        assert is_steered(120)  # past the end of an episode
        assert max(gap["observation"] for gap in simulation.gaps) == 0
        session.start_replay("median")
        session.press("K")
        assert advance(session, 2).markers is None
        assert session.frame().robots.scene.ground
        session.end_replay()
        save(run, 400, walker(blur=0.01))
        serve_until(session, lambda: session.playing[MAIN].file.epoch == 400)
        assert is_steered()
        session.reset()
        assert is_steered()
        session.choose(GHOST, session.options(GHOST)[-1])
        serve_until(session, lambda: simulation.racing)
        assert is_steered()
        session.choose(GHOST, NOBODY)
        session.use_scenario("flat")
        assert is_steered()
        assert not simulation.frames.has_terrain
        session.toggle_driving()
        session.use_scenario("nominal")
        assert not is_steered()


def test_on_terrain_all_robots_move_by_one_shift_which_brings_the_chosen_ones_ground_to_the_origin():
    spots = np.array([(0.0, 0.0), (27.0, -3.0)])
    shifts = SharedGround(STAIRS, 0.5).shifts(spots, 1, True, 0.0)
    np.testing.assert_allclose(shifts, [(-27, 3, -STAIRS.height_at(spots[1]))] * 2)


def arrows(picture):
    """How many pixels the command's has, and how many the actual velocity's."""
    red, green, blue = picture.transpose(2, 0, 1)
    return ((green > red + 50) & (green > blue + 30)).sum(), ((blue > red + 100) & (blue > green + 60)).sum()


def has_stairs(picture):
    """Their edges are darker than any flat floor."""
    red, _, blue = picture.transpose(2, 0, 1)
    return ((red < 135) & (blue > red + 30) & (blue < red + 80)).mean() > 0.03


@pytest.mark.slow
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium: tools/install_system_packages.sh")
def test_in_chromium_keys_and_sliders_steer_and_the_arrows_and_stairs_are_drawn(context, scored):
    with serving(scored[0], **scored[1], viewer={"num_envs": 1, "fps": 2}) as server:
        tab = Tab(context, server.url)

        def commanded(*figures):
            expect(tab.page.locator('[data-control="command"]')).to_have_text(list(figures), timeout=PATIENCE_MS)

        tab.says("Steer with")
        tab.press(*"iiiij")
        commanded("0.80", "0.00", "0.20")
        tab.wait_for_picture(lambda picture: min(arrows(picture)) > 10 and has_stairs(picture))
        tab.press("Space")
        tab.click("Drive", "tab")
        ahead, left, _ = (tab.page.get_by_role("slider").locator("visible=true").nth(axis) for axis in range(3))
        expect(ahead).to_have_attribute("aria-valuenow", "0.8", timeout=PATIENCE_MS)
        left.press("End")
        commanded("0.80", "0.40", "0.20")
        typed = tab.page.locator(".mantine-NumberInput-input").locator("visible=true").first
        typed.fill("0.2")
        commanded("0.20", "0.40", "0.20")
        typed.press("Enter")
        tab.press("0")
        commanded("0.00", "0.00", "0.00")
        tab.wait_for_picture(lambda picture: not arrows(picture)[0])
        tab.click("Hand back")
        tab.says("Steer with")
        tab.click("Replay", "tab")
        tab.click("Median")
        tab.shows("episode", "median of 8")
        tab.wait_for_picture(lambda picture: not any(arrows(picture)) and has_stairs(picture))
        assert not tab.problems
        tab.page.close()
